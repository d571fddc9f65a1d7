"""Finds a lexicon between two languages from counts of words that stand near each other. See docs/cure.md.

The search follows the description of coocmap (Wang 2023). The refinement and the confidence are added to it.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from compart_jax.languages.cooccurrence import WordCounts
from compart_jax.languages.matching import discount_hubs, mutual_best, standardized
from compart_jax.languages.splitting import WORD

# The search ends when its objective has not risen by this much in two iterations.
_LEAST_GAIN, _MOST_ITERATIONS = 1e-3, 40
_REFINEMENTS = 4
# What a unit of distance in log frequency takes from a cosine, and what the same spelling adds to it.
_FREQUENCY_PENALTY, _SPELLING_BONUS = 0.02, 0.15
# Of the words that are near, in the same passage, after, and before.
_VIEW_WEIGHTS = np.array([2, 2, 1, 1], np.float32) / 6
SEARCHES = 3


class CountedText(NamedTuple):
    words: list[str]
    halves: list[WordCounts]


class WordPair(NamedTuple):
    source: str
    target: str
    confidence: float  # The share of three checks that it passes: each half finds it, and so does the way back.


@dataclasses.dataclass(frozen=True)
class InducedLexicon:
    translations: list[WordPair]  # The most frequent source word first.
    agreement: float  # Of the words whose translation is spelt otherwise, the share on which the two halves agree.


def find_lexicon(
    source: CountedText,
    target: CountedText,
    by_spelling: bool = True,
    after_search: Callable[[], object] = lambda: None,
) -> InducedLexicon:
    """Searches in the whole of the texts, and then in each half afresh."""
    bonus = _SPELLING_BONUS * spelling(source.words, target.words) if by_spelling else np.float32(0)
    # Punctuation marks are good anchors, but no translations.
    is_word = np.array([bool(WORD.fullmatch(word)) for word in target.words])
    wholes = tuple(text.halves[0] + text.halves[1] for text in (source, target))
    found_by = []
    for own, other in (wholes, *zip(source.halves, target.halves, strict=True)):
        found_by.append(np.where(is_word, scores(own, other, bonus), -np.inf))
        after_search()
    best, first, second = (each.argmax(1) for each in found_by)
    confidences = np.mean([mutual_best(found_by[0]) == best, first == best, second == best], axis=0)
    found = {
        rank: WordPair(word, target.words[best[rank]], float(confidences[rank]))
        for rank, word in enumerate(source.words)
        if WORD.fullmatch(word)
    }
    agree = [first[rank] == second[rank] for rank, each in found.items() if each.source != each.target]
    return InducedLexicon(list(found.values()), float(np.mean(agree)) if agree else 1.0)


def scores(own: WordCounts, other: WordCounts, bonus: np.ndarray | np.float32) -> np.ndarray:
    """How well each of one text's words matches each of the other's."""
    return _refine(own, other, _search(own, other, bonus), bonus)


def spelling(first: list[str], second: list[str]) -> np.ndarray:
    """The cosine between the words' runs of two and three letters. Between two scripts it is 0."""
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), dtype=np.float32).fit_transform(first + second)
    return (runs[: len(first)] @ runs[len(first) :].T).toarray()


def _cosines(own: np.ndarray, other: np.ndarray, anchors: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Between words of the two languages, by how they stand to pairs that are taken for translations."""
    return standardized(np.take(own, anchors[0], 1)) @ standardized(np.take(other, anchors[1], 1)).T


def _search(own: WordCounts, other: WordCounts, bonus: np.ndarray | np.float32) -> np.ndarray:
    """Starts from sorted profiles, which need no lexicon, and takes every word's best match for an anchor."""
    first, second = (standardized(np.sqrt(counts.near_NxN)) for counts in (own, other))
    first, second = (np.clip(each, *np.percentile(each, [1, 99]).astype(np.float32)) for each in (first, second))
    size = min(len(first), len(second))
    scores = discount_hubs(standardized(np.sort(first)[:, -size:]) @ standardized(np.sort(second)[:, -size:]).T)
    objectives = [-np.inf] * 4
    for _ in range(_MOST_ITERATIONS):
        scores += bonus
        anchors = np.r_[: len(first), scores.argmax(0)], np.r_[scores.argmax(1), : len(second)]
        cosines = _cosines(first, second, anchors)
        objectives.append(cosines.max(1).mean())
        scores = discount_hubs(cosines)
        # The objective zigzags, and may fall at first.
        if all(objectives[at] < objectives[at - 2] + _LEAST_GAIN for at in (-1, -2)):
            break
    return scores + bonus


def _refine(own: WordCounts, other: WordCounts, scores: np.ndarray, bonus: np.ndarray | np.float32) -> np.ndarray:
    """With mutual best matches alone as anchors, and four kinds of neighbour."""
    views = [
        [_association(each) for each in (side.near_NxN, side.together_NxN, side.before_NxN, side.before_NxN.T)]
        for side in (own, other)
    ]
    first, second = (np.log((side.occurrences_N + 1) / (side.occurrences_N + 1).sum()) for side in (own, other))
    penalty = (_FREQUENCY_PENALTY * np.abs(first[:, None] - second)).astype(np.float32)
    for _ in range(_REFINEMENTS):
        partners = mutual_best(scores)
        if not len(mutual := np.flatnonzero(partners >= 0)):
            break
        weighted = zip(_VIEW_WEIGHTS, *views, strict=True)
        cosines = sum(weight * _cosines(ours, theirs, (mutual, partners[mutual])) for weight, ours, theirs in weighted)
        scores = discount_hubs(cosines - penalty) + bonus
    return scores


def _association(counts: np.ndarray) -> np.ndarray:
    """Pointwise mutual information, drawn toward 0 where the counts are small."""
    expected = np.outer(counts.sum(1), counts.sum(0) / max(counts.sum(), 1))
    return standardized(np.log((counts + 1) / (expected + 1)))
