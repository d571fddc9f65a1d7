"""The defaults that have changed since release 0.1, so that a stored run or sweep goes on with those it began with.

A revision is the number of changes that had been made. Runs and plans store theirs.
"""

import copy
from collections.abc import Collection
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from compart_jax.config.sections import assign, flatten, origin


class Change(NamedTuple):
    key: str
    old: Any
    new: Any
    scales: Collection[str]


# Oldest first, and only ever added to. A test fails where a packaged config changes without an entry here.
CHANGES: tuple[Change, ...] = (Change("infonce.draws", 1, 8, ("paper",)),)


def revision_of(config: ConfigDict) -> int:
    return origin(config).get("revision", len(CHANGES))


def at_revision(config: ConfigDict, revision: int) -> ConfigDict:
    """A copy with the defaults of that revision, but for keys that were overridden when it was loaded."""
    config = copy.deepcopy(config)
    for change in reversed(CHANGES[revision : revision_of(config)]):
        is_default = flatten(config).get(change.key) == change.new and change.key not in origin(config).get(
            "overridden", ()
        )
        if is_default and config.scale in change.scales:
            assign(config, change.key, change.old)
    origin(config)["revision"] = min(revision, revision_of(config))
    return config
