"""What matching ids and matching words have in common: comparing profiles, which say what stands near each."""

import numpy as np

# CSLS (Conneau et al. 2018) judges how much of a hub something is by this many nearest candidates.
_HUB_NEIGHBOURS = 10
_BLOCK = 512


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors)), 1e-12)[..., None]


def standardized(profiles: np.ndarray) -> np.ndarray:
    """Unit rows, without what all of them have in common."""
    profiles = unit(profiles)
    return unit(profiles - profiles.mean(-2, keepdims=True))


def discount_hubs(similarities: np.ndarray) -> np.ndarray:
    """CSLS, in place. Without it, a few bland profiles are the best match of very many."""
    by_row, by_column = _nearest_mean(similarities), _nearest_mean(similarities.T)
    similarities -= by_row[:, None] / 2
    similarities -= by_column / 2
    return similarities


def _nearest_mean(similarities: np.ndarray) -> np.ndarray:
    count = min(_HUB_NEIGHBOURS, similarities.shape[1])
    blocks = (np.ascontiguousarray(similarities[at : at + _BLOCK]) for at in range(0, len(similarities), _BLOCK))
    return np.concatenate([np.partition(block, -count)[:, -count:].mean(1) for block in blocks])


def mutual_best(scores: np.ndarray) -> np.ndarray:
    """For each row, the column whose best it is in turn. -1 where there is none, or where two rows are level."""
    best = scores.argmax(1)
    is_mutual = scores[np.arange(len(scores)), best] == scores.max(0)[best]
    claims = np.bincount(best[is_mutual], minlength=scores.shape[1])
    return np.where(is_mutual & (claims[best] == 1), best, -1)
