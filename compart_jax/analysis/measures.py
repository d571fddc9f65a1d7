"""Final values, capacity cost, the share of it recovered, and slowdown. Only finished runs count.

Two conditions with one seed start from the same weights and read the same text, so comparisons pair them by seed.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from compart_jax.analysis import caveats, crossings, intervals, relations
from compart_jax.analysis.intervals import Estimate, undefined
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.errors import UserError, suggest
from compart_jax.sweeps import ledger

NO_BASELINE = "no baseline was trained in the same way"
NO_PAIR = "no seed has finished on both sides"
VALIDATION_KEYS = ("model.context", "eval.rows")  # They decide which text the loss is measured on.
_FAR_BEHIND = 1.0  # In nats.


def final(results: Results, metric: str = "loss") -> pd.DataFrame:
    """Each condition's last `loss`, `cosine`, or other number that its evaluations hold."""
    results.require_one_text()
    require_metric(results, metric)
    return frame(results, [({}, each, final_of(each, metric)) for each in results.conditions])


def capacity_cost(results: Results, baseline: str | None = None) -> pd.DataFrame:
    """Final loss minus the baseline's, in nats. `flops_ratio` is the FLOPs spent over the baseline's."""
    rows = []
    for condition, base in _pairs(results, baseline):
        spent = [each.spent(each["train.steps"], "flops") if each else math.nan for each in (condition, base)]
        extra = {"baseline": _label(results, base), "flops_ratio": spent[0] / spent[1] if spent[1] else math.nan}
        rows.append((extra, condition, cost_of(condition, base)))
    return frame(results, rows, ["baseline", "flops_ratio"])


def recovered(results: Results) -> pd.DataFrame:
    """The share of its control's capacity cost that an intervention removes: 1 is all, and below 0 it adds to it."""
    rows = []
    for condition, base in _pairs(results, None):
        if control := relations.control_of(condition, results.conditions):
            own, plain = costs_by_seed(condition, base), costs_by_seed(control, results.baseline(control))
            seeds = sorted(own.keys() & plain.keys())
            if seeds:
                share = intervals.ratio_of_means([plain[s] - own[s] for s in seeds], [plain[s] for s in seeds])
            elif not condition.trains_what_it_measures:
                share = undefined(caveats.UNTRAINED)
            else:
                share = undefined(NO_PAIR if base else NO_BASELINE)
            rows.append(({"control": _label(results, control)}, condition, with_failures(share, condition, control)))
    return frame(results, rows, ["control"])


def slowdown(
    results: Results, loss: float | Sequence[float] | None = None, baseline: str | None = None
) -> pd.DataFrame:
    """The steps to reach `loss` over the baseline's. `flops_ratio` is the same ratio in FLOPs.

    Without a `loss`, it takes the lowest that a baseline and all finished runs compared with it reach, but for any
    that stay a nat above the median one.
    """
    pairs, rows = _pairs(results, baseline), []
    for condition, base in pairs:
        if loss is None:
            group = [base, *(each for each, other in pairs if other is base)] if base else []
            targets = [lowest_common_loss([(each, "loss") for each in group if each.trains_what_it_measures])]
        else:
            targets = np.atleast_1d(loss).astype(float).tolist()
        for target in targets:
            ratio, in_flops = (slowdown_of(condition, base, target, unit) for unit in ("steps", "flops"))
            extra = {"baseline": _label(results, base), "loss": target, "flops_ratio": in_flops.estimate}
            rows.append((extra, condition, ratio))
    return frame(results, rows, ["baseline", "loss", "flops_ratio"])


def final_of(condition: Condition, metric: str) -> Estimate:
    if values := list(condition.final(metric).values()):
        return with_failures(intervals.mean(values).noting(caveats.of_measure(condition, metric)), condition)
    return with_failures(undefined("not measured" if condition.finished else "no run has finished"), condition)


def cost_of(condition: Condition, base: Condition | None) -> Estimate:
    if base is None:
        return undefined(NO_BASELINE)
    if not condition.trains_what_it_measures:
        return undefined(caveats.UNTRAINED)
    costs = list(costs_by_seed(condition, base).values())
    cost = intervals.mean(costs).noting(caveats.of_measure(condition, "loss")) if costs else undefined(NO_PAIR)
    return with_failures(cost, condition, base)


def slowdown_of(
    condition: Condition,
    base: Condition | None,
    loss: float,
    unit: str = "steps",
    metrics: tuple[str, str] = ("loss", "loss"),
) -> Estimate:
    """`metrics` names the loss in each of the two."""
    if base is None:
        return undefined(NO_BASELINE)
    if metrics[0] == "loss" and not condition.trains_what_it_measures:
        return undefined(caveats.UNTRAINED)
    if condition.after or base.after or condition["init.weights"] or base["init.weights"]:
        return undefined("it starts from trained weights")
    seeds = sorted(condition.finished.keys() & base.finished.keys())
    if not seeds:
        return undefined(NO_PAIR)
    steps = []
    for side, metric, who in zip((condition, base), metrics, ("it", "the baseline"), strict=True):
        curves = [side.finished[seed].series(metric) for seed in seeds]
        steps.append(np.array([crossings.first_step_at(*curve, loss) for curve in curves]))
        # Leaving out the seeds that fall short would flatter the condition.
        if short := sum(not losses.min() <= loss for _, losses in curves):
            return undefined(f"{who} does not reach this loss in {short} of {len(seeds)} seeds")
        if np.isnan(steps[-1]).any():
            return undefined(f"{who} is past this loss by its first evaluation")
    ratio = intervals.geometric_mean((condition.spent(steps[0], unit) / base.spent(steps[1], unit)).tolist())
    ratio = ratio.noting(caveats.of_measure(condition, "loss")).noting(caveats.of_slowdown(condition))
    return with_failures(ratio, condition, base)


def with_failures(estimate: Estimate, *sides: Condition) -> Estimate:
    """The seeds that survive may be the lucky ones, so the note counts those that did not."""
    failed = sum(run.state == ledger.FAILED for side in sides for run in side.runs.values())
    return estimate.noting(f"{failed} failed {'run' if failed == 1 else 'runs'} left out" if failed else "")


def require_metric(results: Results, metric: str) -> None:
    if metric not in results.logged:
        raise UserError(f"The runs log no number '{metric}'. {suggest(metric, results.logged)}")


def frame(
    results: Results, rows: Iterable[tuple[dict[str, Any], Condition, Estimate]], extra: Sequence[str] = ()
) -> pd.DataFrame:
    return pd.DataFrame(
        [
            {"condition": condition.name, "label": _label(results, condition), **estimate._asdict(), **more}
            for more, condition, estimate in rows
        ],
        columns=["condition", "label", *Estimate._fields[:-1], *extra, "note"],
    )


def _pairs(results: Results, baseline: str | None) -> list[tuple[Condition, Condition | None]]:
    results.require_one_text()
    chosen = None if baseline is None else results.find(baseline)
    for condition in results.conditions if chosen else ():
        for key in VALIDATION_KEYS:
            if chosen and condition[key] != chosen[key]:
                raise UserError(f"{condition.name} and {chosen.name} differ in {key}, so they validate on other text.")
    pairs = [(condition, chosen or results.baseline(condition)) for condition in results.conditions]
    return [(condition, base) for condition, base in pairs if condition is not base]


def costs_by_seed(condition: Condition, base: Condition | None) -> dict[int, float]:
    theirs = base.final("loss") if base and condition.trains_what_it_measures else {}
    return {seed: loss - theirs[seed] for seed, loss in condition.final("loss").items() if seed in theirs}


def lowest_common_loss(group: Sequence[tuple[Condition, str]]) -> float:
    """Of conditions, each with the name of its loss. Rounded up to 0.01, so that it can be quoted."""
    lowest = [run.series(metric)[1].min() for each, metric in group for run in each.finished.values()]
    if not lowest:
        return math.nan
    # One run that failed to learn would otherwise have all the others compared in their first steps.
    highest = float(max(each for each in lowest if each <= statistics.median_high(lowest) + _FAR_BEHIND))
    return max(math.ceil(highest * 100) / 100, highest)


def _label(results: Results, condition: Condition | None) -> str | None:
    return results.labels[condition.name] if condition else None
