"""Which condition is compared with which. It follows from their settings, so that no override can spoil a pair."""

from collections.abc import Collection, Sequence
from typing import Any

from compart_jax.analysis.runs import Condition
from compart_jax.config.catalog import Catalog
from compart_jax.sweeps import conditions

# A baseline agrees in these: the model, how it is trained, and on what.
_TRAINING = (
    *("model.", "optimizer.", "eval.", "train.steps", "train.batch_size", "data.vocab_size", "data.seed"),
    *("init.seed", "init.weights", "facts.", conditions.DATA, conditions.AFTER),
)
# A control agrees in these too: how the compartments are made. Any other key is an intervention.
_CONSTRUCTION = (
    *("compartments", "data.sources", "data.documents", "data.weights"),
    *("vocab.offset", "vocab.permut", "train.loss", "train.exact_steps"),
)
_DECAY = "optimizer.weight_decay"
# The keys with these prefixes count only while the switch is on, as those of an intervention do.
_DATA_SWITCHES = {"vocab.shared_mass": "vocab.shared_", "word_translation.dictionary": "word_translation."}


def baseline_of(condition: Condition, among: Sequence[Condition], marked: Collection[str]) -> Condition | None:
    """The marked baseline, else the plainest c = 1, that was trained in the same way. It may be `condition` itself."""
    candidates = [
        other
        for other in among
        if other.text == condition.text
        and _part(other, _TRAINING) == _part(condition, _TRAINING)
        and (other.name in marked or (other["compartments"] == 1 and _is_within(other, condition)))
    ]

    def remoteness(other: Condition) -> tuple[bool, int, int]:
        return other.name not in marked, distance(other, condition) if other.name in marked else 0, len(other.settings)

    return min(candidates, key=remoteness, default=None)


def control_of(condition: Condition, among: Sequence[Condition]) -> Condition | None:
    """The plainest condition with the same compartments and fewer interventions, weight decay being one.

    A run that starts from another is held against one that was trained from scratch in the way of that other.
    """
    root = condition
    while root.after:
        root = root.after

    def training(each: Condition) -> dict[str, Any]:
        return {key: value for key, value in _part(each, _TRAINING).items() if key != _DECAY}

    candidates = [
        other
        for other in among
        if training(other) == training(root)
        and _part(other, _CONSTRUCTION) == _part(condition, _CONSTRUCTION)
        and _is_within(other, condition)
        and other[_DECAY] in (0, condition[_DECAY])
        and (_interventions(other), other[_DECAY]) != (_interventions(condition), condition[_DECAY])
    ]
    # With another decay, the share recovered would hold the effect of that too.
    return min(candidates, key=lambda c: (c[_DECAY] != condition[_DECAY], len(_interventions(c))), default=None)


def alone_of(source: str, condition: Condition, among: Sequence[Condition]) -> Condition | None:
    """The plainest condition that was trained in the same way on this source and no other."""

    def training(each: Condition) -> dict[str, Any]:
        return {key: value for key, value in _part(each, _TRAINING).items() if key != conditions.DATA}

    candidates = [
        other
        for other in among
        if other.sources.count(source) == 1
        and other.share(source) == 1
        and training(other) == training(condition)
        and not any(other[switch] for switch in (*other.catalog.switches, "plugins"))
    ]
    # A head for two vocabularies would make the language alone look dearer than it is.
    return min(
        candidates,
        key=lambda c: (not c.finished, c["compartments"] > 1 and c["vocab.offset"], distance(c, condition)),
        default=None,
    )


def distance(first: Condition, second: Condition) -> int:
    """The number of settings in which they differ."""
    return sum(first[key] != second[key] for key in first.settings | second.settings)


def families(among: Sequence[Condition], key: str) -> list[list[Condition]]:
    """Groups that differ in `key` alone, in its order. The one with an intervention off joins each of its groups."""
    own = ("model.layers", "model.width") if key == "model.size" else (key,)
    groups: dict[str, list[Condition]] = {}
    for condition in among:
        if applies(key, condition) and condition[key] is not None:
            rest = {name: value for name, value in condition.settings.items() if name not in own}
            if key.startswith("word_translation."):
                # These hold fingerprints of the translated text, which changes with the key.
                rest = {name: value for name, value in rest.items() if name not in ("data.sources", "data.pairs")}
            groups.setdefault(conditions.digest(rest), []).append(condition)
    if among and (governed := _governed(among[0]).get(key)):
        groups = {name: group for name, group in groups.items() if any(each[key] for each in group)}
        for group in groups.values():
            off = {name: value for name, value in group[0].settings.items() if not name.startswith(governed)}
            group += [each for each in among if each.settings == off and each not in group]
    return [sorted(group, key=lambda each: rank(each, key)) for group in groups.values()]


def doses(catalog: Catalog) -> list[str]:
    """The switches that take a number."""
    return [switch for switch in catalog.switches if type(catalog.defaults[switch]) in (int, float)]


def rank(condition: Condition, key: str) -> Any:
    return condition["model.layers"] * condition["model.width"] ** 2 if key == "model.size" else condition[key]


def applies(key: str, condition: Condition) -> bool:
    """False for a setting of an intervention that is off."""
    return all(
        condition[switch] for switch, keys in _governed(condition).items() if key != switch and key.startswith(keys)
    )


def _governed(condition: Condition) -> dict[str, tuple[str, ...]]:
    """By switch, the prefixes of the keys that it turns on."""
    declared = {switch: tuple(entry.keys) for switch, entry in condition.catalog.switches.items()}
    return declared | {switch: (prefix,) for switch, prefix in _DATA_SWITCHES.items()}


def _part(condition: Condition, prefixes: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in condition.settings.items() if key.startswith(prefixes)}


def _interventions(condition: Condition) -> dict[str, Any]:
    return {key: value for key, value in condition.settings.items() if not key.startswith(_TRAINING + _CONSTRUCTION)}


def _is_within(inner: Condition, outer: Condition) -> bool:
    return all(outer.settings.get(key) == value for key, value in _interventions(inner).items())
