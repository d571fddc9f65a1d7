"""Accuracy by dose, CLeq, paired differences in CLeq, and RankC.

Each seed has facts of its own, so an interval over seeds covers the choice of facts too. One seed alone gets the
bootstrap interval over its facts.
"""

import collections
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from compart_jax.analysis import caveats, intervals, measures, relations
from compart_jax.analysis.intervals import Estimate, undefined
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition, Run
from compart_jax.errors import UserError, suggest
from compart_jax.facts import biographies, estimators, summary
from compart_jax.facts.study import language_name
from compart_jax.io import records

MAIN = ("cleq", "cleq_curve", "rankc", "extraction")  # Those that have one value for a condition.
MAIN_DIRECTION, MAIN_PAIR = "B->A", "A-B"
_QUALITY = "word_translation.quality"
_OVER_FACTS = "one seed, so the interval is over facts"


def accuracy(results: Results, score: str = "accuracy") -> pd.DataFrame:
    """A row for each condition, `language` asked in and group of `doses`."""
    _require("score", score, summary.SCORES)
    return _by_group(results, lambda condition: score)


def _extraction_score(condition: Condition) -> str:
    return "contains_answer" if condition["biographies.answer_within"] else "exact_match"


def _by_group(results: Results, score_of: Callable[[Condition], str]) -> pd.DataFrame:
    rows = []
    for condition in results.conditions:
        score, values = score_of(condition), collections.defaultdict(list)
        for group in (group for run in condition.finished.values() for group in run.summary.get("facts", ())):
            if score in group:
                values[group["language"], tuple(group["doses"])].append(group[score])
        for (language, doses), found in values.items():
            estimate = measures.with_failures(intervals.mean(found), condition)
            rows.append(({"language": language, "doses": doses}, condition, estimate))
    return measures.frame(results, rows, ["language", "doses"])


def extraction(results: Results) -> pd.DataFrame:
    """The share of right answers in a biography study, for people who were `seen` in some formats and `asked` in one.

    It is exact match, unless a run has `biographies.answer_within`.
    """
    table = _by_group(results, _extraction_score)
    table = table[table.condition.isin([c.name for c in results.conditions if c["facts.source"] == "biographies"])]
    populations = {formats: name for name, formats in biographies.POPULATIONS.items()}
    seen = [populations[int(first > 0), int(second > 0)] for first, second in table.doses]
    asked = [biographies.FORMATS[language != language_name(0)] for language in table.language]
    return table.drop(columns=["language", "doses"]).assign(seen=seen, asked=asked).reset_index(drop=True)


def cleq(results: Results, method: str = estimators.LINEAR) -> pd.DataFrame:
    """In per cent, for each condition and `direction`. `method` is `linear`, as published, or `curve`."""
    _require("method", method, estimators.METHODS)
    rows = [
        ({"direction": direction}, condition, cleq_of(condition, direction, method))
        for condition in results.conditions
        for direction in _directions(condition)
    ]
    return measures.frame(results, rows, ["direction"])


def cleq_difference(results: Results, method: str = estimators.LINEAR, control: str | None = None) -> pd.DataFrame:
    """Each condition's CLeq minus its control's, paired by seed or by fact. `control` names one for all."""
    _require("method", method, estimators.METHODS)
    rows = []
    for condition in results.conditions:
        other = results.find(control) if control else _control_of(results, condition)
        if other is None or other is condition:
            continue
        for direction in (each for each in _directions(condition) if each in _directions(other)):
            extra = {"direction": direction, "control": results.labels[other.name]}
            estimate = _difference(condition, other, direction, method)
            rows.append((extra, condition, measures.with_failures(estimate, condition, other)))
    return measures.frame(results, rows, ["direction", "control"])


def rankc(results: Results) -> pd.DataFrame:
    """How alike the options of a question are ranked in each `pair` of languages, for each `group` of facts."""
    rows = []
    for condition in results.conditions:
        values = collections.defaultdict(list)
        for run in condition.finished.values():
            for pair, groups in run.summary.get("rankc", {}).items():
                for group in (group for group in groups if groups[group] is not None):
                    values[pair, group].append(groups[group])
        for (pair, group), found in values.items():
            estimate = measures.with_failures(intervals.mean(found), condition)
            rows.append(({"pair": pair, "group": group}, condition, estimate))
    return measures.frame(results, rows, ["pair", "group"])


def by_seed(condition: Condition, measure: str) -> dict[int, float]:
    """One of `MAIN`, in each finished run that has it."""

    def of(run: Run) -> float | None:
        if measure == "rankc":
            return run.summary.get("rankc", {}).get(MAIN_PAIR, {}).get("all")
        if measure == "extraction":
            groups = run.summary.get("facts", ()) if condition["facts.source"] == "biographies" else ()
            own = (each for each in groups if each["language"] == "A" and each["doses"][0] and not each["doses"][1])
            return next((each.get(_extraction_score(condition)) for each in own), None)
        rate = _rate(run, MAIN_DIRECTION, estimators.CURVE if measure == "cleq_curve" else estimators.LINEAR)
        return None if rate.note else rate.estimate

    return {seed: value for seed, run in condition.finished.items() if (value := of(run)) is not None}


def cleq_of(condition: Condition, direction: str, method: str) -> Estimate:
    rates = [_rate(run, direction, method) for run in condition.finished.values()]
    rate = _over_seeds(rates) if rates else undefined("no run has finished")
    return measures.with_failures(rate.noting(caveats.of_cleq(condition)) if rate.seeds else rate, condition)


def _control_of(results: Results, condition: Condition) -> Condition | None:
    """A dictionary's control is its shuffled form, where that has run."""
    for worst, *better in relations.families(results.conditions, _QUALITY):
        if condition in better and worst[_QUALITY] == 0:
            return worst
    base = results.baseline(condition)
    return relations.control_of(condition, results.conditions) or (base if base and base["compartments"] > 1 else None)


def _difference(condition: Condition, other: Condition, direction: str, method: str) -> Estimate:
    pairs = [(run, other.finished[seed]) for seed, run in condition.finished.items() if seed in other.finished]
    if not pairs:
        return undefined(measures.NO_PAIR)
    if len(pairs) > 1:
        rates = [[_rate(run, direction, method) for run in pair] for pair in pairs]
        return _over_seeds([estimators.Rate(a.estimate - b.estimate, note=a.note or b.note) for a, b in rates])
    source, target = direction.split("->")
    (doses, first), (other_doses, second) = (
        summary.by_fact(records.read_answers(run.folder), target, "accuracy") for run in pairs[0]
    )
    same_facts = all(condition[key] == other[key] for key in ("facts.source", "facts.seed"))
    if not (same_facts and np.array_equal(doses, other_doses)):
        return undefined("the two have different facts")
    index = {language_name(language): language for language in range(doses.shape[1])}
    return _over_seeds([estimators.difference(doses, first, second, index[target])[index[source]][method]])


def _over_seeds(rates: Sequence[estimators.Rate]) -> Estimate:
    if notes := [rate.note for rate in rates if rate.note]:
        return undefined(notes[0] + (f" in {len(notes)} of {len(rates)} seeds" if len(rates) > 1 else ""))
    if len(rates) == 1:
        return Estimate(*rates[0][:3], 1, _OVER_FACTS)
    return intervals.mean([rate.estimate for rate in rates])


def _rate(run: Run, direction: str, method: str) -> estimators.Rate:
    entry = run.summary.get("cleq", {}).get(direction, {"note": "not measured"})
    return estimators.Rate.from_json(entry.get(method, entry))


def _directions(condition: Condition) -> list[str]:
    return list(dict.fromkeys(key for run in condition.finished.values() for key in run.summary.get("cleq", ())))


def _require(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UserError(f"There is no {what} '{value}'. {suggest(value, choices)}")
