"""RankC (Qi et al. 2023): how alike a model ranks a question's options in two languages, right or wrong."""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from compart_jax.facts.study import language_name
from compart_jax.io.records import Record

# By the number of the two languages in which a fact was seen. Unseen facts show what a taste for some answers gives.
GROUPS = ("unseen", "seen_in_one", "seen_in_both")


def rankc(first: Sequence[float], second: Sequence[float]) -> float:
    """The overlap of the top j options by two lists of scores, averaged over j with weights that fall as exp(-j)."""
    return _of_ranks(*(tuple(sum(other < x for other in scores) for x in scores) for scores in (first, second)))


@functools.lru_cache(2**12)
def _of_ranks(first: tuple[int, ...], second: tuple[int, ...]) -> float:
    sizes = np.arange(1, len(first) + 1)
    overlaps = np.sum(_in_top(first) * _in_top(second), axis=1) / sizes
    return float(np.average(overlaps, weights=np.exp(-sizes)))


def summarise(answers: Sequence[Record]) -> Record:
    """By pair of languages, the mean over facts. Each has one weight, however often it is worded.

    `left_out` counts the facts, if any, that have options to rank and no two rankings to compare.
    """
    ranked: dict[str, dict[str, list[Record]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for answer in answers:
        if "log_likelihoods" in answer:
            ranked[answer["fact"]][answer["language"]].append(answer)
    summary = {}
    for languages in itertools.combinations(range(len(answers[0]["doses"])), 2):
        names = [language_name(language) for language in languages]
        scores: dict[str, list[float]] = {key: [] for key in ("all", *GROUPS, "chance")}
        for own in ranked.values():
            if rankings := _rankings(*(own[name] for name in names)):
                doses, score = own[names[0]][0]["doses"], float(np.mean([rankc(*each) for each in rankings]))
                for key in ("all", GROUPS[sum(doses[language] > 0 for language in languages)]):
                    scores[key].append(score)
                scores["chance"].append(float(np.mean([chance(len(first)) for first, _ in rankings])))
        if scores["all"]:
            entry: Record = {key: float(np.mean(each)) if each else None for key, each in scores.items()}
            left_out = len(ranked) - len(scores["all"])
            summary["-".join(names)] = entry | ({"left_out": left_out} if left_out else {})
    return summary


@functools.cache
def chance(options: int) -> float:
    return rankc(range(options), [0.0] * options)


def lines(summary: Record) -> Iterator[str]:
    for pair, scores in summary.items():
        parts = (f"{key.replace('_', ' ')} {scores[key]:.2f}" for key in (*GROUPS, "chance") if scores[key] is not None)
        line = f"RankC {pair}".ljust(29) + f"{scores['all']:.2f} ({', '.join(parts)})"
        yield line + (f"; {scores['left_out']} facts lack matching options in one" if "left_out" in scores else "")


def _rankings(first: list[Record], second: list[Record]) -> list[tuple[list[float], list[float]]]:
    """The scores to compare for one fact, option by option.

    With as many questions in each language, the n-th goes with the n-th. Otherwise every wording of a language's
    n-th set of options goes with every wording of the other's.
    """
    if [len(each["log_likelihoods"]) for each in first] == [len(each["log_likelihoods"]) for each in second]:
        return [(one["log_likelihoods"], other["log_likelihoods"]) for one, other in zip(first, second, strict=True)]
    ones, others = _by_options(first), _by_options(second)
    if [len(wordings[0]) for wordings in ones] != [len(wordings[0]) for wordings in others]:
        return []
    return [pair for sets in zip(ones, others, strict=True) for pair in itertools.product(*sets)]


def _by_options(answers: list[Record]) -> list[list[list[float]]]:
    """For each set of options, each wording's scores in the order in which the first wording lists the options."""
    found: dict[frozenset[str], list[dict[str, float]]] = collections.defaultdict(list)
    for answer in answers:
        scores = dict(zip(map(str.strip, answer["completions"]), answer["log_likelihoods"], strict=True))
        found[frozenset(scores)].append(scores)
    return [[[scores[option] for option in wordings[0]] for scores in wordings] for wordings in found.values()]


def _in_top(scores: Sequence[float]) -> np.ndarray:
    """[j, option]: the chance that an option is among the top j + 1, with ties broken at random."""
    values = np.asarray(scores)
    above, level = (values > values[:, None]).sum(axis=1), (values == values[:, None]).sum(axis=1)
    return np.clip((np.arange(1, len(values) + 1)[:, None] - above) / np.maximum(level, 1), 0, 1)
