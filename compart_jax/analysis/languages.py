"""Results for each language of a run on several, against that language trained alone.

A language gets only its share of a run's sequences, so part of its cost is simply less data. Comparing at equal tokens
of the language leaves that part out, and comparing at equal FLOPs keeps it in.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from compart_jax.analysis import caveats, crossings, intervals, labels, measures, relations
from compart_jax.analysis.intervals import Estimate, undefined
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition
from compart_jax.facts.study import language_name
from compart_jax.sweeps import conditions

UNITS = ("tokens", "flops")
NOT_ALONE = "no run trains this language alone in the same way"
_LOSS, _BITS = "val_loss_by_compartment", "bits_per_byte_by_compartment"


@dataclasses.dataclass(frozen=True)
class LanguageInRun:
    """One source of a condition."""

    condition: Condition
    source: str
    name: str
    alone: "LanguageInRun | None" = None  # The same source where it is trained alone.

    @property
    def is_alone(self) -> bool:
        return self.condition.share(self.source) == 1

    def metric(self, by_compartment: str = _LOSS) -> str:
        return f"{by_compartment}[{self.condition.sources.index(self.source)}]"

    def spent(self, steps: Any, unit: str) -> Any:
        """The tokens of this language alone, or the FLOPs of the whole run."""
        return self.condition.spent(steps, unit) * (self.condition.share(self.source) if unit == "tokens" else 1)

    def total(self, unit: str) -> float:
        return self.spent(self.condition["train.steps"], unit)

    def value_at(self, seed: int, by_compartment: str, budget: float, unit: str) -> float:
        steps, values = self.condition.finished[seed].series(self.metric(by_compartment))
        return (
            crossings.value_at(steps, values, np.interp(budget, self.spent(steps, unit), steps, left=0))
            if steps.size
            else math.nan
        )


def by_language(results: Results) -> pd.DataFrame:
    """A row for each condition on several sources, each `language` that it trains, and each `measure`.

    The measures are `loss`, `bits_per_byte`, `cost_equal_UNIT` (in nats a token), `bits_cost_equal_UNIT` and
    `slowdown_UNIT`, where UNIT is `tokens` or `flops`. `at` is the budget of a cost, or the loss of a slowdown.
    """
    found, rows = in_runs(results), []
    for each in found:
        measured = {
            name: (measures.final_of(each.condition, each.metric(key)), math.nan)
            for name, key in (("loss", _LOSS), ("bits_per_byte", _BITS))
        }
        if not each.is_alone:
            measured |= _against_alone(each, [other for other in found if other.alone == each.alone])
        alone = "" if each.is_alone or not each.alone else label_of(results, each.alone)
        for name, (estimate, at) in measured.items():
            rows.append(({"language": each.name, "measure": name, "alone": alone, "at": at}, each.condition, estimate))
    return measures.frame(results, rows, ["language", "measure", "alone", "at"])


def in_runs(results: Results) -> list[LanguageInRun]:
    """Language by language. Noise is no language, and neither is a source that several compartments read."""
    found = []
    for condition in (each for each in results.conditions if each["data.sources"]):
        for index, source in enumerate(condition.sources):
            if source not in conditions.NOISES and condition.sources.count(source) == 1 and condition.share(source):
                name = _name(results, condition, index)
                alone = relations.alone_of(source, condition, results.conditions)
                alone = alone or relations.alone_of(source, condition, results.in_folder)
                found.append(
                    (
                        index,
                        LanguageInRun(condition, source, name, LanguageInRun(alone, source, name) if alone else None),
                    )
                )
    return [each for _, each in sorted(found, key=lambda pair: pair[0])]


def label_of(results: Results, language: LanguageInRun) -> str:
    return results.labels.get(language.condition.name) or f"{language.name} alone"


def _name(results: Results, condition: Condition, index: int) -> str:
    given = next((each.languages for each in results.designs.values() if condition.name in each.grids), ())
    if index < len(given):
        return given[index]
    # A run that has not started has no names yet.
    named = (
        each.source_names for each in results.conditions if each.sources == condition.sources and each.source_names
    )
    return f"{language_name(index)} ({labels.source_name(next(named, condition.sources)[index])})"


def _against_alone(language: LanguageInRun, group: Sequence[LanguageInRun]) -> dict[str, tuple[Estimate, float]]:
    """`group` holds all that are compared with the same run, so that their slowdowns are at one loss."""
    alone, condition = language.alone, language.condition
    if alone is None:
        names = (f"{name}_{unit}" for name in ("cost_equal", "bits_cost_equal", "slowdown") for unit in UNITS)
        return dict.fromkeys(names, (undefined(NOT_ALONE), math.nan))
    found = {
        f"{name}_equal_{unit}": _cost(language, alone, key, unit)
        for name, key in (("cost", _LOSS), ("bits_cost", _BITS))
        for unit in UNITS
    }
    loss = measures.lowest_common_loss(
        [(each.condition, each.metric()) for each in (alone, *group) if each is alone or not each.is_alone]
    )
    for unit in UNITS:
        ratio = measures.slowdown_of(condition, alone.condition, loss, unit, (language.metric(), alone.metric()))
        share = condition.share(language.source) if unit == "tokens" else 1
        ratio = ratio._replace(estimate=share * ratio.estimate, low=share * ratio.low, high=share * ratio.high)
        found[f"slowdown_{unit}"] = ratio, loss
    if alone.condition["facts.source"]:
        return {name: (estimate.noting(caveats.FACTS_BESIDE), at) for name, (estimate, at) in found.items()}
    return found


def _cost(language: LanguageInRun, alone: LanguageInRun, key: str, unit: str) -> tuple[Estimate, float]:
    """At the largest budget that both reach, so that the other is read mid-run and nothing is extrapolated."""
    sides = language.condition, alone.condition
    if not (seeds := sorted(sides[0].finished.keys() & sides[1].finished.keys())):
        return measures.with_failures(undefined(measures.NO_PAIR), *sides), math.nan
    if not sides[0].final(language.metric(key)):
        return undefined("not measured"), math.nan
    if any(each.after or each["init.weights"] for each in sides):
        return undefined("it starts from trained weights"), math.nan
    budget = min(language.total(unit), alone.total(unit))
    costs = [language.value_at(seed, key, budget, unit) - alone.value_at(seed, key, budget, unit) for seed in seeds]
    if np.isnan(costs).any():
        return undefined("that budget comes before the first evaluation"), budget
    cost = intervals.mean(costs)
    if sides[0]["optimizer.schedule"] != "constant" and not math.isclose(language.total(unit), alone.total(unit)):
        cost = cost.noting(caveats.MID_SCHEDULE)
    return measures.with_failures(cost, *sides), budget
