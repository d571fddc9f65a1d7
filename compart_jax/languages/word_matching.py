"""Matches the words of two languages, rare ones too, by the anchors that they share passages with. See docs/cure.md.

The first anchors are words that both languages spell alike, such as names and numbers, and `induction`'s matches among
the most frequent words. S: source words, T: target words, A: anchors, P: passages.
"""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from compart_jax.languages import cooccurrence, induction, scripts
from compart_jax.languages.induction import WordPair
from compart_jax.languages.matching import discount_hubs, mutual_best
from compart_jax.languages.splitting import WORD

_FREQUENT, _MOST_WORDS, _FEWEST_USES = 1000, 5000, 4
_ROUNDS = 2
_SPELLING_BONUS, _DICTIONARY_BONUS, _FREQUENCY_PENALTY = 0.15, 0.1, 0.02
# A word without a match of its own takes that of a relative: a matched word of so many letters that it starts or ends
# with, or that differs from it only in an ending of so many.
_STEM, _ENDING, _RELATIVE_CONFIDENCE = 5, 2, 0.5


@dataclasses.dataclass(frozen=True)
class Text:
    """Its passages, and the words that are frequent enough to be matched."""

    passages: list[list[str]]
    counts: collections.Counter[str]
    words: list[str]

    @classmethod
    def of(cls, documents: Iterable[str]) -> "Text":
        passages = list(cooccurrence.passages(documents))
        counts = collections.Counter(word for passage in passages for word in passage)
        return cls(passages, counts, [word for word, uses in counts.most_common(_MOST_WORDS) if uses >= _FEWEST_USES])

    def halves(self) -> list[sparse.csr_array]:
        """For each half of the passages, how many hold both of two words. A repeated passage counts once."""
        ranks, distinct = {word: rank for rank, word in enumerate(self.words)}, dict.fromkeys(map(tuple, self.passages))
        held = [[ranks[word] for word in set(passage) if word in ranks] for passage in distinct]
        ends, columns = np.cumsum([0, *map(len, held)]), np.array([rank for own in held for rank in own], int)
        holds_PxN = sparse.csr_array((np.ones(len(columns), np.float32), columns, ends), (len(held), len(ranks)))
        # Neighbouring passages are often of one page, and stay together.
        sides = np.arange(len(held)) // 128 % 2
        return [(half := holds_PxN[sides == side]).T @ half for side in (0, 1)]


def match(source: Text, target: Text, dictionary: Mapping[str, str] | None = None) -> list[WordPair]:
    """The source words that have a match, the most frequent first. A dictionary serves where the text finds none."""
    if min(len(source.words), len(target.words)) < 2:
        return []
    script = scripts.script_of(source.words), scripts.script_of(target.words)
    latin = [
        [own.to_latin(word) or word for word in text.words] for own, text in zip(script, (source, target), strict=True)
    ]
    ranks, latin_ranks = ({word: rank for rank, word in enumerate(words)} for words in (target.words, latin[1]))
    given = {word: translation for word, translation in (dictionary or {}).items() if translation in target.counts}
    alike, listed = (
        np.array(each)
        for each in (
            [latin_ranks.get(x, -1) for x in latin[0]],
            [ranks.get(given.get(x, ""), -1) for x in source.words],
        )
    )
    frequencies = [
        np.log([text.counts[word] / text.counts.total() for word in text.words], dtype=np.float32)
        for text in (source, target)
    ]
    prior_SxT = _SPELLING_BONUS * induction.spelling(*latin) - _FREQUENCY_PENALTY * abs(
        frequencies[0][:, None] - frequencies[1]
    )
    prior_SxT[listed >= 0, listed[listed >= 0]] += _DICTIONARY_BONUS
    known = np.where(alike >= 0, alike, np.where(listed >= 0, listed, _frequent_partners(source, target)))

    halves = source.halves(), target.halves()
    own, other = (first + second for first, second in halves)
    partners = known
    for _ in range(_ROUNDS):
        scores_SxT = _scores(own, other, partners, prior_SxT)
        anchors, partners = partners, np.where(known >= 0, known, mutual_best(scores_SxT))
    best = scores_SxT.argmax(1)
    checks = [_scores(x, y, anchors, prior_SxT).argmax(1) == best for x, y in zip(*halves, strict=True)]
    confidences = np.all(checks, axis=0) * np.where(mutual_best(scores_SxT) == best, 1, _RELATIVE_CONFIDENCE)
    found = {word: (translation, 1.0) for word, translation in given.items()} | {
        word: (target.words[partner], float(confidence))
        for word, partner, confidence in zip(source.words, best, confidences, strict=True)
        if confidence == 1 or (confidence and word not in given)
    }
    found = {word: each for word, each in found.items() if WORD.fullmatch(word) and WORD.fullmatch(each[0])}
    found = _of_relatives(list(source.counts), found) | found
    return [WordPair(word, *found[word]) for word, _ in source.counts.most_common() if word in found]


def _frequent_partners(source: Text, target: Text) -> np.ndarray:
    """[S]: by the search that needs no anchor. -1 stands for none."""
    counted = (cooccurrence.count_halves(text.passages, text.words[:_FREQUENT]) for text in (source, target))
    own, other = (first + second for first, second in counted)
    partners = mutual_best(induction.scores(own, other, np.float32(0)))
    return np.pad(partners, (0, len(source.words) - len(partners)), constant_values=-1)


def _scores(
    own: sparse.csr_array, other: sparse.csr_array, partners_S: np.ndarray, prior_SxT: np.ndarray
) -> np.ndarray:
    anchors = np.flatnonzero(partners_S >= 0)
    if not len(anchors):
        return prior_SxT.copy()
    own_SxA, other_TxA = (
        normalize(_association(own)[:, anchors]),
        normalize(_association(other)[:, partners_S[anchors]]),
    )
    return discount_hubs(own_SxA @ other_TxA.T.toarray()) + prior_SxT


def _association(together: sparse.csr_array) -> sparse.csr_array:
    """Positive pointwise mutual information between different words, drawn toward 0 where the counts are small."""
    pairs, totals = together.tocoo(), together.sum(axis=1)
    expected = totals[pairs.row] * totals[pairs.col] / max(totals.sum(), 1)
    values = np.log((pairs.data + 1) / (expected + 1)).astype(np.float32)
    kept = (values > 0) & (pairs.row != pairs.col)
    return sparse.csr_array((values[kept], (pairs.row[kept], pairs.col[kept])), together.shape)


def _of_relatives(words: Sequence[str], found: Mapping[str, tuple[str, float]]) -> dict[str, tuple[str, float]]:
    """For inflected forms, and for compounds by their last part or else their first."""
    sure = {word: translation for word, (translation, confidence) in found.items() if confidence == 1}
    by_stem = {word[: len(word) - cut]: sure[word] for cut in range(_ENDING, -1, -1) for word in reversed(sure)}
    relatives = {}
    for word in (each for each in words if each.isalpha()):
        stems = (by_stem.get(word[: len(word) - cut]) for cut in range(_ENDING + 1) if len(word) - cut >= _STEM)
        last_parts = (sure.get(word[cut:]) for cut in range(1, len(word) - _STEM + 1))
        first_parts = (sure.get(word[:cut]) for cut in range(len(word) - 1, _STEM - 1, -1))
        if translation := next(filter(None, (*stems, *last_parts, *first_parts)), None):
            relatives[word] = translation, _RELATIVE_CONFIDENCE
    return relatives
