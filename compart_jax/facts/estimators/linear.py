"""The published estimator: the ratio of two slopes in a least-squares line through the untransformed doses."""

import numpy as np

from compart_jax.facts.estimators.groups import Groups


def slopes(groups: Groups) -> np.ndarray:
    """RxN, for each language's dose in units of the largest."""
    design = np.column_stack([np.ones(len(groups.doses_GxN)), groups.doses_GxN / groups.doses_GxN.max()])
    weighted = groups.counts_RxG[:, None, :] * design.T
    return (np.linalg.pinv(weighted @ design, hermitian=True) @ weighted @ groups.means_RxG[..., None])[:, 1:, 0]


def rates(slopes_RxN: np.ndarray) -> np.ndarray:
    """Rx(N-1). A resample whose native slope is not positive counts as an extreme one, not as one of the other sign."""
    return slopes_RxN[:, 1:] / np.maximum(slopes_RxN[:, :1], 1e-12)
