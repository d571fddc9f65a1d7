"""Estimates with 95% intervals over seeds. Paired values come in as one difference or ratio for each seed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

ONE_SEED = "one seed, so no interval"


class Estimate(NamedTuple):
    """NaN stands for undefined, and then the note says why."""

    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan
    seeds: int = 0
    note: str = ""

    def noting(self, note: str) -> "Estimate":
        return self._replace(note="; ".join(filter(None, [self.note, note])))


def undefined(why: str) -> Estimate:
    return Estimate(note=why)


def mean(values: Sequence[float]) -> Estimate:
    """Student's t interval."""
    count, centre = len(values), float(np.mean(values))
    if count == 1:
        return Estimate(centre, seeds=1, note=ONE_SEED)
    margin = _t(count) * float(np.std(values, ddof=1)) / math.sqrt(count)
    return Estimate(centre, centre - margin, centre + margin, count)


def means(values_SxN: np.ndarray) -> np.ndarray:
    """The mean over S seeds and the ends of its interval, as 3xN."""
    count, centre = len(values_SxN), values_SxN.mean(axis=0)
    margin = _t(count) * values_SxN.std(axis=0, ddof=1) / math.sqrt(count) if count > 1 else math.nan
    return np.array([centre, centre - margin, centre + margin])


def geometric_mean(values: Sequence[float]) -> Estimate:
    """For ratios and steps, whose errors multiply."""
    logs = mean(np.log(values).tolist())
    return Estimate(math.exp(logs.estimate), math.exp(logs.low), math.exp(logs.high), logs.seeds, logs.note)


def ratio_of_means(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    """Fieller's interval. There is none, and no estimate, unless the denominator is clearly above 0."""
    count, top, bottom = len(numerators), float(np.mean(numerators)), mean(denominators)
    if not (bottom.low if count > 1 else bottom.estimate) > 0:
        return undefined("the control has no clear cost to recover")
    if count == 1:
        return Estimate(top / bottom.estimate, seeds=1, note=ONE_SEED)
    spread = np.cov(numerators, denominators) * _t(count) ** 2 / count
    a, b, c = bottom.estimate**2 - spread[1, 1], top * bottom.estimate - spread[0, 1], top**2 - spread[0, 0]
    root = math.sqrt(max(b * b - a * c, 0))
    return Estimate(top / bottom.estimate, float((b - root) / a), float((b + root) / a), count)


def _t(count: int) -> float:
    return float(special.stdtrit(count - 1, 0.975))
