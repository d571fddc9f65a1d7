"""Intervals over seeds or facts. Each takes a value for each, and `alpha`, the chance that the interval may miss."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

ALPHA = 0.05

# An estimate, and the two ends of its interval. One seed gives NaN for both.
Interval = tuple[Any, Any, Any]
Method = Callable[[Any, float], Interval]


def alpha_at_every_look(seeds: int) -> float:
    """For a sweep that looks after each seed and may stop. All looks together miss about 3% of the time."""
    return ALPHA / (2 * seeds)


def mean(values: Any, alpha: float = ALPHA) -> Interval:
    """Student's t, along the first axis."""
    count, centre = len(values), np.mean(values, axis=0)
    margin = _t(count, alpha) * np.std(values, axis=0, ddof=1) / math.sqrt(count) if count > 1 else math.nan
    return centre, centre - margin, centre + margin


def geometric_mean(values: Sequence[float], alpha: float = ALPHA) -> Interval:
    """For ratios and steps, whose errors multiply."""
    centre, low, high = np.exp(mean(np.log(values), alpha))
    return centre, low, high


def ratio_of_means(pairs: Sequence[tuple[float, float]], alpha: float = ALPHA) -> Interval:
    """Fieller's interval. All is NaN unless the denominator, the second of each pair, is clearly above 0."""
    (top, bottom), (_, least), _ = np.broadcast_arrays(*mean(pairs, alpha))
    if not (least if len(pairs) > 1 else bottom) > 0:
        return math.nan, math.nan, math.nan
    if len(pairs) == 1:
        return top / bottom, math.nan, math.nan
    spread = np.cov(pairs, rowvar=False) * _t(len(pairs), alpha) ** 2 / len(pairs)
    a, b, c = bottom**2 - spread[1, 1], top * bottom - spread[0, 1], top**2 - spread[0, 0]
    root = math.sqrt(max(b * b - a * c, 0))
    return top / bottom, (b - root) / a, (b + root) / a


def share(happened: Sequence[bool], alpha: float = ALPHA) -> Interval:
    """Of the seeds in which something happened, with Clopper and Pearson's interval."""
    yes, no = sum(happened), len(happened) - sum(happened)
    low = scipy.special.betaincinv(yes, no + 1, alpha / 2) if yes else 0
    return yes / len(happened), low, scipy.special.betaincinv(yes + 1, no, 1 - alpha / 2) if no else 1


def _t(count: int, alpha: float) -> float:
    return scipy.special.stdtrit(count - 1, 1 - alpha / 2)
