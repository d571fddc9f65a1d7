"""Where compartments merge: the step, or the dose, from which a measure stays at a threshold or above."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from compart_jax import intervals
from compart_jax.analysis import caveats, crossings, estimates, measures, relations
from compart_jax.analysis.caveats import CENTERED, THRESHOLD
from compart_jax.analysis.estimates import Comparison, Derived, Status
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.errors import UserError, suggest


def transition(
    results: Results, along: str = "step", metric: str | None = None, threshold: float = THRESHOLD
) -> pd.DataFrame:
    """Along `step`, a row for each condition. Along a config key, one for each group that differs in it alone.

    The estimate is interpolated. Only the seeds that end above the threshold count, and the note says how many.
    `below` and `above` are the measured points that enclose it in all of them.
    Without a `metric` it takes the centered cosine, since the raw one can be high where nothing is shared.
    """
    results.require_one_text()
    if metric:
        measures.require(results, metric)
    measure = MEASURES["transition_step"]
    if along == "step":
        by_seed = functools.partial(_step, metric=metric or CENTERED, threshold=threshold)
        return dataclasses.replace(measure, by_seed=by_seed).frame(results, [Status.NOT_RUN, Status.NOT_MEASURED])
    keys = {*results.catalog.keys, *(key for each in results.conditions for key in each.settings)}
    numeric = {key for key in keys if any(isinstance(each[key], numbers.Real) for each in results.conditions)}
    if along not in numeric:
        raise UserError(f"'{along}' is neither 'step' nor a numeric config key. {suggest(along, numeric | {'step'})}")
    rows = along_key(results, along, metric or CENTERED, threshold)
    return estimates.frame(results, rows, measure.columns).drop(columns="condition")


def along_key(results: Results, key: str, metric: str = CENTERED, threshold: float = THRESHOLD) -> list[estimates.Row]:
    def by_seed(members: Sequence[Condition], compared: Comparison) -> dict[int, float | str]:
        doses, finals = np.array([each[key] for each in members], float), [each.final(metric) for each in members]
        seeds = [seed for seed in compared.beside(*members) if all(seed in final for final in finals)]
        return _rises(compared, {seed: (doses, np.array([x[seed] for x in finals])) for seed in seeds}, threshold)

    rows: list[estimates.Row] = []
    for family in relations.families(results.conditions, key):
        if len(members := [each for each in family if each.final(metric)]) > 1:
            found = Derived(key, functools.partial(by_seed, members)).of(results, members[-1])
            rows.append(({"label": results.label_of_line(members, key)}, members[-1], found))
    return rows


def _step(compared: Comparison, metric: str = CENTERED, threshold: float = THRESHOLD) -> dict[int, float | str]:
    series = {seed: run.series(metric) for seed, run in compared.runs().items()}
    curves = {seed: (steps[steps > 0], values[steps > 0]) for seed, (steps, values) in series.items() if steps.any()}
    return _rises(compared, curves, threshold, logarithmic=True)


def _rises(
    compared: Comparison, curves: Mapping[int, crossings.Curve], threshold: float, logarithmic: bool = False
) -> dict[int, float | str]:
    """In the seeds that end at the threshold or above."""
    risen = {seed: (xs, ys) for seed, (xs, ys) in curves.items() if ys[-1] >= threshold}
    if not risen:
        return dict.fromkeys(curves, f"it ends below {threshold:g}")
    if len(risen) < len(curves):
        compared.status = Status.SOME_SEEDS
        compared.notes.append(f"in the {len(risen)} of {len(curves)} seeds that merge")
    found: dict[int, float | str] = dict.fromkeys(risen, f"it is never below {threshold:g}")
    enclosing = []
    for seed, (xs, ys) in risen.items():
        if index := crossings.lasting_rise(ys, threshold):
            place = crossings.interpolate(np.log(xs) if logarithmic else xs, ys, index, threshold)
            found[seed] = math.exp(place) if logarithmic else place
            enclosing += [float(xs[index - 1]), float(xs[index])]
            compared.range = xs[0], xs[-1]
    if enclosing:
        compared.columns |= {"below": min(enclosing), "above": max(enclosing)}
        compared.details.append(f"measured at {min(enclosing):,g} and {max(enclosing):,g}")
    return found


def _merged(compared: Comparison) -> dict[int, bool]:
    compared.runs()
    compared.notes.append(caveats.of_construction(compared.condition))
    return {seed: cosine >= THRESHOLD for seed, cosine in compared.condition.final(CENTERED).items()}


MEASURES = {
    "merged": Derived(
        "Seeds that merge", _merged, "{:.0%}", least=0, most=1, interval=intervals.share, any_data=True, order=109
    ),
    "transition_step": Derived(
        "Merges at step", _step, "{:,.0f}", interval=intervals.geometric_mean, columns=("below", "above"), order=110
    ),
}
