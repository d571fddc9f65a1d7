"""Translates single words between the languages of two compartments, in both directions."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from compart_jax.data.pairs import SentencePairs
from compart_jax.data.sources import Source
from compart_jax.languages import lexicon, rewriting
from compart_jax.languages.dictionaries import Dictionary
from compart_jax.languages.splitting import WORD, bare, count_words
from compart_jax.text.tokenizers import Tokenizer

# What a dictionary's words are counted in, and what one is learnt from.
_SAMPLE_TOKENS = 2**20
_MOST_PAIRS = 100_000


@dataclasses.dataclass(frozen=True)
class WordSwaps:
    by_language: tuple[dict[str, str], dict[str, str]]  # From each bare word to its translation.

    @classmethod
    def from_pairs(cls, pairs: SentencePairs, tokenizer: Tokenizer) -> "WordSwaps":
        sample = pairs.batch("dictionary", 0, _MOST_PAIRS)
        return cls(lexicon.from_pairs([tokenizer.decode(ids.tolist()) for ids in pair] for pair in sample))

    @classmethod
    def from_matches(cls, matches: Sequence[tuple[str, str]]) -> "WordSwaps":
        """Where a word has several, the first counts."""
        return cls(({bare(x): y for x, y in reversed(matches)}, {bare(y): x for x, y in reversed(matches)}))

    @classmethod
    def from_dictionary(
        cls, dictionary: Dictionary, language: str, sources: Sequence[Source], tokenizer: Tokenizer, section: str
    ) -> "WordSwaps":
        """For the words of a sample of the second source, whose `language` the headwords are in."""
        numbers = np.arange(_SAMPLE_TOKENS // sources[0].validation(1).size)
        samples = (source.rows("dictionary", numbers).reshape(-1) for source in sources)
        first, second = (count_words(rewriting.documents(ids, tokenizer)) for ids in samples)
        dictionary.check_direction(second, first, section)
        chosen = lexicon.from_dictionary(dictionary, second, language, first)
        # Where several words meet in one key, the most frequent comes last, and so stays.
        words = sorted(chosen.keys() & second.keys(), key=lambda word: (second[word], word))
        return cls(({bare(chosen[word]): word for word in words}, {bare(word): chosen[word] for word in words}))

    def translate(self, text: str, language: int) -> str | None:
        """A text of this compartment with each word that has a translation replaced. None if no word has."""
        words = self.by_language[language]
        if not any(bare(word) in words for word in WORD.findall(text)):
            return None
        return WORD.sub(lambda found: words.get(bare(found[0]), found[0]), text)
