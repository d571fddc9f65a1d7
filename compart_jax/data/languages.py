"""Compartments whose words are changed: into the generated language, and through a dictionary."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict

from compart_jax.data import rewritten
from compart_jax.data.corpus import Corpus
from compart_jax.errors import UserError
from compart_jax.facts import fictive
from compart_jax.languages import dictionaries, generated
from compart_jax.languages.splitting import count_words
from compart_jax.languages.translator import Translator
from compart_jax.text.readers import small_files

GENERATED = "generated"


@dataclasses.dataclass(frozen=True)
class Language:
    """A span of a corpus's training tokens, and how any other text is written in the same words."""

    corpus: Corpus
    span: range
    spell: Callable[[str], str] = dataclasses.field(default=str, compare=False)
    # Back from the generated language.
    dictionary: dict[str, str] | None = dataclasses.field(default=None, compare=False)
    # What a dictionary did to it.
    translation: dict[str, Any] | None = dataclasses.field(default=None, compare=False)
    # Lines that show a user what was read from the dictionary.
    understood: tuple[str, ...] = dataclasses.field(default=(), compare=False)


# A sweep opens each point's data several times, and counting words takes seconds.
@functools.lru_cache(2)
def generate(original: Language) -> Language:
    language = generated.GeneratedLanguage(
        count_words(rewritten.sample(original.corpus, original.span)), fictive.ENGLISH.words
    )
    dictionary = language.dictionary
    corpus = rewritten.rewrite(original.corpus, original.span, small_files.fingerprint(dictionary), language.render)
    return Language(corpus, range(len(corpus.train)), language.render, dictionary)


def translate(original: Language, settings: ConfigDict) -> Language:
    """`settings` is the config's `word_translation`."""
    if settings.dictionary != GENERATED:
        read = dictionaries.read(settings.dictionary)
        language = _translate(original, tuple(read.first_choices().items()), settings.quality, settings.coverage)
        return dataclasses.replace(language, understood=(read.counts(), *language.understood))
    if original.dictionary is None:
        raise UserError(
            "word_translation.dictionary=generated fits only the source 'generated'. Name a dictionary's file."
        )
    return _translate(original, tuple(original.dictionary.items()), settings.quality, settings.coverage)


@functools.lru_cache(4)
def _translate(original: Language, entries: tuple[tuple[str, str], ...], quality: float, coverage: float) -> Language:
    counts = count_words(rewritten.sample(original.corpus, original.span))
    translator = Translator(dict(entries), counts, quality, coverage)
    if coverage and not translator.coverage:
        raise UserError(
            f"word_translation.dictionary knows no word of {original.corpus.folder}. "
            "Its headwords must be in that language."
        )
    fingerprint = small_files.fingerprint(sorted(entries))
    corpus = rewritten.rewrite(original.corpus, original.span, (fingerprint, quality, coverage), translator.translate)
    translation = {
        "fingerprint": fingerprint,
        "entries": len(entries),
        "coverage": translator.coverage,
        "token_growth": len(corpus.train) / len(original.span) - 1,
    }
    spell = functools.partial(_in_turn, original.spell, translator.translate)
    examples = ", ".join(f"{word} -> {written}" for word, written in translator.examples.items())
    understood = (f"most frequent: {examples}",) if examples else ()
    return Language(corpus, range(len(corpus.train)), spell, translation=translation, understood=understood)


def _in_turn(first: Callable[[str], str], second: Callable[[str], str], text: str) -> str:
    return second(first(text))
