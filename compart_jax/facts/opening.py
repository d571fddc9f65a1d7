"""The facts that a config asks for, in each compartment's own words."""

import dataclasses
import itertools
import numbers
from collections.abc import Callable, Mapping, Sequence

from ml_collections import ConfigDict

from compart_jax.errors import UserError, suggest
from compart_jax.facts import biographies, fictive, own
from compart_jax.facts.study import Study, dose_groups
from compart_jax.facts.templates import TEMPLATES
from compart_jax.io import storage
from compart_jax.languages.splitting import count_words
from compart_jax.text.readers import small_files

FICTIVE, BIOGRAPHIES = _KINDS = ("fictive", "biographies")
_MOST_GROUPS = 4096


def open_study(
    settings: ConfigDict,
    of_biographies: ConfigDict,
    sources: Sequence[str],
    spellings: Mapping[int, Callable[[str], str]],
) -> Study | None:
    """From the config's `facts`, `biographies` and `data.sources`. Each compartment that reads text has a spelling."""
    if not settings.source:
        return None
    _check(settings, sources, spellings)
    doses = [int(dose) for dose in settings.doses]
    groups = dose_groups(doses, settings.languages)
    if settings.source == BIOGRAPHIES:
        study = biographies.study(settings.count, doses[-1], of_biographies, settings.seed)
    elif settings.source == FICTIVE:
        study = fictive.study(settings.count, groups, settings.seed, settings.written_in, settings.latin_names)
    else:
        study = own.study(settings.source, groups, settings.seed)

    spells = [spellings[language % len(sources)] for language in range(settings.languages)]
    if all(spell is str for spell in spells):
        return study
    return dataclasses.replace(
        study,
        statement=lambda fact, language, exposure: spells[language](study.statement(fact, language, exposure)),
        questions=[question.spelled(spells[question.language]) for question in study.questions],
    )


def words_of_facts(settings: ConfigDict, language: int) -> tuple[str, ...]:
    """The words that the config's section `facts` may bring to a language, for a dictionary to look up."""
    if settings.source == FICTIVE:
        code = settings.written_in[language] if language < len(settings.written_in) else ""
        return TEMPLATES.get(code, fictive.ENGLISH).words
    if settings.source in ("", BIOGRAPHIES) or not storage.as_path(settings.source).exists():
        return ()
    return tuple(count_words(str(list(record.values())) for _, record in small_files.records(settings.source, "fact")))


def _check(settings: ConfigDict, sources: Sequence[str], spellings: Mapping[int, object]) -> None:
    doses = settings.doses
    if settings.source not in _KINDS and settings.source.isalpha() and not storage.as_path(settings.source).exists():
        raise UserError(f"facts.source '{settings.source}' is no file and no kind. {suggest(settings.source, _KINDS)}")
    whole = all(isinstance(dose, numbers.Real) and float(dose) >= 0 and float(dose).is_integer() for dose in doses)
    if not (whole and any(doses) and len(set(doses)) == len(doses)):
        raise UserError(f"facts.doses must be distinct whole numbers of 0 or more, and not 0 alone: {doses}.")
    if 1 < len(sources) < settings.languages:
        raise UserError(f"facts.languages is {settings.languages}, but there are {len(sources)} compartments.")
    if max(len(doses), 2) ** settings.languages > _MOST_GROUPS:
        raise UserError(f"There would be over {_MOST_GROUPS} dose groups. Use fewer facts.doses or facts.languages.")
    if settings.source == BIOGRAPHIES and (settings.languages != 2 or len(doses) != 2 or doses[0]):
        raise UserError("Biographies take facts.languages=2 and one dose, as in facts.doses=0,100.")
    names = sources[: settings.languages]
    if noise := [name for index, name in enumerate(names) if index not in spellings]:
        raise UserError(f"Facts need text in the first {len(names)} compartments, and one reads {noise[0]} noise.")
    if settings.source == FICTIVE and settings.written_in:
        _check_templates(settings, names)
        return
    languages = {"corpus" if name == "generated" and settings.source == FICTIVE else name for name in names}
    if settings.source in _KINDS and (len(languages) > 1 or "generated" in languages):
        raise UserError(
            f"facts.source={settings.source} is in English, and data.sources has another language. "
            + ("Say which with facts.written_in=en,de, or name" if settings.source == FICTIVE else "Name")
            + " a file with facts in both."
        )


def _check_templates(settings: ConfigDict, sources: Sequence[str]) -> None:
    codes = settings.written_in
    if len(codes) != settings.languages:
        raise UserError(f"facts.written_in has {len(codes)} entries, but facts.languages is {settings.languages}.")
    for code, source in itertools.zip_longest(codes, sources):
        if code not in TEMPLATES:
            raise UserError(
                f"There are no fictive facts in '{code}'. facts.written_in takes {', '.join(TEMPLATES)}. "
                "For another language, name a file with facts.source."
            )
        if source == "generated" and code != "en":
            raise UserError(f"The generated language is made from English, not '{code}'. Name a real data.sources.")
