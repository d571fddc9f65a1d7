"""A corpus of biographies of people whom no study asks about, with a token for each word and syllable."""

from collections.abc import Iterator

import numpy as np

from compart_jax import draws
from compart_jax.data import rewritten
from compart_jax.data.corpus import Corpus
from compart_jax.facts import people
from compart_jax.io import storage
from compart_jax.languages.generated import SYLLABLES
from compart_jax.text.readers import small_files
from compart_jax.text.word_tokenizer import word_tokenizer

_TRAINED, _HELD_OUT = 2**13, 2**10


def corpus() -> Corpus:
    """Every seed has the same one. Each person is told of once, as a biography or in questions."""
    tokenizer = word_tokenizer([*people.WORDS, *map(str.capitalize, SYLLABLES)], [*SYLLABLES, "?"])
    others = people.People(_TRAINED + _HELD_OUT, draws.derive_seed(0, "toy people"))

    def told(person: int) -> str:
        return others.document(person, range(people.ATTRIBUTES), person % 2, 0)

    def shards(persons: range) -> Iterator[np.ndarray]:
        yield tokenizer.encode_documents(list(map(told, persons)))

    key = small_files.fingerprint([tokenizer.fingerprint, told(0), told(1), _TRAINED, _HELD_OUT])
    splits = shards(range(_TRAINED)), shards(range(_TRAINED, _TRAINED + _HELD_OUT))
    return rewritten.cached(storage.cache_folder() / "toy_people" / key, tokenizer, *splits)
