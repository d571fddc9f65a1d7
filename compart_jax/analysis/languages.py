"""Results for each language of a run on several, against that language trained alone.

A language gets only its share of a run's sequences, so part of its cost is simply less data. Comparing at equal tokens
of the language leaves that part out, and comparing at equal FLOPs keeps it in.
"""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
import pandas as pd

from compart_jax import intervals
from compart_jax.analysis import crossings, estimates, labels, relations
from compart_jax.analysis.estimates import Comparison, Derived, Status, Undefined
from compart_jax.analysis.measures import loss, slowdown
from compart_jax.analysis.results import Results, kept
from compart_jax.analysis.runs import Condition
from compart_jax.facts.study import language_name
from compart_jax.sweeps import conditions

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
        if not steps.size:
            return math.nan
        return crossings.value_at(steps, values, np.interp(budget, self.spent(steps, unit), steps, left=0))


def by_language(results: Results) -> pd.DataFrame:
    """A row for each condition on several sources, each `language` that it trains, and each `measure`.

    The measures are `loss`, `bits_per_byte`, `cost_equal_UNIT` (in nats a token), `bits_cost_equal_UNIT` and
    `slowdown_UNIT`, where UNIT is `tokens` or `flops`. `at` is the budget of a cost, or the loss of a slowdown.
    """
    return estimates.frame(results, rows(results), ["language", "measure", "alone", "at"])


@kept
def rows(results: Results) -> list[estimates.Row]:
    found: list[estimates.Row] = []
    for each in in_runs(results):
        alone = "" if each.is_alone or not each.alone else label_of(results, each.alone)
        for name, measure in MEASURES.items():
            if not each.is_alone or name in ("loss", "bits_per_byte"):
                own = dataclasses.replace(measure, by_seed=functools.partial(measure.by_seed, language=each))
                keys = {"language": each.name, "measure": name, "alone": alone}
                found.append((keys, each.condition, own.of(results, each.condition)))
    return found


@kept
def in_runs(results: Results) -> list[LanguageInRun]:
    """Language by language. Noise is no language, and neither is a source that several compartments read."""
    found = []
    for condition in (each for each in results.conditions if each["data.sources"]):
        for index, source in enumerate(condition.sources):
            if source not in conditions.NOISES and condition.sources.count(source) == 1 and condition.share(source):
                name = _name(results, condition, index)
                alone = relations.alone_of(source, condition, results.conditions)
                alone = alone or relations.alone_of(source, condition, results.in_folder)
                reference = LanguageInRun(alone, source, name) if alone else None
                found.append((index, LanguageInRun(condition, source, name, reference)))
    return [each for _, each in sorted(found, key=lambda pair: pair[0])]


def label_of(results: Results, language: LanguageInRun) -> str:
    return results.labels.get(language.condition.name) or f"{language.name} alone"


def _name(results: Results, condition: Condition, index: int) -> str:
    given = next((each.experiment.languages for each in results.designs.values() if condition.name in each.grids), ())
    if index < len(given):
        return given[index]
    # A run that has not started has no names yet.
    named = (
        each.source_names for each in results.conditions if each.sources == condition.sources and each.source_names
    )
    return f"{language_name(index)} ({labels.source_name(next(named, condition.sources)[index])})"


def _last(key: str, compared: Comparison, language: LanguageInRun) -> dict[int, float]:
    return loss.last(language.metric(key), "", compared)


def _alone(compared: Comparison, language: LanguageInRun, unit: str) -> LanguageInRun:
    if unit == "tokens" and language.condition.described("weights_vary") == 1:
        raise Undefined("its weights change during training, so its tokens of each language are not known")
    if language.alone is None:
        raise Undefined("no run trains this language alone in the same way", Status.NO_BASELINE)
    condition = language.alone.condition
    groups = [group for run in condition.finished.values() for group in run.summary.get("facts", ())]
    left_out = [index for index, weight in enumerate(condition["data.weights"]) if not weight]
    if any(group["doses"][index] for group in groups for index in left_out):
        compared.notes.append("the run on one language saw the facts in the others too")
    return language.alone


def _slowdown(unit: str, compared: Comparison, language: LanguageInRun) -> dict[int, float | str]:
    alone = _alone(compared, language, unit)
    paired = slowdown.curves(compared, alone.condition, (language.metric(), alone.metric()))
    compared.columns["at"] = level = slowdown.lowest_common_loss(paired)
    compared.details.append(f"at loss {level:g}")
    return slowdown.ratios(paired, (language, alone), level, unit)


def _as_long(results: Results, language: LanguageInRun, alone: LanguageInRun, unit: str) -> LanguageInRun:
    """A run that is read before its learning rate has fallen would look worse than it is, so both must have ended."""
    if not (language.total(unit) > 0 and alone.total(unit) > 0):
        return alone
    steps = alone.condition["train.steps"] * language.total(unit) / alone.total(unit)
    lengths = {n for each in results.in_folder if math.isclose(n := each["train.steps"], steps, rel_tol=0.01)}
    for length in sorted(lengths, key=lambda each: abs(each - steps)):
        twin = dataclasses.replace(language.condition, settings=language.condition.settings | {"train.steps": length})
        if found := relations.alone_of(language.source, twin, results.in_folder):
            return dataclasses.replace(alone, condition=found)
    why = f"under a falling learning rate, it needs a run of {steps:.0f} steps on this language alone"
    raise Undefined(why, Status.NOT_RUN)


def _cost(key: str, unit: str, compared: Comparison, language: LanguageInRun) -> dict[int, float]:
    """At the largest budget that both reach, so that nothing is extrapolated."""
    alone = _alone(compared, language, unit)
    if alone.condition["optimizer.schedule"] != "constant":
        alone = _as_long(compared.results, language, alone, unit)
    seeds = compared.beside(alone.condition)
    if not language.condition.final(language.metric(key)):
        return {}
    if not loss.from_scratch(language.condition, alone.condition):
        raise Undefined("it starts from trained weights")
    compared.columns["at"] = budget = min(language.total(unit), alone.total(unit))
    compared.details.append(f"at {budget:.3g} {unit.replace('flops', 'FLOPs')}")
    costs = {
        seed: language.value_at(seed, key, budget, unit) - alone.value_at(seed, key, budget, unit) for seed in seeds
    }
    if np.isnan(list(costs.values())).any():
        raise Undefined("that budget comes before the first evaluation")
    return costs


_UNITS = {"tokens": "tokens", "flops": "FLOPs"}
_Cost = functools.partial(Derived, form="{:+z.3f}")
_Ratio = functools.partial(Derived, form="{:.2f}×", interval=intervals.geometric_mean)
MEASURES = {
    "loss": Derived("Final loss", functools.partial(_last, _LOSS), least=0),
    "bits_per_byte": Derived("Bits a byte", functools.partial(_last, _BITS), least=0),
    **{f"cost_equal_{x}": _Cost(f"Cost at equal {_UNITS[x]}", functools.partial(_cost, _LOSS, x)) for x in _UNITS},
    **{f"bits_cost_equal_{x}": _Cost("", functools.partial(_cost, _BITS, x), table="") for x in _UNITS},
    "slowdown_tokens": _Ratio("Slowdown in its tokens", functools.partial(_slowdown, "tokens")),
    "slowdown_flops": _Ratio("Slowdown in FLOPs", functools.partial(_slowdown, "flops")),
}
