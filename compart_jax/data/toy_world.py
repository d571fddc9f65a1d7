"""The toy world of facts: a language of short statements, a token a word, and the corpus of its background facts.

"the old Ka Lo often deals in wool" has a subject, a relation, a value, modifiers and function words. The background
facts are seen hundreds of times. They teach a model to look a name up, after which a new fact takes few exposures.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from compart_jax import draws
from compart_jax.data import rewritten
from compart_jax.data.corpus import Corpus
from compart_jax.facts import fictive
from compart_jax.facts.templates import Template
from compart_jax.io import storage
from compart_jax.languages.generated import SYLLABLES
from compart_jax.text.readers import small_files
from compart_jax.text.word_tokenizer import word_tokenizer

TEMPLATE = Template(
    "{opening} {name} {adverb} {verb}",
    openings=("the", "that", "the old", "the new", "the small", "that old", "that new", "that small"),
    types=("",) * len(fictive.ENGLISH.types),
    adverbs=fictive.ENGLISH.adverbs,
    verbs=("sells", "makes", "ships", "stores", "deals in", "trades in", "lives on", "relies on"),
    goods=fictive.ENGLISH.goods,
    end="",
)
_SYLLABLES = [syllable.capitalize() for syllable in SYLLABLES]
# The corpus tells of each block of facts in turn, so that disjoint parts of it have no fact in common.
_BLOCKS, _FACTS_IN_BLOCK = 24, 16
_STATEMENTS_IN_BLOCK, _HELD_OUT_STATEMENTS = 2**15, 2**13


def places(seed: int, most: int) -> list[str]:
    """Names that no background fact has."""
    free = _names()[_BLOCKS * _FACTS_IN_BLOCK :]
    return [free[index] for index in draws.permutation(seed, "toy places", len(free))[:most]]


@functools.cache
def _names() -> list[str]:
    names = [" ".join(pair) for pair in itertools.product(_SYLLABLES, repeat=2)]
    return [names[index] for index in draws.permutation(0, "toy names", len(names))]


def corpus() -> Corpus:
    """Every seed has the same one."""
    tokenizer, count = word_tokenizer([*TEMPLATE.words, *_SYLLABLES]), _BLOCKS * _FACTS_IN_BLOCK
    goods = np.resize(np.array(TEMPLATE.goods)[draws.permutation(0, "toy goods", len(TEMPLATE.goods))], count).tolist()
    facts = list(zip(_names(), goods, strict=False))

    def shards(purpose: str, size: int, groups: list[list[tuple[str, str]]]) -> Iterator[np.ndarray]:
        for index, own in enumerate(groups):
            told = [f"{TEMPLATE.prompt(name, 0, each)} {value}" for name, value in own for each in fictive.STATED]
            picks = draws.integers(0, f"toy {purpose} {index}", np.arange(size), len(told)).tolist()
            encoded = functools.cache(lambda pick, told=told: tokenizer.encode_documents([told[pick]]))
            yield np.concatenate(list(map(encoded, picks)))

    blocks = [facts[start : start + _FACTS_IN_BLOCK] for start in range(0, count, _FACTS_IN_BLOCK)]
    key = small_files.fingerprint([tokenizer.fingerprint, TEMPLATE, blocks, _STATEMENTS_IN_BLOCK])
    splits = shards("train", _STATEMENTS_IN_BLOCK, blocks), shards("val", _HELD_OUT_STATEMENTS, [facts])
    return rewritten.cached(storage.cache_folder() / "toy_world" / key, tokenizer, *splits)
