"""One translation for each word of a text, from a dictionary or from parallel sentences."""

import collections
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from compart_jax.languages import morphology
from compart_jax.languages.dictionaries import Dictionary
from compart_jax.languages.splitting import WORD, bare

_SHORTEST_FORM = 2  # A shorter stem is shared by unrelated words.
_LEAST_DICE = 0.2
_LEAST_PAIRS = 2


def from_dictionary(
    dictionary: Dictionary, counts: Mapping[str, int], language: str = "", other: Mapping[str, int] | None = None
) -> dict[str, str]:
    """The headwords, and with a `language` each word in `counts` that shares a lemma or a stem with one.

    With `other`, the counts of the other language's words, translations are chosen by their frequency there.
    """
    chosen, forms = dictionary.first_choices(), morphology.forms(language)
    if not language and other is None:
        return chosen
    by_form = [_index(dictionary, chosen, form) for form in forms]
    chooser = _Chooser(other or {}, sum(counts.values()))
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        keys, is_headword = [form(word) for form in forms], word in chosen
        choices = [chosen[word]] if is_headword else []
        choices += [choice for key, index in zip(keys, by_form, strict=True) for choice in index.get(key, ())]
        if choices and not word.isdecimal():
            choice = chooser.choose(choices, counts[word], family=keys[-1])
            opens_sentence = word.istitle() and not is_headword and word.lower() in counts
            chosen[word] = choice[0].upper() + choice[1:] if opens_sentence else choice
    return chosen


class _Chooser:
    """Takes the first translation that is common enough in the other text, or else the one that comes nearest.

    Simply taking the most frequent would turn every preposition into "to", and a rare word into any common one.
    """

    def __init__(self, other: Mapping[str, int], words: int) -> None:
        self._scale = sum(other.values()) / max(words, 1)
        self._frequencies: collections.Counter[str] = collections.Counter()
        for word, count in other.items():
            self._frequencies[bare(word)] += count
        self._spellings = {bare(word): word for word in sorted(other, key=lambda word: (other[word], word))}
        self._claims: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)

    def choose(self, choices: list[str], count: int, family: str) -> str:
        """Other words that have taken a translation use up its frequency. Forms of one `family` do not."""

        def supply(choice: str) -> float:
            claims = self._claims[bare(choice)]
            demand = self._scale * (count + claims.total() - claims[family])
            return min(1, self._frequencies[bare(choice)] / demand) if count and demand else 1

        choice = max(choices, key=supply)
        self._claims[bare(choice)][family] += count
        return self._spellings.get(bare(choice), choice)


def from_pairs(pairs: Iterable[Sequence[str]]) -> tuple[dict[str, str], dict[str, str]]:
    """In both directions, for each bare word, the one that stands opposite it most reliably, by Dice's coefficient."""
    from scipy import sparse  # It is slow to import.

    texts = list(zip(*pairs, strict=True))
    spellings, occurs = [], []
    for side in texts:
        counts = collections.Counter(word for text in side for word in WORD.findall(text) if not word.isdecimal())
        # Each bare word's most frequent spelling comes last, and so stays.
        spellings.append({bare(word): word for word, _ in reversed(counts.most_common())})
        numbers = {word: number for number, word in enumerate(spellings[-1])}
        words = ({numbers.get(bare(word), -1) for word in WORD.findall(text)} - {-1} for text in side)
        entries = np.array([(row, word) for row, own in enumerate(words) for word in own], np.int64).reshape(-1, 2)
        occurs.append(sparse.csr_array((np.ones(len(entries)), tuple(entries.T)), (len(side), len(numbers))))
    together = (occurs[0].T @ occurs[1]).tocoo()
    indices = together.row, together.col
    dice = 2 * together.data / (occurs[0].sum(axis=0)[indices[0]] + occurs[1].sum(axis=0)[indices[1]])
    sure = np.flatnonzero((dice >= _LEAST_DICE) & (together.data >= _LEAST_PAIRS))
    best_last = sure[np.lexsort((indices[0][sure], indices[1][sure], dice[sure]))]

    def direction(source: int, target: int) -> dict[str, str]:
        words, translations = list(spellings[source]), list(spellings[target].values())
        return {words[indices[source][at]]: translations[indices[target][at]] for at in best_last}

    return direction(0, 1), direction(1, 0)


def _index(dictionary: Dictionary, first: Mapping[str, str], form: morphology.Form) -> dict[str, list[str]]:
    """The one-word translations of all headwords that have each form."""
    index: dict[str, list[str]] = {}
    for headword, choices in dictionary.translations.items():
        if len(key := form(headword)) >= _SHORTEST_FORM or form is bare:
            index.setdefault(key, []).extend(list(filter(WORD.fullmatch, choices)) or [first[headword]])
    return index
