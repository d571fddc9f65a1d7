"""Where compartments merge: the step, or the dose, from which a measure stays at a threshold or above."""

import math
import numbers
from collections.abc import Sequence

import numpy as np
import pandas as pd

from compart_jax.analysis import caveats, crossings, intervals, measures, relations
from compart_jax.analysis.intervals import Estimate, undefined
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.errors import UserError, suggest
from compart_jax.sweeps import conditions

THRESHOLD = 0.5
CENTERED = "cosine_centered"

Curve = tuple[np.ndarray, np.ndarray]


def merging_measure(among: Sequence[Condition]) -> tuple[str, str]:
    """The centered cosine, or the raw one and a note where some of these runs have no other."""
    lacking = any(each.final("cosine").keys() - each.final(CENTERED).keys() for each in among)
    return ("cosine", caveats.RAW_COSINE) if lacking else (CENTERED, "")


def transition(
    results: Results, along: str = "step", metric: str | None = None, threshold: float = THRESHOLD
) -> pd.DataFrame:
    """Along `step`, a row for each condition. Along a config key, one for each group that differs in it alone.

    The estimate is interpolated. `below` and `above` are the measured points that enclose it in every seed.
    Without a `metric` it takes the centered cosine, or the raw one of runs that lack it.
    """
    results.require_one_text()
    if metric:
        measures.require_metric(results, metric)
    if along == "step":
        rows = []
        for condition in results.conditions:
            name, note = (metric, "") if metric else merging_measure([condition])
            series = [run.series(name) for run in condition.finished.values()]
            curves = [(steps[steps > 0], values[steps > 0]) for steps, values in series if steps.any()]
            if curves:
                estimate, bounds = _rise(curves, threshold, logarithmic=True)
                rows.append((bounds, condition, measures.with_failures(estimate.noting(note), condition)))
        return measures.frame(results, rows, ["below", "above"])
    return _along_key(results, along, metric, threshold)


def _along_key(results: Results, key: str, metric: str | None, threshold: float) -> pd.DataFrame:
    every = [conditions.defaults(results.catalog), *(each.settings for each in results.conditions)]
    numeric = {name for settings in every for name, value in settings.items() if isinstance(value, numbers.Real)}
    if key not in numeric:
        raise UserError(f"'{key}' is neither 'step' nor a numeric config key. {suggest(key, numeric | {'step'})}")
    rows, names = [], []
    for family in relations.families(results.conditions, key):
        name, note = (metric, "") if metric else merging_measure(family)
        members = [each for each in family if each.final(name)]
        if len(members) > 1:
            estimate, bounds = _across(members, key, name, threshold)
            rows.append((bounds, members[-1], measures.with_failures(estimate.noting(note), *family)))
            names.append(results.label_of_line(members, key))
    return measures.frame(results, rows, ["below", "above"]).drop(columns="condition").assign(label=names)


def _across(members: Sequence[Condition], key: str, metric: str, threshold: float) -> tuple[Estimate, dict[str, float]]:
    finals = [each.final(metric) for each in members]
    seeds = sorted(set(finals[0]).intersection(*finals))
    if not seeds:
        return undefined("no seed has finished at every point"), {"below": math.nan, "above": math.nan}
    doses = np.array([each[key] for each in members], float)
    return _rise([(doses, np.array([final[seed] for final in finals])) for seed in seeds], threshold, logarithmic=False)


def _rise(curves: Sequence[Curve], threshold: float, logarithmic: bool) -> tuple[Estimate, dict[str, float]]:
    found = [(xs, ys, crossings.lasting_rise(ys, threshold)) for xs, ys in curves]
    unknown = {"below": math.nan, "above": math.nan}
    if never := sum(index == len(xs) for xs, _, index in found):
        return undefined(f"it ends below {threshold:g} in {never} of {len(found)} seeds"), unknown
    if always := sum(index == 0 for _, _, index in found):
        return undefined(f"it is never below {threshold:g} in {always} of {len(found)} seeds"), unknown
    places = [crossings.interpolate(np.log(xs) if logarithmic else xs, ys, index, threshold) for xs, ys, index in found]
    estimate = intervals.geometric_mean(np.exp(places).tolist()) if logarithmic else intervals.mean(places)
    below, above = min(xs[index - 1] for xs, _, index in found), max(xs[index] for xs, _, index in found)
    return estimate, {"below": float(below), "above": float(above)}
