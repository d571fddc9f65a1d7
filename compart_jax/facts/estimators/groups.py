"""Facts gathered by their doses, as observed and in resamples. Both estimators need no more than that."""

from typing import NamedTuple

import numpy as np

# Bounds the memory that resampling takes.
_PICKS_AT_ONCE = 2**22


class Groups(NamedTuple):
    """Row 0 is the facts as they are, and the others are bootstrap resamples."""

    doses_GxN: np.ndarray  # The native dose first.
    counts_RxG: np.ndarray
    means_RxG: np.ndarray


def resample(doses_FxN: np.ndarray, scores_F: np.ndarray, resamples: int, seed: int) -> Groups:
    """One seed picks the same facts whatever their scores, which pairs two conditions."""
    doses, group_F = np.unique(doses_FxN, axis=0, return_inverse=True)
    random, facts = np.random.default_rng(seed), len(scores_F)

    def totals(picks_RxF: np.ndarray) -> np.ndarray:
        bins = (group_F[picks_RxF] + len(doses) * np.arange(len(picks_RxF))[:, None]).ravel()
        sums = [np.bincount(bins, each, len(picks_RxF) * len(doses)) for each in (None, scores_F[picks_RxF].ravel())]
        return np.reshape(sums, (2, -1, len(doses)))

    at_once = max(1, _PICKS_AT_ONCE // facts)
    sizes = [min(at_once, resamples - start) for start in range(0, resamples, at_once)]
    drawn = [totals(random.integers(facts, size=(size, facts))) for size in sizes]
    counts, sums = np.concatenate([totals(np.arange(facts)[None]), *drawn], axis=1)
    return Groups(doses.astype(float), counts, sums / np.maximum(counts, 1))
