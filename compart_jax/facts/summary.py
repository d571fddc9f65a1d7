"""From the answers to each question to accuracy by dose, CLeq and RankC. It needs no JAX."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from compart_jax.facts import consistency, estimators
from compart_jax.facts.estimators import Rate, mean
from compart_jax.facts.study import RECALL, language_name
from compart_jax.io.records import Record

SCORES = ("accuracy", "accuracy_normalised", "probability", "exact_match", "contains_answer")
# The published estimator fits the first. `cleq_mean` fits the second, which is less noisy, where a run has stored it.
_FITTED = ("accuracy", "probability")


def by_fact(answers: Sequence[Record], language: str, score: str) -> tuple[np.ndarray, np.ndarray]:
    """The doses [F, N] and the mean score [F] of the facts that were scored so in a language."""
    facts: dict[str, list[Record]] = collections.defaultdict(list)
    for answer in answers:
        if answer["language"] == language and score in answer and answer.get("kind", RECALL) == RECALL:
            facts[answer["fact"]].append(answer)
    means = [sum(answer[score] for answer in each) / len(each) for each in facts.values()]
    return np.array([each[0]["doses"] for each in facts.values()]), np.array(means)


def summarise(answers: Sequence[Record]) -> Record:
    """What `summary.json` says of the facts."""
    by_kind = collections.defaultdict(list)
    for answer in answers:
        by_kind[answer.get("kind", RECALL)].append(answer)
    names = [language_name(index) for index in range(len(answers[0]["doses"]))]
    answers = by_kind.pop(RECALL, [])
    summary: Record = {"facts": _by_dose_group(answers)}
    if by_kind:
        summary["questions"] = {kind: _by_dose_group(own) for kind, own in by_kind.items()}
    if found := cleq_mean(summary):
        summary["cleq_mean"] = found
    for key, score in (("cleq", "accuracy"), ("cleq_normalised", "accuracy_normalised")):
        for native, language in enumerate(names):
            doses, means = by_fact(answers, language, score)
            for other, rates in estimators.estimate(doses, means, native).items() if len(means) else ():
                entry = rates[estimators.LINEAR].as_json() | {estimators.CURVE: rates[estimators.CURVE].as_json()}
                summary.setdefault(key, {})[f"{names[other]}->{language}"] = entry
    return summary | ({"rankc": rankc} if answers and (rankc := consistency.summarise(answers)) else {})


def _by_dose_group(answers: Sequence[Record]) -> list[Record]:
    """Each score's mean over the facts, by the language that is asked and the doses of what is asked for."""
    groups: dict[tuple, Any] = collections.defaultdict(lambda: collections.defaultdict(dict))
    for answer in answers:
        key = answer["language"], tuple(answer["doses"]), tuple(map(tuple, answer.get("further_doses", ())))
        for name in (name for name, value in answer.items() if isinstance(value, float)):
            groups[key][name].setdefault(answer["fact"], []).append(answer[name])
    entries = []
    for (language, doses, further), scores in sorted(groups.items()):
        entry = {"language": language, "doses": list(doses)} | (
            {"further_doses": [*map(list, further)]} if further else {}
        )
        means = {name: np.array([sum(own) / len(own) for own in facts.values()]) for name, facts in scores.items()}
        entry |= {"facts": max(map(len, means.values()))} | {name: float(each.mean()) for name, each in means.items()}
        entries.append(entry | {f"{name}_variance": float(means[name].var()) for name in _FITTED if name in means})
    return entries


def cleq_mean(summary: Record) -> Record:
    """That entry of a summary, worked out from its dose groups if it has none. Empty without multiple choice."""
    if "cleq_mean" in summary:
        return summary["cleq_mean"]
    scored = [group for group in summary.get("facts", ()) if "accuracy" in group]
    names = [language_name(index) for index in range(len(scored[0]["doses"]))] if scored else []
    if len(names) < 2:
        return {}
    stored = [_by_language(scored, names, score) for score in _FITTED if score in scored[0]]
    return mean.of_groups(stored[0], names, stored[-1]).as_json()


def _by_language(groups: Sequence[Record], names: Sequence[str], score: str) -> dict[int, mean.DoseGroups]:
    asked = {}
    for native, language in enumerate(names):
        if own := [group for group in groups if group["language"] == language]:
            doses, counts, means = (np.array([group[key] for group in own]) for key in ("doses", "facts", score))
            # Where none was stored, the largest that scores from 0 to 1 can have.
            variances = [group.get(f"{score}_variance", p * (1 - p)) for group, p in zip(own, means, strict=True)]
            asked[native] = mean.DoseGroups(doses, counts, means, np.array(variances))
    return asked


def cleq_lines(entry: Record, directions: Mapping[str, Mapping[str, Rate]]) -> Iterator[str]:
    """`entry` is a `cleq_mean`, and `directions` has the rates by the other methods."""
    alone = len(entry["by_direction"]) == 1
    yield f"CLeq, {'one direction' if alone else 'mean of directions'}".ljust(29) + str(Rate.from_json(entry))
    yield "  linear, as published".ljust(29) + str(Rate.from_json(entry[estimators.LINEAR]))
    for name, rates in sorted(directions.items()):
        found = {"": Rate.from_json(entry["by_direction"][name]), **rates}
        parts = (f"{method} {'undefined' if rate.note else rate}".strip() for method, rate in found.items())
        yield f"  {name}".ljust(29) + "; ".join(parts)


def fact_lines(summary: Record) -> Iterator[str]:
    """For a terminal: the score in each language by the doses in it and in the others, and CLeq."""
    for kind, groups in {RECALL: summary.get("facts", ()), **summary.get("questions", {})}.items():
        for language in dict.fromkeys(group["language"] for group in groups):
            yield from _table([group for group in groups if group["language"] == language], language, kind)
    if summary.get("facts"):
        yield ""
    if found := cleq_mean(summary):
        directions = {
            name: {method: Rate.from_json(entry.get(method, entry)) for method in estimators.METHODS}
            for name, entry in summary["cleq"].items()
        }
        yield from cleq_lines(found, directions)
    yield from consistency.lines(summary.get("rankc", {}))


def _table(groups: list[Record], language: str, kind: str) -> Iterator[str]:
    score = next((s for s in ("accuracy", "contains_answer") if all(s in group for group in groups)), "exact_match")
    native = next(index for index in itertools.count() if language_name(index) == language)
    table: dict[int, dict[int, list[float]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for group in groups:
        table[sum(group["doses"]) - group["doses"][native]][group["doses"][native]].append(group[score])
    columns = sorted({dose for row in table.values() for dose in row})
    heading = f"{score.replace('_', ' ')} in {language}, by its dose".ljust(32) + "".join(f"{d:>7}" for d in columns)
    yield f"\n{heading}" if kind == RECALL else f"\n{kind}:\n{heading}"
    for elsewhere, row in sorted(table.items()):
        cells = "".join(f"{np.mean(row[dose]):7.2f}" if dose in row else " " * 7 for dose in columns)
        yield f"  with {elsewhere} elsewhere".ljust(32) + cells
