"""Word-wise translation: a one-to-one map of words, so that any text comes back exactly."""

import collections
import functools
import zlib
from collections.abc import Mapping

import numpy as np

from compart_jax import draws
from compart_jax.languages import scripts
from compart_jax.languages.splitting import WORD, bare

# A letter, so that a word stays one. It marks the rare word that would otherwise be read back as another.
_ESCAPE = "\u02bc"
# A spoilt entry takes the translation of a word about as frequent, so that the text keeps its length in tokens.
_SHUFFLED_TOGETHER = 64


class Translator:
    """Words take their translations in order of frequency, and later claims to one take the suffixes 1, 2 and so on.

    `counts` are those of a sample of the text. A word that the dictionary lacks is transliterated, or left as it is.
    """

    def __init__(
        self, dictionary: Mapping[str, str], counts: Mapping[str, int], quality: float = 1.0, coverage: float = 1.0
    ) -> None:
        self._script = scripts.script_of(dictionary)
        # A hash breaks ties, so that words which are neighbours in the dictionary are none here.
        known = {*dictionary, *filter(WORD.fullmatch, map(bare, dictionary)), *counts}
        words = sorted(known, key=lambda word: (-max(counts.get(word, 0), 1), _hash(word), word))
        wanted = _spoil(_look_up(words, dictionary, coverage), quality)
        self.coverage = sum(counts.get(word, 0) for word in wanted) / max(sum(counts.values()), 1)
        kept = {word: word for word in words if word not in wanted and self._script.to_latin(word) is None}
        self._forward = _one_to_one(wanted | {word: word for word in kept if word in counts and _ESCAPE not in word})
        self._backward = {translation: word for word, translation in self._forward.items()}
        self._unlisted = functools.lru_cache(2**18)(self._translate_unlisted)

    def translate(self, text: str) -> str:
        return WORD.sub(lambda found: self._forward.get(found[0]) or self._unlisted(found[0]), text)

    def restore(self, text: str) -> str:
        """The text that `translate` made this one from."""
        return WORD.sub(lambda found: self._backward.get(found[0]) or self._restore_unlisted(found[0]), text)

    def _translate_unlisted(self, word: str) -> str:
        if latin := self._script.to_latin(word):
            return latin + _ESCAPE * (latin in self._backward)
        return word + 2 * _ESCAPE * self._is_taken(word.rstrip(_ESCAPE))

    def _restore_unlisted(self, word: str) -> str:
        stem = word.rstrip(_ESCAPE)
        if not self._is_taken(stem):
            return word
        return word[:-2] if len(word) - len(stem) >= 2 else self._script.from_latin(stem) or word

    def _is_taken(self, word: str) -> bool:
        return word in self._backward or self._script.from_latin(word) is not None


def _hash(word: str) -> int:
    return zlib.crc32(word.encode(errors="surrogatepass"))


def _look_up(words: list[str], dictionary: Mapping[str, str], coverage: float) -> dict[str, str]:
    """The translation that each word wants. One that differs from a headword only in case or marks takes its entry."""
    chances = draws.uniform(0, "dictionary coverage", np.array([_hash(word) for word in dictionary], np.int64))
    used = {word: entry for (word, entry), chance in zip(dictionary.items(), chances, strict=True) if chance < coverage}
    by_bare_form = {bare(word): word for word in sorted(used, key=lambda word: (-len(word), word))}
    wanted = {}
    for word in words:
        headword = word if word in used else by_bare_form.get(bare(word))
        if headword is None or not (translation := used[headword].replace(_ESCAPE, "")):
            continue
        if word.istitle() and not headword.istitle():
            translation = translation[0].upper() + translation[1:]
        elif word.lower() == word.upper() and translation.istitle():
            translation = translation.lower()  # A script without case says nothing of it, and running text is small.
        if WORD.fullmatch(translation):
            wanted[word] = translation
    return wanted


def _spoil(wanted: dict[str, str], quality: float) -> dict[str, str]:
    """Passes round the translations of all but a fraction `quality` of the words."""
    chances = draws.uniform(0, "dictionary quality", np.arange(len(wanted)))
    chosen = [word for word, chance in zip(wanted, chances, strict=True) if chance >= quality]
    spoilt = dict(wanted)
    for places in np.array_split(np.arange(len(chosen)), max(1, len(chosen) // _SHUFFLED_TOGETHER)):
        ring = [chosen[place] for place in places[np.argsort(draws.bits(0, "dictionary shuffle", places))]]
        spoilt.update(zip(ring, (wanted[word] for word in ring[1:] + ring[:1]), strict=True))
    return spoilt


def _one_to_one(wanted: dict[str, str]) -> dict[str, str]:
    taken: dict[str, str] = {}
    suffixes: collections.Counter[str] = collections.Counter()
    for word, translation in wanted.items():
        candidate = translation
        while candidate in taken:
            suffixes[translation] += 1
            candidate = f"{translation}{suffixes[translation]}"
        taken[candidate] = word
    return {word: translation for translation, word in taken.items()}
