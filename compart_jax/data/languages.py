"""Compartments whose words are changed: into the generated language, and through a dictionary."""

import collections
import dataclasses
import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from ml_collections import ConfigDict

from compart_jax.data import rewritten
from compart_jax.data.corpus import Corpus
from compart_jax.errors import UserError
from compart_jax.facts import fictive
from compart_jax.io import storage
from compart_jax.languages import dictionaries, generated, lexicon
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
    language = generated.GeneratedLanguage(_word_counts(original), fictive.ENGLISH.words)
    dictionary = language.dictionary
    corpus = rewritten.rewrite(original.corpus, original.span, small_files.fingerprint(dictionary), language.render)
    return Language(corpus, range(len(corpus.train)), language.render, dictionary)


def translate(original: Language, settings: ConfigDict, into: Language | None, known: Sequence[str]) -> Language:
    """`settings` is the config's `word_translation`. `known` are words that facts bring, beside those of the text."""
    if settings.dictionary == GENERATED:
        if original.dictionary is None:
            raise UserError(
                "word_translation.dictionary=generated fits only the source 'generated'. Name a dictionary's file."
            )
        return _translate(original, tuple(original.dictionary.items()), settings.quality, settings.coverage)
    by_frequency = bool(settings.language) if settings.by_frequency is None else settings.by_frequency
    if by_frequency and into is None:
        raise UserError("word_translation.by_frequency counts words in compartment 0, which must read text.")
    path = storage.as_path(settings.dictionary)
    # A notebook may correct the file between two runs.
    file = (
        settings.dictionary,
        zlib.crc32(path.read_bytes()) if path.exists() and not path.is_dir() else None,
        settings.reverse,
    )
    entries, read = _entries(file, original, settings.language, into if by_frequency else None, tuple(known))
    language = _translate(original, entries, settings.quality, settings.coverage)
    return dataclasses.replace(language, understood=(read, *language.understood))


@functools.lru_cache(2)
def _entries(
    file: tuple[str, object, bool], original: Language, code: str, into: Language | None, known: tuple[str, ...]
) -> tuple[tuple[tuple[str, str], ...], str]:
    """Each word's translation, and what was read."""
    path, _, reverse = file
    dictionary = dictionaries.read(path).reversed() if reverse else dictionaries.read(path)
    counts = dict.fromkeys(known, 0) | _word_counts(original)
    chosen = lexicon.from_dictionary(dictionary, counts, code, _word_counts(into) if into else None)
    return tuple(chosen.items()), dictionary.counts()


def translate_whole(corpus: Corpus, like: Language) -> Corpus:
    """Another corpus of the same language, through the same dictionary."""
    return rewritten.rewrite(corpus, range(len(corpus.train)), like.corpus.fingerprint, like.spell)


@functools.lru_cache(4)
def _word_counts(language: Language) -> collections.Counter[str]:
    return count_words(rewritten.sample(language.corpus, language.span))


@functools.lru_cache(4)
def _translate(original: Language, entries: tuple[tuple[str, str], ...], quality: float, coverage: float) -> Language:
    counts = _word_counts(original)
    translator = Translator(dict(entries), counts, quality, coverage)
    if coverage and not translator.coverage:
        raise UserError(
            f"word_translation.dictionary knows no word of {original.corpus.folder}. "
            "Its headwords must be in that language. word_translation.reverse=true reads it backwards."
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
    understood = [f"most frequent: {examples}"] if examples else []
    backwards = sum(counts[word] for word in {word for _, word in entries}) / max(counts.total(), 1)
    if coverage == 1 and backwards > 3 * translator.coverage:
        understood.append(
            f"warning: its translations make up {backwards:.0%} of this text. If its columns are the other way round, "
            "set word_translation.reverse=true"
        )
    return Language(corpus, range(len(corpus.train)), spell, translation=translation, understood=tuple(understood))


def _in_turn(first: Callable[[str], str], second: Callable[[str], str], text: str) -> str:
    return second(first(text))
