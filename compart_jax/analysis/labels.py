"""Short names for conditions: their compartments, their interventions, and whatever else tells them apart."""

import collections
import pathlib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from compart_jax.analysis import relations
from compart_jax.analysis.runs import Condition
from compart_jax.config.catalog import Catalog
from compart_jax.sweeps import conditions

# Named wherever they differ from the default: these, then the switches of interventions, then the last ones.
_FIRST = {
    "vocab.offset": "shared vocabulary",
    "vocab.permute": "permuted",
    "vocab.shared_mass": "shared mass {}",
    "data.weights": "weights {}",
}
_DICTIONARY = "word_translation.dictionary"
_LAST = {"stages.mixed_steps": "until step {}", _DICTIONARY: "word-wise", "plugins": "plug-in {}"}
# Named only where they vary.
_SHORT = {
    "model.size": "{}",
    "vocab.shared_end": "{} first",
    "optimizer.learning_rate": "lr {}",
    "optimizer.weight_decay": "decay {}",
    "word_translation.quality": "quality {}",
    "word_translation.coverage": "coverage {}",
    "word_translation.language": "lemmas of {}",
    "train.exact_steps": "{} exact steps",
    "data.documents": "{} documents",
    "biographies.formats": "formats {}",
    "model.head_size": "head size {}",
    "train.steps": "{} steps",
    conditions.DATA: "data {}",
}
_UNSAID_AT_DEFAULT = (
    "optimizer.weight_decay",
    "data.documents",
    "word_translation.quality",
    "word_translation.coverage",
)
_SPECIAL = ("compartments", "data.sources", "train.loss", conditions.AFTER)
_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")
_AXES = {
    "optimizer.learning_rate": "learning rate",
    "train.batch_size": "batch size",
    "compartments": "compartments, c",
    "model.size": "size (layers-width)",
    "optimizer.weight_decay": "weight decay",
    "vocab.shared_mass": "share of the text in shared tokens",
    "word_translation.quality": "share of the dictionary that is right",
}


def labels(
    among: Sequence[Condition], omit: Collection[str] = (), templates: Mapping[str, str] | None = None
) -> dict[str, str]:
    """By condition. With nothing omitted, no two are the same. `templates` are the user's labels, by condition."""
    varying = [key for key in varying_keys(among) if key not in (*_always(among), *_SPECIAL)]
    varying += [_DICTIONARY] * (len({each[_DICTIONARY] for each in among} - {""}) > 1)
    # Where every condition reads the same parallel text, naming it would only lengthen each label.
    same_pairs = all(each["data.pairs"] and each.sources == among[0].sources for each in among)
    words = {each.name: _words(each, varying, [*omit, *["data.sources"] * same_pairs]) for each in among}
    given = {each.name: _filled((templates or {}).get(each.name, ""), each, omit) for each in among}
    named = {}
    for name, own in words.items():
        if given[name]:
            namesakes = [words[other] for other in given if given[other] == given[name]]
            own = [given[name], *(word for word in own if not all(word in each for each in namesakes))]
        named[name] = ", ".join(own)
    repeated = {label for label, count in collections.Counter(named.values()).items() if count > 1 and not omit}
    return {name: f"{label} [{name[-10:]}]" if label in repeated else label for name, label in named.items()}


def varying_keys(among: Sequence[Condition]) -> list[str]:
    """A continued run's own length is no difference from the runs that start from scratch."""
    keys = {key for each in among for key in each.settings} - {"model.layers", "model.width"}

    def varies(key: str) -> bool:
        own = [c for c in among if relations.applies(key, c) and (key != "data.documents" or c["compartments"] > 1)]
        own = [c for c in own if key != "train.exact_steps" or c["train.loss"] == "fast"]
        # The fingerprint of pairs changes when one side is translated.
        own = [c for c in own if key != "data.pairs" or not c[_DICTIONARY]]
        values = {(key == "train.steps" and bool(c.after), str(c[key])) for c in own}
        return len(values) > len({continued for continued, _ in values})

    ordered = dict.fromkeys(
        ["compartments", "model.size", *(key for key in _always(among) if key in keys), *sorted(keys)]
    )
    return [key for key in ordered if varies(key)]


def of_where(where: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {show(value)}" for key, value in where.items())


def source_name(name: str) -> str:
    """A folder's last part, or its last two where that is only a number, as are the sides of parallel text."""
    path = pathlib.PurePath(name)
    return "/".join(path.parts[-2:]) if path.name.isdecimal() else path.name


def axis(key: str, catalog: Catalog) -> str:
    return _AXES.get(key) or (catalog.keys[key].axis if key in catalog.keys else "") or key


def show(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ":".join(map(show, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def _always(among: Sequence[Condition]) -> dict[str, str]:
    switches = among[0].catalog.switches if among else {}
    return _FIRST | {key: entry.keys[key].label or f"{entry.name} {{}}" for key, entry in switches.items()} | _LAST


def _filled(template: str, condition: Condition, omit: Collection[str]) -> str:
    """A part between commas that shows an omitted key is dropped. Braces around anything but a key stay."""
    parts = [part for part in template.split(", ") if not set(_PLACEHOLDER.findall(part)) & set(omit)]
    return _PLACEHOLDER.sub(lambda key: key[0] if (x := condition[key[1]]) is None else show(x), ", ".join(parts))


def _words(condition: Condition, varying: Sequence[str], omit: Collection[str]) -> list[str]:
    words = {"compartments": f"c = {condition['compartments']}"}
    if sources := condition.source_names or condition["data.sources"]:
        words["data.sources"] = " + ".join(map(source_name, sources))
    always, declared = _always([condition]), condition.catalog.keys
    # How a run starts comes first.
    starts = {key: entry.spec for key, entry in condition.catalog.switches.items() if entry.spec.label_after_training}
    for key in starts.keys() & condition.settings.keys():
        trained = condition.after or condition["init.weights"]
        words[key] = (starts[key].label_after_training if trained else always[key]).format(show(condition[key]))
    if condition.after and not words.keys() & starts.keys():
        words[conditions.AFTER] = "continued"
    words |= {
        key: always[key].format(show(condition[key]))
        for key in always
        if key in condition.settings and key not in starts
    }
    for key in varying:
        form = _SHORT.get(key) or (declared[key].label if key in declared else "")
        has_usual_choice = key in declared and bool(form and declared[key].choices)
        # A label without a place for the value, as a flag has, names the departure from the default.
        has_usual_choice |= bool(form) and "{" not in form
        is_usual = (key in _UNSAID_AT_DEFAULT or has_usual_choice) and key not in condition.settings
        if not is_usual and relations.applies(key, condition) and condition[key] not in (None, ""):
            words[key] = form.format(show(condition[key])) if form else f"{key} = {show(condition[key])}"
    if _DICTIONARY in varying and condition[_DICTIONARY]:
        words[_DICTIONARY] = f"word-wise by {condition.dictionary_name or condition[_DICTIONARY]}"
    if "train.loss" in condition.settings:
        words["train.loss"] = f"{condition['train.loss']} loss"
    return [text for key, text in words.items() if key not in omit]
