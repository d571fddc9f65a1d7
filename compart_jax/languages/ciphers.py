"""Finds which ids of one text stand for which of another, from counts of neighbours alone. See docs/cure.md.

Each text is split in two, and each half is matched with a half of the other text. Only pairs that both halves find are
kept. Inside this file an id goes by its rank in frequency.
"""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np
import scipy

from compart_jax import draws
from compart_jax.languages.matching import discount_hubs, mutual_best, standardized, unit

FREE = -1

_DISTANCES = (1, 2)
# The blind start matches this many of the most frequent ids. Later profiles are hashed to the same width.
_WIDTH = 512
_START_ITERATIONS = 30
_ROUNDS = 8
# What a unit of distance in log frequency takes from a cosine: at the blind start, and after it.
_FIRST_PENALTY, _PENALTY = 0.1, 0.02
# Below either of these, two texts are taken to be unrelated.
_LEAST_AGREEMENT, _LEAST_FIT = 0.3, 0.6
# A cosine between the two halves of a text that is as good as none.
_NOISE = 0.1


@dataclasses.dataclass(frozen=True)
class Match:
    partners_V: np.ndarray  # For each id of the text, its id in the reference, or FREE.
    agreement: float  # The share of the most frequent ids for which the two halves found the same partner.
    fit: float  # How alike those partners' neighbours are, where 1 is as alike as two samples of one text.


class _Half:
    def __init__(self, ranks_NxL: np.ndarray, size: int) -> None:
        """The rank `size` stands for every id that is not matched."""
        counts = np.bincount(ranks_NxL.ravel(), minlength=size + 1)[:size]
        self.log_frequencies = np.log((counts + 1) / max(1, ranks_NxL.size)).astype(np.float32)
        self.neighbours: list[scipy.sparse.csr_array] = []  # Roots of the counts, for each distance and direction.
        for distance in _DISTANCES:
            first, second = ranks_NxL[:, :-distance].ravel(), ranks_NxL[:, distance:].ravel()
            pairs = scipy.sparse.csr_array((np.ones(len(first), np.float32), (first, second)), (size + 1, size + 1))
            roots = pairs[:size, :size].sqrt()
            self.neighbours += [roots, roots.T.tocsr()]

    def profiles(self, ranks: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Unit vectors of how often these ids stand beside each anchor, an id whose partner is known."""
        size, indices = len(self.log_frequencies), np.arange(len(anchors))
        signs = np.where(draws.uniform(0, "profile signs", indices) < 0.5, -1, 1).astype(np.float32)
        hashing = scipy.sparse.csr_array((signs, (anchors, indices % _WIDTH)), (size, min(_WIDTH, len(anchors))))
        parts = []
        for roots in self.neighbours:
            usual = unit((roots[anchors] @ hashing).toarray()).mean(0)
            parts.append(unit(unit((roots[ranks] @ hashing).toarray()) - usual))
        return unit(np.hstack(parts))


class Neighbours:
    """The counts of one text. Its sequences should come in random order, since the halves are cut from that order."""

    def __init__(self, ids_NxL: np.ndarray, vocab_size: int, most_ids: int = 16_384) -> None:
        self.counts_V = np.bincount(ids_NxL.ravel(), minlength=vocab_size)
        halves = np.array_split(ids_NxL, 2)
        is_in_both = np.all([np.bincount(half.ravel(), minlength=vocab_size) for half in halves], axis=0)
        by_frequency = np.argsort(-self.counts_V, kind="stable")
        self.ids = by_frequency[is_in_both[by_frequency]][:most_ids]
        ranks_V = np.full(vocab_size, len(self.ids), np.int32)
        ranks_V[self.ids] = np.arange(len(self.ids))
        self.halves = [_Half(ranks_V[half], len(self.ids)) for half in halves]

    @functools.cached_property
    def has_structure(self) -> bool:
        """Whether an id has like neighbours in both halves. It spares a search where there is nothing to find."""
        frequent = np.arange(min(_WIDTH, len(self.ids)))
        return len(frequent) > 1 and _cosine(*(half.profiles(frequent, frequent) for half in self.halves)) > _NOISE


def match(text: Neighbours, reference: Neighbours) -> Match:
    """A one-to-one map of the ids that it is sure of. Between unrelated texts it is empty."""
    partners_V = np.full(len(text.counts_V), FREE)
    if not (text.has_structure and reference.has_structure):
        return Match(partners_V, 0.0, 0.0)
    size = min(_WIDTH, len(text.ids), len(reference.ids))
    halves = list(zip(text.halves, reference.halves, strict=True))
    pairs = _agreed(_start_blind(*sides, size) for sides in halves)
    agreement, fit = pairs.shape[1] / size, _fit(text, reference, pairs)
    if agreement >= _LEAST_AGREEMENT and fit >= _LEAST_FIT:
        own, other = _extend(halves, pairs)
        partners_V[text.ids[own]] = reference.ids[other]
    return Match(partners_V, agreement, fit)


def _start_blind(half: _Half, other: _Half, size: int) -> np.ndarray:
    """A partner for each of the most frequent ids. Sorted profiles need no map, and each map gives better ones."""
    own_4xNxN, others_4xNxN = (
        standardized(np.stack([roots[:size, :size].toarray() for roots in side.neighbours])) for side in (half, other)
    )
    distances = np.abs(half.log_frequencies[:size, None] - other.log_frequencies[:size])

    def assign(first: np.ndarray, second: np.ndarray, penalty: float) -> np.ndarray:
        cosines = (first @ second.swapaxes(1, 2)).mean(0)
        return scipy.optimize.linear_sum_assignment(discount_hubs(cosines - penalty * distances), maximize=True)[1]

    partners = assign(standardized(np.sort(own_4xNxN)), standardized(np.sort(others_4xNxN)), _FIRST_PENALTY)
    earlier: list[bytes] = []
    while len(earlier) < _START_ITERATIONS and partners.tobytes() not in earlier:
        earlier.append(partners.tobytes())
        partners = assign(own_4xNxN, np.take(others_4xNxN, partners, axis=2), _PENALTY)
    return partners


def _agreed(by_half: Iterable[np.ndarray]) -> np.ndarray:
    """[2, pairs]: indices, above the partner that both halves give them."""
    first, second = by_half
    agreed = np.flatnonzero((first == second) & (first != FREE))
    return np.stack([agreed, first[agreed]])


def _fit(text: Neighbours, reference: Neighbours, pairs: np.ndarray) -> float:
    """The cosine between partners, over that between the halves of each text.

    Agreement alone would not do: with enough text the halves are so alike that they agree on a wrong map.
    """
    if pairs.shape[1] < 2:
        return 0.0
    own, others = (
        [half.profiles(ranks, ranks) for half in side.halves]
        for side, ranks in zip((text, reference), pairs, strict=True)
    )
    # Crosswise, since the halves that were matched with each other also share some noise.
    between = (_cosine(own[0], others[1]) + _cosine(own[1], others[0])) / 2
    return between / (max(_cosine(*own), _NOISE) * max(_cosine(*others), _NOISE)) ** 0.5


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float((first * second).sum(1).mean())


def _extend(halves: list[tuple[_Half, _Half]], anchors: np.ndarray) -> np.ndarray:
    """Matches all ids afresh. Each round's pairs leave the contest, and become anchors for the ids that are left."""
    sizes = [len(side.log_frequencies) for side in halves[0]]
    pairs = np.empty((2, 0), np.int64)
    for _ in range(_ROUNDS):
        free = [np.setdiff1d(np.arange(size), taken) for size, taken in zip(sizes, pairs, strict=True)]
        if min(map(len, free)) < 2:
            break
        own, other = _agreed(_nearest(*sides, free, anchors) for sides in halves)
        if not len(own):
            break
        pairs = np.hstack([pairs, [free[0][own], free[1][other]]])
        anchors = pairs = pairs[:, np.argsort(pairs[0])]
    return pairs


def _nearest(half: _Half, other: _Half, free: list[np.ndarray], anchors: np.ndarray) -> np.ndarray:
    scores = half.profiles(free[0], anchors[0]) @ other.profiles(free[1], anchors[1]).T
    others = other.log_frequencies[free[1]]
    for row, log_frequency in zip(scores, half.log_frequencies[free[0]], strict=True):
        row -= _PENALTY * np.abs(others - log_frequency)
    return mutual_best(discount_hubs(scores))
