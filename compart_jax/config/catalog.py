"""The specs of all the interventions and metrics that a config can use.

Runs and plans store their catalog, so the analysis needs neither JAX nor a plug-in's file to name a condition.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ml_collections import ConfigDict

from compart_jax.config.sections import flatten
from compart_jax.config.spec import Key, Measure, Spec

Flat = Mapping[str, Any]
_Stored = TypeVar("_Stored", Key, Measure, Spec, "Entry")
# What only a live config needs.
_UNSTORED = ("meaning", "least", "above", "most", "by_scale", "check", "describe")


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str  # Of its file.
    spec: Spec
    # A plug-in without a `SPEC` has the keys that `add_plugin` gave it, and is on where it builds an intervention.
    declared: bool = True
    intervenes: bool = False

    @property
    def section(self) -> str:
        return self.spec.section or self.name

    @property
    def keys(self) -> dict[str, Key]:
        return {f"{self.section}.{leaf}": key for leaf, key in self.spec.keys.items()}

    @property
    def switch(self) -> str:
        return self.spec.switch and f"{self.section}.{self.spec.switch}"

    def is_on(self, flat: Flat) -> bool:
        return bool(flat.get(self.switch)) if self.switch else self.intervenes

    def unused_keys(self, flat: Flat) -> list[str]:
        """Those that change no result of this config."""
        if not self.declared:
            return [] if self.intervenes else self._keys_left_as_added(flat)
        if self.switch and not self.is_on(flat):
            return [name for name in self.keys if name != self.switch]
        return [
            name
            for name, key in self.keys.items()
            if any(flat[f"{self.section}.{leaf}"] != value for leaf, value in key.only_with.items())
        ]

    def _keys_left_as_added(self, flat: Flat) -> list[str]:
        """A changed key may steer the metric, and so counts, unless it is the one that was set to 0."""
        changed = [name for name, key in self.keys.items() if flat.get(name) != key.value]
        zeroed = [name for name in changed if not flat.get(name)]
        return [name for name in self.keys if name not in changed or [name] == zeroed]


class Catalog:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        """A later entry replaces an earlier one of its name."""
        unique = {(entry.name, entry.declared): entry for entry in entries}
        self._entries = sorted(unique.values(), key=lambda entry: entry.spec.order)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries)

    @functools.cached_property
    def keys(self) -> dict[str, Key]:
        return {name: key for entry in self if entry.declared for name, key in entry.keys.items()}

    @functools.cached_property
    def defaults(self) -> dict[str, Any]:
        return {name: _as_json(key.value) for name, key in self.keys.items()}

    @functools.cached_property
    def switches(self) -> dict[str, Entry]:
        return {entry.switch: entry for entry in self if entry.switch}

    @functools.cached_property
    def measures(self) -> dict[str, Measure]:
        return {name: measure for entry in self for name, measure in entry.spec.measures.items()}

    def on(self, flat: Flat) -> list[Entry]:
        return [entry for entry in self if entry.is_on(flat)]

    def beside(self, other: "Catalog") -> "Catalog":
        """With those declared entries of another catalog that claim none of its keys."""
        taken = {key for entry in self for key in entry.keys}
        return Catalog([*(entry for entry in other if entry.declared and not taken & entry.keys.keys()), *self])

    def notes(self, config: ConfigDict) -> dict[str, Any]:
        """What the interventions that are on have to tell the report."""
        notes: dict[str, Any] = {}
        for entry in self.on(flatten(config)):
            if entry.spec.describe:
                notes |= entry.spec.describe(config.get(entry.section, ConfigDict()), config)
        return notes

    def as_first_released(self) -> "Catalog":
        """Release 0.1 counted every plug-in as an intervention, and its folders keep the names that followed."""
        return Catalog(entry if entry.declared else dataclasses.replace(entry, intervenes=True) for entry in self)

    def to_record(self) -> list[dict[str, Any]]:
        return [_as_json(entry) for entry in self]

    @classmethod
    def from_record(cls, record: Iterable[Mapping[str, Any]]) -> "Catalog":
        def spec(stored: Mapping[str, Any]) -> Spec:
            keys = {name: _build(Key, key) for name, key in stored.get("keys", {}).items()}
            measures = {name: _build(Measure, each) for name, each in stored.get("measures", {}).items()}
            return _build(Spec, {**stored, "keys": keys, "measures": measures})

        return cls(_build(Entry, {**entry, "spec": spec(entry["spec"])}) for entry in record)


def _as_json(value: Any) -> Any:
    """A dataclass leaves out the fields that are at their defaults."""
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        fields = [field for field in dataclasses.fields(value) if field.name not in _UNSTORED]
        found = {field: getattr(value, field.name) for field in fields}
        return {field.name: _as_json(each) for field, each in found.items() if each != field.default and each != {}}
    if isinstance(value, Mapping):
        return {name: _as_json(each) for name, each in value.items()}
    return [_as_json(each) for each in value] if isinstance(value, tuple | list) else value


def _build(kind: type[_Stored], stored: Mapping[str, Any]) -> _Stored:
    """A later release may store fields that this one lacks."""
    return kind(**{field.name: stored[field.name] for field in dataclasses.fields(kind) if field.name in stored})
