"""The capacity cost, and the share of it that an intervention recovers."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import pandas as pd

from compart_jax import intervals
from compart_jax.analysis import caveats
from compart_jax.analysis.estimates import Comparison, Derived, Status, Undefined
from compart_jax.analysis.measures.loss import VALIDATION_KEYS
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.errors import UserError


def capacity_cost(results: Results, baseline: str | None = None) -> pd.DataFrame:
    """Final loss minus the baseline's, in nats. `flops_ratio` is the FLOPs spent over the baseline's."""
    by_seed = functools.partial(_cost, chosen=named_baseline(results, baseline))
    return dataclasses.replace(MEASURES["cost"], by_seed=by_seed).frame(results, [Status.BASELINE])


def recovered(results: Results) -> pd.DataFrame:
    """The share of its control's capacity cost that an intervention removes: 1 is all, and below 0 it adds to it."""
    results.require_one_text()
    return MEASURES["recovered"].frame(results, [Status.BASELINE, Status.NO_CONTROL])


def named_baseline(results: Results, name: str | None) -> Condition | None:
    results.require_one_text()
    if name is None:
        return None
    chosen = results.find(name)
    for condition in results.conditions:
        for key in (key for key in VALIDATION_KEYS if condition[key] != chosen[key]):
            raise UserError(f"{condition.name} and {chosen.name} differ in {key}, so they validate on other text.")
    return chosen


def _cost(compared: Comparison, chosen: Condition | None = None) -> dict[int, float]:
    condition, base = compared.condition, compared.baseline(chosen)
    own, other = (each.spent(each["train.steps"], "flops") for each in (condition, base))
    compared.columns["flops_ratio"] = own / other if other else math.nan
    compared.details.append(f"against {compared.results.labels[base.name]}")
    compared.notes.append(caveats.of_measure(condition, "loss"))
    if not condition.trains_what_it_measures:
        raise Undefined(caveats.UNTRAINED)
    ours, theirs = condition.final("loss"), base.final("loss")
    return {seed: ours[seed] - theirs[seed] for seed in compared.beside(base)}


def _recovered(compared: Comparison) -> dict[int, tuple[float, float]]:
    control = compared.control()
    own, of_control = _cost(compared), Comparison(compared.results, control)
    compared.conditions.append(control)
    plain = _cost(of_control)
    compared.details[:] = [f"of the cost of {compared.columns['control']}"]
    return {
        seed: (plain[seed] - own[seed], plain[seed]) for seed in compared.beside(*of_control.conditions) if seed in own
    }


def _share_of_a_clear_cost(pairs: Sequence[tuple[float, float]], alpha: float) -> intervals.Interval:
    if math.isnan((found := intervals.ratio_of_means(pairs, alpha))[0]):
        raise Undefined("the control has no clear cost to recover", Status.TOO_NOISY)
    return found


MEASURES = {
    "cost": Derived(
        "Capacity cost",
        _cost,
        "{:+z.3f}",
        columns=("baseline", "flops_ratio"),
        table="results",
        order=10,
        axis="final loss − baseline's (nats)",
        caption="Capacity cost: final loss minus the baseline's, paired by seed.",
    ),
    "recovered": Derived(
        "Cost recovered",
        _recovered,
        "{:z.0%}",
        any_data=True,
        interval=_share_of_a_clear_cost,
        columns=("control",),
        table="results",
        order=20,
    ),
}
