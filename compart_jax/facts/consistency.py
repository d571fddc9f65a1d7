"""RankC (Qi et al. 2023): how alike a model ranks a question's options in two languages, right or wrong."""

import collections
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from compart_jax.facts.study import language_name
from compart_jax.io.records import Record

# By the number of the two languages in which a fact was seen. Unseen facts show what a taste for some answers gives.
GROUPS = ("unseen", "seen_in_one", "seen_in_both")


def rankc(first: Sequence[float], second: Sequence[float]) -> float:
    """The overlap of the top j options by two lists of scores, averaged over j with weights that fall as exp(-j)."""
    sizes = np.arange(1, len(first) + 1)
    overlaps = np.sum(_in_top(first) * _in_top(second), axis=1) / sizes
    return float(np.average(overlaps, weights=np.exp(-sizes)))


def summarise(answers: Sequence[Record]) -> Record:
    """By pair of languages. A fact's n-th question in one goes with its n-th in the other, option by option."""
    asked: dict[str, dict[str, list[Record]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for answer in answers:
        asked[answer["fact"]][answer["language"]].append(answer)
    summary = {}
    for languages in itertools.combinations(range(len(answers[0]["doses"])), 2):
        names = [language_name(language) for language in languages]
        scores: dict[str, list[float]] = {key: [] for key in ("all", *GROUPS, "chance")}
        for own in asked.values():
            for doses, first, second in _matched(*(own[name] for name in names)):
                for key in ("all", GROUPS[sum(doses[language] > 0 for language in languages)]):
                    scores[key].append(rankc(first, second))
                scores["chance"].append(rankc(first, [0.0] * len(first)))
        if scores["all"]:
            summary["-".join(names)] = {key: float(np.mean(each)) if each else None for key, each in scores.items()}
    return summary


def lines(summary: Record) -> Iterator[str]:
    for pair, scores in summary.items():
        parts = (f"{key.replace('_', ' ')} {scores[key]:.2f}" for key in (*GROUPS, "chance") if scores[key] is not None)
        yield f"RankC {pair}".ljust(29) + f"{scores['all']:.2f} ({', '.join(parts)})"


def _matched(first: list[Record], second: list[Record]) -> Iterator[tuple[list[int], list[float], list[float]]]:
    for one, other in zip(first, second, strict=True) if len(first) == len(second) else ():
        if "log_likelihoods" in one and len(one["log_likelihoods"]) == len(other.get("log_likelihoods", ())):
            yield one["doses"], one["log_likelihoods"], other["log_likelihoods"]


def _in_top(scores: Sequence[float]) -> np.ndarray:
    """[j, option]: the chance that an option is among the top j + 1, with ties broken at random."""
    values = np.asarray(scores)
    above, level = (values > values[:, None]).sum(axis=1), (values == values[:, None]).sum(axis=1)
    return np.clip((np.arange(1, len(values) + 1)[:, None] - above) / np.maximum(level, 1), 0, 1)
