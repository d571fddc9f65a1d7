"""What runs know of their facts: accuracy by dose, extraction from biographies, and consistency between languages."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from compart_jax.analysis import estimates
from compart_jax.analysis.estimates import Comparison, Derived
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition, Run
from compart_jax.errors import UserError, suggest
from compart_jax.facts import biographies, summary
from compart_jax.facts.study import RECALL, language_name

Scores = Callable[[Condition, Run], Mapping[tuple, Any]]  # A run's shares, by what sets each apart.


def accuracy(results: Results, score: str = "accuracy") -> pd.DataFrame:
    """A row for each condition, `language` asked in and group of `doses`."""
    if score not in summary.SCORES:
        raise UserError(f"There is no score '{score}'. {suggest(score, summary.SCORES)}")
    columns = "language", "doses"
    return estimates.frame(results, _rows(results, lambda _, run: _by_dose(run, score), columns), columns)


def extraction(results: Results) -> pd.DataFrame:
    """The share of right answers in a biography study, for people who were `seen` in some formats and `asked` in one.

    It is exact match, unless a run has `biographies.answer_within`.
    """
    return estimates.frame(results, _rows(results, _extraction, ("seen", "asked")), ("seen", "asked"))


def rankc(results: Results) -> pd.DataFrame:
    """How alike the options of a question are ranked in each `pair` of languages, for each `group` of facts."""
    return estimates.frame(results, rankc_rows(results), ("pair", "group"))


def rankc_rows(results: Results) -> list[estimates.Row]:
    return _rows(results, _rankc, ("pair", "group"))


def mean_accuracy(groups: Sequence[Mapping[str, Any]]) -> float:
    """Over the facts of some of a summary's dose groups."""
    return sum(x["accuracy"] * x["facts"] for x in groups) / sum(x["facts"] for x in groups)


def _by_dose(run: Run, score: str, kind: str = RECALL) -> dict[tuple, float]:
    groups = (run.summary.get("questions", {}) | {RECALL: run.summary.get("facts", ())}).get(kind, ())
    return {(x["language"], tuple(x["doses"])): x[score] for x in groups if score in x}


def _extraction(condition: Condition, run: Run, kind: str = RECALL) -> dict[tuple, float]:
    if condition["facts.source"] != "biographies":
        return {}
    scores = _by_dose(run, "contains_answer" if condition["biographies.answer_within"] else "exact_match", kind)
    seen = {formats: name for name, formats in biographies.POPULATIONS.items()}
    return {
        (seen[int(first > 0), int(second > 0)], biographies.FORMATS[language != language_name(0)]): score
        for (language, (first, second)), score in scores.items()
    }


def _opening_gain(condition: Condition, run: Run) -> dict[tuple, float]:
    unopened = _extraction(condition, run)
    return {key: score - unopened[key] for key, score in _extraction(condition, run, biographies.OPENED).items()}


def _rankc(condition: Condition, run: Run) -> dict[tuple, float]:
    pairs = run.summary.get("rankc", {})
    return {(pair, group): x for pair, groups in pairs.items() for group, x in groups.items() if x is not None}


def _rows(results: Results, scores: Scores, columns: Sequence[str]) -> list[estimates.Row]:
    return [
        (dict(zip(columns, key, strict=True)), each, _share("", scores, key).of(results, each))
        for each in results.conditions
        for key in dict.fromkeys(key for run in each.finished.values() for key in scores(each, run))
    ]


def _share(label: str, scores: Scores, key: tuple, least: int = 0, **fields: Any) -> Derived:
    def by_seed(compared: Comparison) -> dict[int, float | None]:
        return {seed: scores(compared.condition, run).get(key) for seed, run in compared.runs().items()}

    return Derived(label, by_seed, least=least, most=1, any_data=True, **fields)


MEASURES = {
    "extraction": _share(
        "Extraction from biographies",
        _extraction,
        ("biography only", "biography"),
        form="{:z.0%}",
        table="results",
        order=60,
    ),
    "opening_gain": _share(
        "Extraction gained at the start of a document",
        _opening_gain,
        ("biography only", "biography"),
        least=-1,
        form="{:+z.0%}",
        table="results",
        order=61,
    ),
    "rankc": _share("RankC", _rankc, ("A-B", "all"), form="{:z.2f}", table="", order=120),
}
