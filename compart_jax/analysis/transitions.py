"""Where compartments merge: the step, or the dose, from which a measure stays at a threshold or above."""

import math
import numbers
from collections.abc import Sequence

import numpy as np
import pandas as pd

from compart_jax.analysis import crossings, intervals, labels, measures, relations
from compart_jax.analysis.intervals import Estimate, undefined
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.errors import UserError, suggest
from compart_jax.sweeps import conditions

THRESHOLD = 0.5

Curve = tuple[np.ndarray, np.ndarray]


def transition(
    results: Results, along: str = "step", metric: str = "cosine", threshold: float = THRESHOLD
) -> pd.DataFrame:
    """Along `step`, a row for each condition. Along a config key, one for each group that differs in it alone.

    The estimate is interpolated. `below` and `above` are the measured points that enclose it in every seed.
    """
    results.require_one_text()
    measures.require_metric(results, metric)
    if along == "step":
        rows = []
        for condition in results.conditions:
            series = [run.series(metric) for run in condition.finished.values()]
            curves = [(steps[steps > 0], values[steps > 0]) for steps, values in series if steps.any()]
            if curves:
                estimate, bounds = _rise(curves, threshold, logarithmic=True)
                rows.append((bounds, condition, measures.with_failures(estimate, condition)))
        return measures.frame(results, rows, ["below", "above"])
    return _along_key(results, along, metric, threshold)


def _along_key(results: Results, key: str, metric: str, threshold: float) -> pd.DataFrame:
    every = [conditions.defaults(results.catalog), *(each.settings for each in results.conditions)]
    numeric = {name for settings in every for name, value in settings.items() if isinstance(value, numbers.Real)}
    if key not in numeric:
        raise UserError(f"'{key}' is neither 'step' nor a numeric config key. {suggest(key, numeric | {'step'})}")
    rows = []
    for family in relations.families(results.conditions, key):
        members = [each for each in family if each.final(metric)]
        if len(members) > 1:
            estimate, bounds = _across(members, key, metric, threshold)
            rows.append((bounds, members[-1], measures.with_failures(estimate, *family)))
    table = measures.frame(results, rows, ["below", "above"])
    table["label"] = table.pop("condition").map(labels.labels(results.conditions, omit=[key]))
    return table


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
