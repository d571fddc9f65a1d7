"""Short names for conditions: their compartments, their interventions, and whatever else tells them apart."""

import collections
import pathlib
from collections.abc import Collection, Sequence
from typing import Any

from compart_jax.analysis import relations
from compart_jax.analysis.runs import Condition
from compart_jax.sweeps import conditions

# Named wherever they differ from the default, in this order.
_ALWAYS = {
    "vocab.offset": "one vocabulary",
    "vocab.permute": "permuted",
    "vocab.shared_mass": "shared mass {}",
    "data.weights": "weights {}",
    "translation.ratio": "translation {}",
    "infonce.weight": "InfoNCE λ = {}",
    "adversarial.weight": "adversarial {}",
    "soft_mapping.share": "soft mapping {}",
    "code_switching.ratio": "code-switching {}",
    "alignment.weight": "alignment {}",
    "stages.mixed_steps": "until step {}",
    "word_translation.dictionary": "word-wise",
    "plugins": "plug-in {}",
}
# Named only where they vary.
_SHORT = {
    "model.size": "{}",
    "infonce.rows": "n = {}",
    "vocab.shared_end": "{} first",
    "optimizer.learning_rate": "lr {}",
    "optimizer.weight_decay": "decay {}",
    "soft_mapping.tables": "in {}",
    "word_translation.quality": "quality {}",
    "word_translation.coverage": "coverage {}",
    "train.exact_steps": "{} exact steps",
    "data.documents": "{} documents",
    "biographies.formats": "formats {}",
    "train.steps": "{} steps",
    conditions.DATA: "data {}",
}
_UNSAID_AT_DEFAULT = (
    *("optimizer.weight_decay", "soft_mapping.tables", "data.documents"),
    *("word_translation.quality", "word_translation.coverage"),
)
_SPECIAL = ("compartments", "data.sources", "init.duplicate", "train.loss", conditions.AFTER)


def labels(among: Sequence[Condition], omit: Collection[str] = ()) -> dict[str, str]:
    """By condition. With nothing omitted, no two are the same."""
    varying = [key for key in varying_keys(among) if key not in (*_ALWAYS, *_SPECIAL)]
    named = {each.name: _label(each, varying, omit) for each in among}
    repeated = {label for label, count in collections.Counter(named.values()).items() if count > 1 and not omit}
    return {name: f"{label} [{name[-10:]}]" if label in repeated else label for name, label in named.items()}


def varying_keys(among: Sequence[Condition]) -> list[str]:
    """A continued run's own length is no difference from the runs that start from scratch."""
    keys = {key for each in among for key in each.settings} - {"model.layers", "model.width"}

    def varies(key: str) -> bool:
        own = [c for c in among if relations.applies(key, c) and (key != "data.documents" or c["compartments"] > 1)]
        own = [c for c in own if key != "train.exact_steps" or c["train.loss"] == "fast"]
        values = {(key == "train.steps" and bool(c.after), str(c[key])) for c in own}
        return len(values) > len({continued for continued, _ in values})

    ordered = dict.fromkeys(["compartments", "model.size", *(key for key in _ALWAYS if key in keys), *sorted(keys)])
    return [key for key in ordered if varies(key)]


def show(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ":".join(map(show, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _label(condition: Condition, varying: Sequence[str], omit: Collection[str]) -> str:
    words = {"compartments": f"c = {condition['compartments']}"}
    if sources := condition.source_names or condition["data.sources"]:
        words["data.sources"] = " + ".join(pathlib.PurePath(name).name for name in sources)
    if condition["init.duplicate"]:
        trained = condition.after or condition["init.weights"]
        words["init.duplicate"] = "post-hoc duplication" if trained else "init duplication"
    elif condition.after:
        words[conditions.AFTER] = "continued"
    words |= {key: text.format(show(condition[key])) for key, text in _ALWAYS.items() if key in condition.settings}
    for key in varying:
        is_usual = key in _UNSAID_AT_DEFAULT and key not in condition.settings
        if not is_usual and relations.applies(key, condition) and condition[key] not in (None, ""):
            value = show(condition[key])
            words[key] = _SHORT[key].format(value) if key in _SHORT else f"{key} = {value}"
    if "train.loss" in condition.settings:
        words["train.loss"] = f"{condition['train.loss']} loss"
    return ", ".join(text for key, text in words.items() if key not in omit)
