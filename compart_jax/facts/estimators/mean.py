"""`cleq_mean`: the rate averaged over all directions, or the reason why these doses cannot give it.

It needs only the mean and the variance of each dose group, so it can be had from a summary too.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from compart_jax.facts.estimators import groups, linear, posterior, rates
from compart_jax.facts.estimators.rates import Rate

MEAN = "mean"
_DRAWS = 4000
# A group's variance is drawn toward that of all groups, which count as this many of its facts.
_POOLED_FACTS = 8
# A dose lies on the rise if it gives between these fractions of the whole gain in accuracy.
_RISE = (0.1, 0.9)
# Doses that miss the rise still place a rate whose interval is this narrow, as that of no transfer is.
_NARROW = 0.1


class DoseGroups(NamedTuple):
    """The scores of the facts when asked in one language."""

    doses_GxN: np.ndarray
    counts_G: np.ndarray
    means_G: np.ndarray
    variances_G: np.ndarray  # Between a group's facts.

    @classmethod
    def of_facts(cls, doses: ArrayLike, accuracy: ArrayLike) -> "DoseGroups":
        doses_FxN, scores_F = rates.checked(doses, accuracy)
        doses_GxN, group_F, counts_G = np.unique(doses_FxN, axis=0, return_inverse=True, return_counts=True)
        means_G = np.bincount(group_F, scores_F) / counts_G
        return cls(doses_GxN, counts_G, means_G, np.bincount(group_F, (scores_F - means_G[group_F]) ** 2) / counts_G)

    @property
    def variances_of_means_G(self) -> np.ndarray:
        squares_G, freedom_G = self.variances_G * self.counts_G, self.counts_G - 1
        # Where few facts share their doses, the spread between the groups stands in for that within them.
        pooled = squares_G.sum() / freedom_G.sum() if freedom_G.sum() >= _POOLED_FACTS else self.means_G.var()
        return (squares_G + _POOLED_FACTS * pooled) / (freedom_G + _POOLED_FACTS) / self.counts_G


class MeanRate(NamedTuple):
    rate: Rate
    linear: Rate  # The same mean by the published estimator.
    by_direction: dict[str, Rate]

    def as_json(self) -> dict[str, Any]:
        directions = {name: rate.as_json() for name, rate in self.by_direction.items()}
        return self.rate.as_json() | {rates.LINEAR: self.linear.as_json(), "by_direction": directions}


def estimate_mean(doses: ArrayLike, accuracies: Sequence[ArrayLike]) -> MeanRate:
    """`doses` has a row for each fact and a column for each language. `accuracies` are those in the first languages."""
    asked = {native: DoseGroups.of_facts(doses, accuracy) for native, accuracy in enumerate(accuracies)}
    return of_groups(asked, [chr(ord("A") + language) for language in range(np.shape(doses)[1])])


def of_groups(
    asked: Mapping[int, DoseGroups], names: Sequence[str], finer: Mapping[int, DoseGroups] | None = None
) -> MeanRate:
    """`asked` has accuracies. All but the published estimator take a `finer` score of the same groups instead.

    Directions count as independent. The facts that they share move them apart, so that errs on the wide side.
    """
    random, found, published = np.random.default_rng(0), {}, {}
    for native, other in itertools.product(asked, range(len(names))):
        if other != native:
            name = f"{names[other]}->{names[native]}"
            published[name] = _linear(asked[native], native, other, random)
            found[name] = published[name]
            if not isinstance(published[name], str):
                found[name] = _posterior((finer or asked)[native], native, other, random)
    return MeanRate(_mean(found), _mean(published), {name: rates.rate_of(each) for name, each in found.items()})


def _mean(directions: Mapping[str, np.ndarray | str]) -> Rate:
    for name, draws in directions.items():
        if isinstance(draws, str):
            return Rate(note=f"for {name}, {draws}")
    return rates.rate_of(np.mean(np.array(list(directions.values())), axis=0))


def _linear(asked: DoseGroups, native: int, other: int, random: np.random.Generator) -> np.ndarray | str:
    """The estimate and then its draws, or why there is none."""
    rest = [language for language in range(asked.doses_GxN.shape[1]) if language not in (native, other)]
    doses_GxN = asked.doses_GxN[:, [native, other, *rest]]
    if reason := rates.why_no_slopes(doses_GxN, asked.counts_G.sum()):
        return reason
    slopes_N, errors_NxN = linear.slopes_with_covariance(
        groups.Groups(doses_GxN, asked.counts_G[None], asked.means_G[None]), asked.variances_of_means_G
    )
    if slopes_N[0] <= max(1.96 * np.sqrt(errors_NxN[0, 0]), rates.FLAT):
        higher = _listed(4 * np.unique(doses_GxN[:, 0])[-3:])
        return f"accuracy does not clearly rise with the native dose: train longer, or try doses of {higher}"
    return linear.rates(np.vstack([slopes_N, random.multivariate_normal(slopes_N, errors_NxN, _DRAWS)]))[:, 0]


def _posterior(asked: DoseGroups, native: int, other: int, random: np.random.Generator) -> np.ndarray | str:
    own_G = ~np.delete(asked.doses_GxN, [native, other], axis=1).any(axis=1)
    doses_Gx2, means_G = asked.doses_GxN[own_G][:, [native, other]], asked.means_G[own_G]
    if not own_G.any() or rates.why_no_slopes(doses_Gx2, asked.counts_G[own_G].sum()):
        return "too few facts are seen in these two languages alone: give each language a dose of 0 too"
    if len(np.unique(doses_Gx2[:, 0])) < 3:
        return f"a curve needs three native doses or more: try {_listed(doses_Gx2.max() / np.array([4, 2, 1]))}"
    found = posterior.rates(doses_Gx2, means_G, asked.variances_of_means_G[own_G])
    if np.ptp(np.quantile(found, (0.025, 0.975))) > _NARROW and (reason := _missed_rise(doses_Gx2, means_G)):
        return reason
    return np.append(np.median(found), random.permutation(np.resize(found, _DRAWS)))


def _missed_rise(doses_Gx2: np.ndarray, means_G: np.ndarray) -> str:
    """Judged by the facts that the native language alone has."""
    alone_G = doses_Gx2[:, 1] == 0
    doses, gains = doses_Gx2[alone_G, 0], (means_G[alone_G] - means_G.min()) / np.ptp(means_G)
    risen = doses[(gains >= _RISE[1]) & (doses > 0)]
    if not len(risen) or ((gains > _RISE[0]) & (doses > 0) & (doses < risen.min())).any():
        return ""
    top = risen.min()
    bottom = doses[doses < top].max(initial=0)
    better = _listed(np.geomspace(max(bottom, top / 16), top, 5)[1:4])
    return f"accuracy makes its whole rise between doses of {bottom:g} and {top:g}: try {better}"


def _listed(doses: np.ndarray) -> str:
    return ",".join(map(str, sorted({0, *np.rint(doses).astype(int).tolist()})))
