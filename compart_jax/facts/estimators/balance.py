"""The numbers of fictive facts at which each dose group has every answer equally often."""

import math

KINDS_OF_ANSWER = 32
SMALL_GROUPS = (4, 8, 16)


def balanced_count(least: float, groups: int) -> int:
    """The fewest from `least` on."""
    each = least / groups
    large = KINDS_OF_ANSWER * math.ceil(each / KINDS_OF_ANSWER)
    return groups * next((size for size in SMALL_GROUPS if size >= each), large)
