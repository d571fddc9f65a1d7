"""The defaults that have changed since release 0.1, so that a stored run or sweep goes on with those it began with.

A revision is the number of changes that had been made. Runs and plans store theirs.
"""

import copy
from collections.abc import Collection
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from compart_jax.config.scales import SCALES
from compart_jax.config.sections import assign, flatten, origin


class Change(NamedTuple):
    key: str
    old: Any
    new: Any
    scales: Collection[str]
    only_with: tuple[str, Any] | None = None  # A key and its value today, which mark the config that changed.


_BIO_QA = ("biographies.other_text", False)
_CLONE_FACTS = ("model.mlp_width", 192)

# Oldest first, and only ever added to. A test fails where a packaged config changes without an entry here.
CHANGES: tuple[Change, ...] = (
    Change("infonce.draws", 1, 8, ("paper",)),
    Change("biographies.overlap", True, False, SCALES, _BIO_QA),
    Change("biographies.other_text", True, False, SCALES, _BIO_QA),
    Change("biographies.prompts", "held_out", "trained", SCALES, _BIO_QA),
    Change("biographies.answer_within", 0, 24, SCALES, _BIO_QA),
    Change("infonce.pairs", "people", "everyone", SCALES, _BIO_QA),
    Change("facts.doses", (0, 1), (0, 10), ("smoke",), _BIO_QA),
    Change("facts.doses", (0, 180), (0, 10), ("laptop",), _BIO_QA),
    Change("facts.doses", (0, 200), (0, 10), ("colab",), _BIO_QA),
    Change("facts.doses", (0, 1000), (0, 10), ("paper",), _BIO_QA),
    Change("facts.count", 64, 256, ("laptop",), _BIO_QA),
    Change("facts.count", 256, 512, ("laptop",), _CLONE_FACTS),
    Change("facts.doses", (0, 20, 100, 400), (0, 30, 60, 150), ("laptop",), _CLONE_FACTS),
)


def revision_of(config: ConfigDict) -> int:
    return origin(config).get("revision", len(CHANGES))


def at_revision(config: ConfigDict, revision: int) -> ConfigDict:
    """A copy with the defaults of that revision, but for keys that were overridden when it was loaded."""
    today, config = flatten(config), copy.deepcopy(config)
    for change in reversed(CHANGES[revision : revision_of(config)]):
        is_default = flatten(config).get(change.key) == change.new and change.key not in origin(config).get(
            "overridden", ()
        )
        is_meant = not change.only_with or today[change.only_with[0]] == change.only_with[1]
        if is_default and config.scale in change.scales and is_meant:
            assign(config, change.key, change.old)
    origin(config)["revision"] = min(revision, revision_of(config))
    return config
