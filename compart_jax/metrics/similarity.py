"""Whether two sets of hidden states hold the same sentences alike. Plain NumPy, for any model's states.

N: pairs, D: width, K: layers. Row i of `first` and row i of `second` are a sentence and its translation.
"""

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError

MIN_PAIRS = 4  # The unbiased estimate of CKA needs as many.
_SHUFFLES = 20
# Cosines this close differ by rounding alone.
_TIE = 1e-9


def retrieval(first_NxD: np.ndarray, second_NxD: np.ndarray) -> tuple[float, float]:
    """Precision at 1 from first to second, and back: how often a sentence's nearest neighbour is its translation."""
    cosines = _centered_cosines(first_NxD, second_NxD)
    return _precision(cosines), _precision(cosines.T)


def mutual_retrieval(first_NxD: np.ndarray, second_NxD: np.ndarray) -> float:
    """The fraction of pairs that are each other's only nearest neighbour, as MEXA (Kargaran et al. 2024) counts."""
    return _mutual_precision(_centered_cosines(first_NxD, second_NxD))


def cka(first_NxD: np.ndarray, second_NxD: np.ndarray) -> float:
    """Linear centered kernel alignment (Kornblith et al. 2019): 1 for a rotated copy, about 0 for unrelated states."""
    return float(np.sum(_unit_gram(first_NxD) * _unit_gram(second_NxD)))


def by_layer(first_KxNxD: np.ndarray, second_KxNxD: np.ndarray) -> dict[str, list[float]]:
    """`NAME_by_layer` for each measure, and `NAME_shuffled_by_layer` for what it reads when every pair is wrong."""
    count = first_KxNxD.shape[1]
    if count < MIN_PAIRS:
        raise UserError(f"Comparing two languages needs {MIN_PAIRS} distinct pairs or more, and there are {count}.")
    shuffles = [derangement(count, index) for index in range(_SHUFFLES)]
    record: dict[str, list[float]] = {}
    for first, second in zip(first_KxNxD, second_KxNxD, strict=True):
        cosines, first_gram, second_gram = _centered_cosines(first, second), _unit_gram(first), _unit_gram(second)
        true, *wrong = (
            _measures(cosines[:, order], first_gram, second_gram[np.ix_(order, order)])
            for order in (np.arange(count), *shuffles)
        )
        shuffled = {f"{name}_shuffled": np.mean([each[name] for each in wrong]) for name in true}
        directions = {"retrieval_forward": _precision(cosines), "retrieval_backward": _precision(cosines.T)}
        for name, value in (true | directions | shuffled).items():
            record.setdefault(f"{name}_by_layer", []).append(float(value))
    return record


def derangement(count: int, seed: int = 0) -> np.ndarray:
    """A random order in which nothing keeps its index."""
    ring = draws.permutation(seed, "shuffled pairs", count)
    return np.roll(ring, 1)[np.argsort(ring)]


def _measures(cosines_NxN: np.ndarray, first_gram_NxN: np.ndarray, second_gram_NxN: np.ndarray) -> dict[str, float]:
    return {
        "retrieval": (_precision(cosines_NxN) + _precision(cosines_NxN.T)) / 2,
        "mutual_retrieval": _mutual_precision(cosines_NxN),
        "cka": float(np.sum(first_gram_NxN * second_gram_NxN)),
    }


def _centered(states_NxD: np.ndarray) -> np.ndarray:
    """Without the language's mean, which says what language it is and nothing of the sentence."""
    states = np.asarray(states_NxD, np.float64)
    if not np.isfinite(states).all():
        raise UserError("The model's hidden states are not all finite, so they cannot be compared.")
    # Taking one row off first leaves exact zeros where all rows are equal.
    return states - states[0] - (states - states[0]).mean(axis=0)


def _unit(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    return values / np.maximum(np.linalg.norm(values, axis=axis, keepdims=True), np.finfo(np.float64).tiny)


def _centered_cosines(first_NxD: np.ndarray, second_NxD: np.ndarray) -> np.ndarray:
    return _unit(_centered(first_NxD), axis=1) @ _unit(_centered(second_NxD), axis=1).T


def _credit(cosines_NxN: np.ndarray) -> np.ndarray:
    """1 for each row whose partner is nearest. A tie shares it, so that collapsed states score at chance."""
    nearest = cosines_NxN >= cosines_NxN.max(axis=1, keepdims=True) - _TIE
    return np.diag(nearest) / nearest.sum(axis=1)


def _precision(cosines_NxN: np.ndarray) -> float:
    return float(_credit(cosines_NxN).mean())


def _mutual_precision(cosines_NxN: np.ndarray) -> float:
    return float(np.mean((_credit(cosines_NxN) == 1) & (_credit(cosines_NxN.T) == 1)))


def _unit_gram(states_NxD: np.ndarray) -> np.ndarray:
    """The U-centered Gram matrix (Székely and Rizzo 2014) at norm 1.

    With the usual centering, CKA between unrelated states nears 1 as the width outgrows the number of pairs.
    """
    centered, count = _centered(states_NxD), len(states_NxD)
    gram = centered @ centered.T
    np.fill_diagonal(gram, 0)
    means = gram.sum(axis=0) / (count - 2) - gram.sum() / (2 * (count - 1) * (count - 2))
    gram -= means + means[:, None]
    np.fill_diagonal(gram, 0)
    return _unit(gram)
