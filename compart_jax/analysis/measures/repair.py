"""What a run that shows no facts makes of those that the run before it saw in one language only."""

import functools

import numpy as np

from compart_jax.analysis.estimates import Comparison, Derived
from compart_jax.analysis.measures.recall import mean_accuracy
from compart_jax.analysis.runs import Run
from compart_jax.facts.study import language_name


def _accuracy(run: Run, where_shown: bool) -> float:
    """Asked in the language that had them, or in another."""
    groups = [
        group
        for group in run.summary.get("facts", ())
        if np.count_nonzero(group["doses"]) == 1
        and (language_name(int(np.argmax(group["doses"]))) == group["language"]) == where_shown
        and "accuracy" in group
    ]
    return mean_accuracy(groups) if groups else np.nan


def _share_of_the_gap(where_shown: bool, compared: Comparison) -> dict[int, float | str]:
    """0 is the earlier accuracy in another language, and 1 that in their own."""
    lineage, found = compared.condition.lineage, dict[int, float | str]()
    if len(lineage) > 1 and compared.condition["facts.source"] and not compared.condition["facts.shown"]:
        for seed, (run, earlier) in compared.beside(lineage[1]).items():
            own, other = _accuracy(earlier, True), _accuracy(earlier, False)
            found[seed] = (_accuracy(run, where_shown) - other) / (own - other) if own > other else "there was no gap"
    return found


def _measure(label: str, where_shown: bool, order: int) -> Derived:
    by_seed = functools.partial(_share_of_the_gap, where_shown)
    return Derived(label, by_seed, "{:z.0%}", any_data=True, table="results", order=order)


MEASURES = {
    "gap_closed": _measure("Gap closed", False, 57),
    "knowledge_kept": _measure("Kept in its own language", True, 58),
}
