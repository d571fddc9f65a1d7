"""From the answers to each question to accuracy by dose, CLeq and RankC. It needs no JAX."""

import collections
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from compart_jax.facts import consistency, estimators
from compart_jax.facts.study import language_name
from compart_jax.io.records import Record

SCORES = ("accuracy", "accuracy_normalised", "exact_match", "contains_answer")


def by_fact(answers: Sequence[Record], language: str, score: str) -> tuple[np.ndarray, np.ndarray]:
    """The doses [F, N] and the mean score [F] of the facts that were scored so in a language."""
    facts: dict[str, list[Record]] = collections.defaultdict(list)
    for answer in answers:
        if answer["language"] == language and score in answer:
            facts[answer["fact"]].append(answer)
    means = [sum(answer[score] for answer in each) / len(each) for each in facts.values()]
    return np.array([each[0]["doses"] for each in facts.values()]), np.array(means)


def summarise(answers: Sequence[Record]) -> Record:
    """What `summary.json` says of the facts."""
    names = [language_name(index) for index in range(len(answers[0]["doses"]))]
    groups: dict[tuple, Record] = {}
    for language, score in itertools.product(names, SCORES):
        doses, means = by_fact(answers, language, score)
        for group in np.unique(doses, axis=0).tolist():
            own = (doses == group).all(axis=1)
            entry = groups.setdefault((language, *group), {"language": language, "doses": group})
            entry |= {"facts": int(own.sum()), score: float(means[own].mean())}
    summary: Record = {"facts": list(groups.values())}
    for key, score in (("cleq", "accuracy"), ("cleq_normalised", "accuracy_normalised")):
        for native, language in enumerate(names):
            doses, means = by_fact(answers, language, score)
            for other, rates in estimators.estimate(doses, means, native).items() if len(means) else ():
                entry = rates[estimators.LINEAR].as_json() | {estimators.CURVE: rates[estimators.CURVE].as_json()}
                summary.setdefault(key, {})[f"{names[other]}->{language}"] = entry
    return summary | ({"rankc": rankc} if (rankc := consistency.summarise(answers)) else {})


def fact_lines(summary: Record) -> Iterator[str]:
    """For a terminal: the score in each language by the doses in it and in the others, and CLeq."""
    groups = summary.get("facts", ())
    for language in dict.fromkeys(group["language"] for group in groups):
        own = [group for group in groups if group["language"] == language]
        score = next((s for s in ("accuracy", "contains_answer") if all(s in group for group in own)), "exact_match")
        native = next(index for index in itertools.count() if language_name(index) == language)
        table: dict[int, dict[int, list[float]]] = collections.defaultdict(lambda: collections.defaultdict(list))
        for group in own:
            table[sum(group["doses"]) - group["doses"][native]][group["doses"][native]].append(group[score])
        columns = sorted({dose for row in table.values() for dose in row})
        yield f"\n{score.replace('_', ' ')} in {language}, by its dose".ljust(33) + "".join(f"{d:>7}" for d in columns)
        for elsewhere, row in sorted(table.items()):
            cells = "".join(f"{np.mean(row[dose]):7.2f}" if dose in row else " " * 7 for dose in columns)
            yield f"  with {elsewhere} elsewhere".ljust(32) + cells
    if groups:
        yield ""
    for direction, entry in summary.get("cleq", {}).items():
        linear, curve = (estimators.Rate.from_json(each) for each in (entry, entry[estimators.CURVE]))
        yield f"CLeq {direction}".ljust(29) + f"{linear}; by the curve {curve}"
    yield from consistency.lines(summary.get("rankc", {}))
