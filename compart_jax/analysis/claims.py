"""Judges an experiment's claims by their 95% intervals."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from compart_jax.analysis import estimates, labels, relations, transitions
from compart_jax.analysis.intervals import Estimate, undefined
from compart_jax.analysis.results import Design, Results
from compart_jax.analysis.runs import Condition
from compart_jax.errors import suggest
from compart_jax.sweeps.presentation import Claim

SHOWS, DOES_NOT_SHOW, UNDECIDED = "shows", "does not show", "undecided"
_COLUMNS = ["claim", "verdict", "condition", "label", "minus", "measure", "above", "below", *Estimate._fields]


def verdicts(results: Results) -> pd.DataFrame:
    """A row for each claim and each condition that it speaks of. `minus` labels the condition that is subtracted."""
    results.require_one_text()
    rows = [
        row for design in results.designs.values() for claim in design.claims for row in _rows(results, design, claim)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"above": float, "below": float})


def judge(estimate: Estimate, above: float | None, below: float | None) -> str:
    """One seed decides nothing, even with an interval over facts, which leaves out the chance of training."""
    least, most = -math.inf if above is None else above, math.inf if below is None else below
    if estimate.seeds < 2:
        return UNDECIDED
    if least < estimate.low and estimate.high < most:
        return SHOWS
    return DOES_NOT_SHOW if estimate.high <= least or most <= estimate.low else UNDECIDED


def _rows(results: Results, design: Design, claim: Claim) -> Iterator[dict[str, Any]]:
    stated = {"claim": claim.text, "measure": claim.measure, "above": claim.above, "below": claim.below, "minus": ""}
    own = [each for each in results.conditions if each.name in design.grids]
    matching = [each for each in own if design.matches(claim.where, each)]
    if not matching:
        absent = {"verdict": UNDECIDED, "condition": "", "label": labels.of_where(claim.where)}
        yield stated | absent | undefined(estimates.NOT_SWEPT)._asdict()
    for condition in matching:
        others = [] if claim.minus is None else _nearest(condition, [c for c in own if design.matches(claim.minus, c)])
        measure, note = claim.measure, ""
        if measure == transitions.CENTERED:
            measure, note = transitions.merging_measure([condition, *others])
        if claim.measure not in (known := {*estimates.names(results), transitions.CENTERED}):
            found = undefined(f"no run logs '{measure}'. {suggest(measure, known)}")
        elif claim.minus is None:
            found = estimates.of(results, condition, measure)
        elif len(others) == 1:
            found = estimates.difference(results, condition, others[0], measure)
        else:
            how_many = "several conditions match" if others else "no other condition matches"
            found = undefined(f"{how_many} {labels.of_where(claim.minus)}")
        named = {"condition": condition.name, "label": results.labels[condition.name], "measure": measure}
        named |= {"minus": results.labels[others[0].name]} if len(others) == 1 else {}
        yield stated | named | {"verdict": judge(found, claim.above, claim.below)} | found.noting(note)._asdict()


def _nearest(condition: Condition, among: list[Condition]) -> list[Condition]:
    distances = {other: relations.distance(condition, other) for other in among if other is not condition}
    return [other for other, distance in distances.items() if distance == min(distances.values())]
