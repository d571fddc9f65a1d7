"""Which keys of a config decide its results. Two runs that agree in these are the same run."""

import functools
import json
import pathlib
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from compart_jax.config import defaults
from compart_jax.config.catalog import Catalog
from compart_jax.config.sections import flatten

# These change what is stored, or the order of floating-point sums, and nothing else.
_INCIDENTAL = (
    *("name", "scale", "seed", "model.remat", "train.microbatches", "data.weighting"),
    *("train.kernel", "train.attention", "data.builtin"),
    *("eval.first", "eval.per_decade", "checkpoint.", "mesh.", "log."),
)
# The other keys of these sections count only while the switch is on.
_DATA_SWITCHES = ("word_translation.dictionary", "facts.source")


@functools.cache
def core_defaults() -> dict[str, Any]:
    """What a stored config means by leaving a key out. A new key's default must therefore keep the old behaviour."""
    return _as_json(flatten(defaults.core()))


def identity(config: ConfigDict | Mapping[str, Any], catalog: Catalog) -> dict[str, Any]:
    """The keys of a resolved config that decide its results, as JSON values."""
    flat = core_defaults() | catalog.defaults | _as_json(flatten(config))
    if flat["compartments"] == 1:
        flat |= {key: catalog.defaults[key] for key, entry in catalog.switches.items() if entry.spec.fills_compartments}
    unused = [*_INCIDENTAL, *_unused_core_keys(flat), *_removed_sections(flat, catalog)]
    unused += [key for entry in catalog for key in entry.unused_keys(flat)]
    if not any(entry.spec.staged for entry in catalog.on(flat)):
        unused.append("stages.")
    # An intervention without a switch would leave no trace otherwise.
    always_on = {entry.name for entry in catalog.on(flat) if not entry.switch}
    flat["plugins"] = [name for path in flat["plugins"] if (name := pathlib.PurePath(path).stem) in always_on]

    def counts(key: str) -> bool:
        return not any(key == name or (name.endswith(".") and key.startswith(name)) for name in unused)

    return {key: value for key, value in flat.items() if key in _DATA_SWITCHES or counts(key)}


def can_continue(config: ConfigDict | Mapping[str, Any]) -> bool:
    """Whether a longer run has the same earlier steps. It takes a config or its dotted keys."""
    return config["optimizer.schedule"] == "constant" and not config["facts.source"]


def _unused_core_keys(flat: Mapping[str, Any]) -> list[str]:
    unused = [switch.partition(".")[0] + "." for switch in _DATA_SWITCHES if not flat[switch]]
    if flat["facts.source"] != "biographies":
        unused.append("biographies.")
    if flat["facts.source"] not in ("fictive", "biographies"):
        unused.append("facts.count")
    if flat["facts.source"] != "fictive":
        unused += ["facts.written_in", "facts.latin_names"]
    if flat["optimizer.schedule"] == "constant":
        unused.append("optimizer.final_fraction")
    if not flat["vocab.shared_mass"]:
        unused.append("vocab.shared_end")
    if not flat["vocab.permute"]:
        unused.append("vocab.permutation_seed")
    if flat["train.loss"] == "exact" or flat["compartments"] == 1:
        unused.append("train.exact_steps")
    if flat["compartments"] == 1:
        unused += ["vocab.", "train.loss", "data.weights", "data.documents"]
    return unused


def _removed_sections(flat: Mapping[str, Any], catalog: Catalog) -> list[str]:
    """Those that a run without a catalog stored for an intervention which was at 0, and whose file has gone since."""
    known = {key.partition(".")[0] for key in core_defaults()} | {entry.section for entry in catalog}
    at_zero = {key.partition(".")[0] for key, value in flat.items() if isinstance(value, float) and not value}
    return [f"{section}." for section in at_zero - known]


def _as_json(flat: Mapping[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(flat))
