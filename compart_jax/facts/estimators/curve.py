"""Fits the dose-response curve and the exchange rates t together, by least squares:

    accuracy = min(floor + gain * log(1 + n / knee), ceiling),   n = native dose + t * other doses

A large knee makes it a line. Below n = 0 it continues as an odd function, so that a rate may be negative.
"""

import itertools

import numpy as np

from compart_jax.facts.estimators.groups import Groups

_FLOOR, _GAIN, _LOG_KNEE, _CEILING, _RATES = 0, 1, 2, 3, slice(4, None)
_LOG_KNEES = (-12.0, 5.0)  # In units of the largest dose.
_LARGEST_RATE = 20.0
_ITERATIONS_FROM_AFAR, _ITERATIONS_FROM_NEAR = 30, 12


def rates(groups: Groups, seed: int) -> np.ndarray:
    """Rx(N-1)."""
    doses = groups.doses_GxN / groups.doses_GxN.max()
    weights = groups.counts_RxG / groups.counts_RxG[0].sum()
    observed = weights[:1], groups.means_RxG[:1]
    fits, errors = _fit(doses, *observed, _starts(doses, groups.means_RxG[0]), _ITERATIONS_FROM_AFAR)
    best = fits[errors.argmin()]

    near = np.tile(best, (len(weights) - 1, 1))
    resampled = weights[1:], groups.means_RxG[1:]
    near_fits, near_errors = _fit(doses, *resampled, near, _ITERATIONS_FROM_NEAR)
    # Where accuracy saturates, many rates fit alike. From the best fit alone, all resamples would stay at one of them.
    scattered = near.copy()
    scattered[:, _RATES] *= np.exp(np.random.default_rng(seed).normal(size=scattered[:, _RATES].shape))
    far_fits, far_errors = _fit(doses, *resampled, scattered, _ITERATIONS_FROM_NEAR)
    chosen = np.where((far_errors <= near_errors * (1 + 1e-3) + 1e-12)[:, None], far_fits, near_fits)
    return np.vstack([best, chosen])[:, _RATES]


def _starts(doses: np.ndarray, means_G: np.ndarray) -> np.ndarray:
    low, high, others = means_G.min(), means_G.max(), doses.shape[1] - 1
    return np.array(
        [
            [low, reach * (high - low), log_knee, high, *[rate] * others]
            for rate, log_knee, reach in itertools.product((0.0, 0.05, 0.3, 1.0), (-6.0, -3.0, 0.0), (0.8, 1.2, 5.0))
        ]
    )


def _predict(doses: np.ndarray, fits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """RxG accuracies, and their RxPxG derivatives in the parameters. The curve is scaled to rise by `gain` at n = 1."""
    floor, gain, log_knee, ceiling = (fits[:, [index]] for index in (_FLOOR, _GAIN, _LOG_KNEE, _CEILING))
    knee, n = np.exp(log_knee), doses[:, 0] + fits[:, _RATES] @ doses[:, 1:].T
    scale = np.log1p(1 / knee)
    shape, slope = np.sign(n) * np.log1p(abs(n) / knee) / scale, gain / ((knee + abs(n)) * scale)
    rising = floor + gain * shape
    free = rising < ceiling
    by_knee = gain * shape / ((knee + 1) * scale) - n * slope
    by_rates = [slope * free * dose for dose in doses[:, 1:].T]
    return np.minimum(rising, ceiling), np.stack([free, shape * free, by_knee * free, ~free, *by_rates], axis=1)


def _fit(
    doses: np.ndarray, weights: np.ndarray, means: np.ndarray, fits: np.ndarray, iterations: int
) -> tuple[np.ndarray, np.ndarray]:
    """Levenberg-Marquardt on all rows at once. SciPy's takes one at a time, and a bootstrap has thousands."""
    predicted, derivatives = _predict(doses, fits)
    errors, damping = (weights * (means - predicted) ** 2).sum(1), np.full(len(fits), 1e-2)
    identity = np.eye(fits.shape[1])
    for _ in range(iterations):
        weighted = derivatives * weights[:, None, :]
        normal = weighted @ derivatives.transpose(0, 2, 1)
        damped = normal + identity * (damping[:, None, None] * normal + 1e-9)
        tried = fits + np.linalg.solve(damped, weighted @ (means - predicted)[..., None])[..., 0]
        tried[:, _LOG_KNEE] = tried[:, _LOG_KNEE].clip(*_LOG_KNEES)
        tried[:, _RATES] = tried[:, _RATES].clip(-_LARGEST_RATE, _LARGEST_RATE)
        new_predicted, new_derivatives = _predict(doses, tried)
        new_errors = (weights * (means - new_predicted) ** 2).sum(1)
        better = new_errors < errors
        fits, errors = np.where(better[:, None], tried, fits), np.where(better, new_errors, errors)
        predicted[better], derivatives[better] = new_predicted[better], new_derivatives[better]
        damping *= np.where(better, 0.2, 6.0)
    return fits, errors
