"""How many times its baseline's steps, or FLOPs, a condition takes to reach a loss."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from compart_jax import intervals
from compart_jax.analysis import caveats, crossings, estimates
from compart_jax.analysis.estimates import Comparison, Derived, Status, Undefined
from compart_jax.analysis.measures.cost import named_baseline
from compart_jax.analysis.measures.loss import from_scratch
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition

Curves = dict[int, list[crossings.Curve]]  # By seed, the run's and then the baseline's.


def slowdown(
    results: Results, loss: float | Sequence[float] | None = None, baseline: str | None = None
) -> pd.DataFrame:
    """The steps to reach `loss` over the baseline's. `flops_ratio` is the same ratio in FLOPs.

    Without a `loss`, each row takes the lowest that its own runs and their baseline's all reach.
    """
    chosen, measure = named_baseline(results, baseline), MEASURES["slowdown"]
    levels = [None] if loss is None else np.atleast_1d(loss).astype(float).tolist()
    rows: list[estimates.Row] = [
        ({}, each, slowdown_at(x, chosen).of(results, each)) for each in results.conditions for x in levels
    ]
    return estimates.frame(results, [row for row in rows if row[2].status != Status.BASELINE], measure.columns)


def slowdown_at(loss: float | None, baseline: Condition | None = None) -> Derived:
    return dataclasses.replace(MEASURES["slowdown"], by_seed=functools.partial(_slowdown, chosen=baseline, loss=loss))


def curves(compared: Comparison, base: Condition, metrics: Sequence[str] = ("loss", "loss")) -> Curves:
    """`metrics` names the loss in each of the two."""
    if metrics[0] == "loss" and not compared.condition.trains_what_it_measures:
        raise Undefined(caveats.UNTRAINED)
    if not from_scratch(compared.condition, base):
        raise Undefined("it starts from trained weights")
    compared.notes.append(caveats.of_measure(compared.condition, "loss"))
    if compared.condition["optimizer.schedule"] != "constant":
        compared.notes.append("under a falling learning rate, it depends on the run's length")
    return {
        seed: [run.series(metric) for run, metric in zip(runs, metrics, strict=True)]
        for seed, runs in compared.beside(base).items()
    }


def lowest_common_loss(paired: Curves) -> float:
    """Rounded up to 0.01, so that it can be quoted."""
    highest = float(max(losses.min() for pair in paired.values() for _, losses in pair))
    return max(math.ceil(highest * 100) / 100, highest)


def ratios(paired: Curves, sides: Sequence[Any], loss: float, unit: str) -> dict[int, float | str]:
    """Each of the two `sides` says what it has `spent` by a step."""

    def ratio(pair: Sequence[crossings.Curve]) -> float | str:
        spent = []
        for side, (steps, losses), who in zip(sides, pair, ("it", "the baseline"), strict=True):
            if not losses.min() <= loss:
                return f"{who} does not reach this loss"
            if math.isnan(step := crossings.first_step_at(steps, losses, loss)):
                return f"{who} is past this loss by its first evaluation"
            spent.append(side.spent(step, unit))
        return spent[0] / spent[1]

    return {seed: ratio(pair) for seed, pair in paired.items()}


def _slowdown(
    compared: Comparison, chosen: Condition | None = None, loss: float | None = None
) -> dict[int, float | str]:
    compared.columns |= {"loss": math.nan if loss is None else loss, "flops_ratio": math.nan}
    sides = compared.condition, compared.baseline(chosen)
    paired = curves(compared, sides[1])
    compared.columns["loss"] = loss = lowest_common_loss(paired) if loss is None else loss
    compared.details.append(f"at loss {loss:g}")
    in_flops = [each for each in ratios(paired, sides, loss, "flops").values() if not isinstance(each, str)]
    if len(in_flops) == len(paired):
        compared.columns["flops_ratio"] = intervals.geometric_mean(in_flops)[0]
    return ratios(paired, sides, loss, "steps")


MEASURES = {
    "slowdown": Derived(
        "Slowdown",
        _slowdown,
        "{:.2f}×",
        least=0,
        interval=intervals.geometric_mean,
        any_data=True,
        columns=("baseline", "loss", "flops_ratio"),
        beside={"At loss": "{loss:g}", "Slowdown in FLOPs": "{flops_ratio:.2f}×"},
        table="results",
        order=30,
    )
}
