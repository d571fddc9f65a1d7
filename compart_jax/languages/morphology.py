"""The forms under which an inflected word, or one with particles attached, may stand in a dictionary."""

import functools
from collections.abc import Callable

from compart_jax.errors import UserError
from compart_jax.languages.splitting import bare

Form = Callable[[str], str]


def forms(language: str) -> list[Form]:
    """From the nearest to the loosest: the bare word, its lemma by simplemma, and its stem by Snowball.

    `language` is an ISO 639-1 code, or empty for the bare word alone.
    """
    if not language:
        return [bare]
    known = [form for form in (_lemmatizer(language.lower()), _stemmer(language.lower())) if form]
    if not known:
        raise UserError(
            f"Neither simplemma nor Snowball knows the language '{language}'. "
            "Give its two-letter code, such as ar, de or ru, or leave it empty."
        )
    return [bare, *map(functools.cache, known)]


def _lemmatizer(language: str) -> Form | None:
    import simplemma

    try:
        simplemma.lemmatize("a", lang=language)
    except ValueError:
        return None
    # Case stays, since it tells a German noun from a verb.
    return lambda word: bare(simplemma.lemmatize(word if word != word.lower() else bare(word) or word, lang=language))


def _stemmer(language: str) -> Form | None:
    import Stemmer

    try:
        stemmer = Stemmer.Stemmer(language)
    except (KeyError, UnicodeEncodeError):
        return None
    return lambda word: stemmer.stemWord(bare(word))
