"""The facts that a config asks for: one study brings them, and each that has a switch on may add to it."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from compart_jax.config import registry
from compart_jax.errors import UserError, suggest
from compart_jax.facts.study import Design, Study, dose_groups
from compart_jax.io import storage

_FROM_FILE = "from_file"
_MOST_GROUPS = 4096


def open_study(config: ConfigDict, corpora: list[str | None]) -> Study | None:
    """`corpora` has the fingerprint of what each compartment reads before any presentation, and None for noise."""
    facts, factories = config.facts, registry.factories(config, "study")
    entries = [each.entry for each in registry.of_kind(config, "study")]
    named = [entry.name for entry in entries if not entry.switch and entry.name != _FROM_FILE]
    adding = [entry.name for entry in entries if entry.switch and entry.name in factories]
    if not facts.source:
        if adding:
            raise UserError(f"{adding[0]} adds to a study of facts, and facts.source is not set.")
        return None
    if facts.source not in named and facts.source.isidentifier() and not storage.as_path(facts.source).exists():
        raise UserError(f"facts.source '{facts.source}' is no file and no study. {suggest(facts.source, named)}")
    _check(config, corpora)
    groups = dose_groups([int(dose) for dose in facts.doses], facts.languages)
    groups = groups[facts.bridges | (np.count_nonzero(groups, axis=1) < 2)]
    design = Design(config, groups, facts.seed, len(set(corpora[: facts.languages])) == 1)
    for name in (facts.source if facts.source in named else _FROM_FILE, *adding):
        design = dataclasses.replace(design, so_far=factories[name](design))
    # A compartment that is never trained sees no fact either.
    is_trained_N = np.resize(config.data.weights, facts.languages) > 0
    return dataclasses.replace(design.study, doses_FxN=design.study.doses_FxN * is_trained_N)


def _check(config: ConfigDict, corpora: list[str | None]) -> None:
    doses, languages = config.facts.doses, config.facts.languages
    if not (all(dose >= 0 and dose % 1 == 0 for dose in doses) and any(doses) and len(set(doses)) == len(doses)):
        raise UserError(f"facts.doses must be distinct whole numbers of 0 or more, and not 0 alone: {doses}.")
    if not (config.facts.shown or config.init.weights):
        raise UserError("facts.shown=false asks what an earlier run learnt. Name its folder with init.weights.")
    if not config.facts.bridges and 0 not in doses:
        raise UserError("With facts.bridges=false a fact is missing from all languages but one. Add 0 to facts.doses.")
    if 1 < len(corpora) < languages:
        raise UserError(f"facts.languages is {languages}, but there are {len(corpora)} compartments.")
    if max(len(doses), 2) ** languages > _MOST_GROUPS:
        raise UserError(f"There would be over {_MOST_GROUPS} dose groups. Use fewer facts.doses or facts.languages.")
    if None in corpora[:languages]:
        noise = config.data.sources[corpora.index(None)]
        raise UserError(f"Facts need text in the first {languages} compartments, and one reads {noise} noise.")
