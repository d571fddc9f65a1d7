"""Which condition is compared with which. It follows from the roles of their keys, so no override can spoil a pair."""

from collections.abc import Collection, Sequence
from typing import Any

from compart_jax.analysis.runs import Condition
from compart_jax.config import identity
from compart_jax.config.catalog import Catalog
from compart_jax.sweeps import conditions

_DECAY = "optimizer.weight_decay"
# These hold fingerprints of text, which a dial of a derived language changes.
REWRITTEN = ("data.sources", "data.pairs", conditions.DATA, "data.corpus")


def trained_alike(among: Sequence[Condition]) -> dict[Condition, list[Condition]]:
    """For each condition, those that may be its baseline or control, so that not every pair need be compared."""
    groups: dict[str, list[Condition]] = {}
    for each in among:
        groups.setdefault(conditions.digest(_training(each.lineage[-1], but=_DECAY)), []).append(each)
    return {each: group for group in groups.values() for each in group}


def baseline_of(condition: Condition, among: Sequence[Condition], marked: Collection[str]) -> Condition | None:
    """The marked baseline, else the plainest c = 1, that was trained in the same way. It may be `condition` itself."""
    candidates = [
        other
        for other in among
        if other.by_role["training"] == condition.by_role["training"]
        and (other.name in marked or (other["compartments"] == 1 and _is_within(other, condition)))
        and other.text == condition.text
    ]

    def remoteness(other: Condition) -> tuple[bool, int, int]:
        return other.name not in marked, distance(other, condition) if other.name in marked else 0, len(other.changed)

    return min(candidates, key=remoteness, default=None)


def control_of(condition: Condition, among: Sequence[Condition]) -> Condition | None:
    """The plainest condition with the same compartments and fewer interventions, weight decay being one.

    A run that starts from another is held against one that was trained from scratch in the way of that other.
    """
    training, own = _training(condition.lineage[-1], but=_DECAY), (condition.by_role["intervention"], condition[_DECAY])
    candidates = [
        other
        for other in among
        if other.by_role["construction"] == condition.by_role["construction"]
        and _is_within(other, condition)
        and _training(other, but=_DECAY) == training
        and other[_DECAY] in (0, condition[_DECAY])
        and (other.by_role["intervention"], other[_DECAY]) != own
    ]
    # With another decay, the share recovered would hold the effect of that too.
    return min(candidates, key=lambda c: (c[_DECAY] != own[1], len(c.by_role["intervention"])), default=None)


def plain_of(condition: Condition, among: Sequence[Condition]) -> Condition | None:
    """The same training without any intervention. An intervention may have added ids."""
    training = _training(condition, but="data.vocab_size")
    alike = (other for other in among if _training(other, but="data.vocab_size") == training)
    construction = condition.by_role["construction"]
    return next((x for x in alike if x.by_role["construction"] == construction and not x.by_role["intervention"]), None)


def alone_of(source: str, condition: Condition, among: Sequence[Condition]) -> Condition | None:
    """The plainest condition that was trained in the same way on this source and no other."""
    training = _training(condition, but=conditions.DATA)
    candidates = [
        other
        for other in among
        if other.sources.count(source) == 1
        and other.share(source) == 1
        and _training(other, but=conditions.DATA) == training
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
    return sum(first[key] != second[key] for key in first.changed | second.changed)


def families(among: Sequence[Condition], key: str) -> list[list[Condition]]:
    """Groups that differ in `key` alone, in its order. The one with an intervention off joins each of its groups."""
    own = ["model.layers", "model.width"] if key == "model.size" else [key]
    if key.startswith("word_translation."):
        # These hold fingerprints of the translated text, which changes with the key.
        own += ["data.sources", "data.pairs"]
    rewritten = REWRITTEN if among and key in dials(among[0].catalog) else ()
    own += rewritten
    groups: dict[str, list[Condition]] = {}
    for condition in among:
        if applies(key, condition) and condition[key] is not None:
            groups.setdefault(_digest(condition, but=own), []).append(condition)
    if among and (entry := among[0].catalog.switches.get(key)):
        groups = {name: group for name, group in groups.items() if any(each[key] for each in group)}
        whole = {_digest(each, but=rewritten): each for each in among}
        for group in groups.values():
            off = whole.get(_digest(group[0], but=[*entry.keys, identity.CODE + entry.name, *rewritten]))
            group += [off] if off and off not in group else []
    return [sorted(group, key=lambda each: rank(each, key)) for group in groups.values()]


def doses(catalog: Catalog) -> list[str]:
    """The switches that take a number."""
    return [each.switch for each in catalog if each.switch and type(catalog.defaults[each.switch]) in (int, float)]


def dials(catalog: Catalog) -> list[str]:
    """Those of a derived language."""
    return [each.switch for each in catalog if each.section == "derived" and not each.plugin]


def rank(condition: Condition, key: str) -> Any:
    return condition["model.layers"] * condition["model.width"] ** 2 if key == "model.size" else condition[key]


def applies(key: str, condition: Condition) -> bool:
    """False for a key that does not count in this condition, as one of an intervention that is off."""
    if key in condition.settings or key in ("model.size", conditions.AFTER):
        return True
    return any(key == entry.switch for entry in condition.catalog.entries)


def _training(condition: Condition, but: str) -> conditions.Settings:
    return {key: value for key, value in condition.by_role["training"].items() if key != but}


def _digest(condition: Condition, but: Collection[str] = ()) -> str:
    return conditions.digest({key: value for key, value in condition.changed.items() if key not in but})


def _is_within(inner: Condition, outer: Condition) -> bool:
    return all(outer.changed.get(key) == value for key, value in inner.by_role["intervention"].items())
