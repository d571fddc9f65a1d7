"""A generated language, to stand in for a real second one: it has words and a word order of its own."""

import re
from collections.abc import Iterable, Mapping

from compart_jax.languages.splitting import WORD

SYLLABLES = tuple(consonant + vowel for vowel in "aiueo" for consonant in "ktmnrslbdgvpzf")
_PHRASE = re.compile(rf"{WORD.pattern}(?: {WORD.pattern})*")
# The words that must be known rank about here, which makes them two syllables long.
_RANK_OF_KNOWN = 500


class GeneratedLanguage:
    """More frequent words are shorter. Numbers stay as they are, and so do names and other words that `counts` lacks.

    Between the first and the last word of a phrase, the order is reversed.
    """

    def __init__(self, counts: Mapping[str, int], known: Iterable[str] = ()) -> None:
        ranked = sorted((word for word in counts if not word.isdecimal()), key=lambda word: (-counts[word], word))
        words = dict.fromkeys([*ranked[:_RANK_OF_KNOWN], *sorted(known), *ranked[_RANK_OF_KNOWN:]])
        self._own_words = {word: _invent(rank) for rank, word in enumerate(words)}

    @property
    def dictionary(self) -> dict[str, str]:
        """From its words back to the original ones."""
        return {own: word for word, own in self._own_words.items()}

    def render(self, text: str) -> str:
        return _PHRASE.sub(self._render_phrase, text)

    def _render_phrase(self, found: re.Match[str]) -> str:
        words = [self._own_words.get(word, word) for word in found[0].split(" ")]
        words[1:-1] = words[-2:0:-1]
        return " ".join(words)


def _invent(rank: int) -> str:
    earlier, last = divmod(rank, len(SYLLABLES))
    return (_invent(earlier - 1) if earlier else "") + SYLLABLES[last]
