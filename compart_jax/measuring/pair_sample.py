"""A fixed sample of the sentence pairs in parallel files, or of those that `prepare --parallel` held out."""

import dataclasses
import heapq
import os
from collections.abc import Iterable, Sequence

from compart_jax.data import pairs as prepared
from compart_jax.io import shards, storage
from compart_jax.text.readers.reading import Reading
from compart_jax.text.writer import hashing, inputs

TextPair = tuple[str, str]

# Candidates kept for each pair wanted, since repeated and untranslated ones are dropped afterwards.
_SPARE = 10


def read(
    names: Sequence[storage.PathLike], count: int, languages: Sequence[str] | None, reading: Reading
) -> list[TextPair]:
    """Up to `count` pairs in which no text repeats. One file named twice pairs each of its lines with itself."""
    if len(names) == 1 and not storage.is_remote(names[0]) and (storage.as_path(names[0]) / shards.PAIRS).exists():
        sides = prepared.open_sides(os.fspath(names[0]))
        held_out, tokenizer = prepared.SentencePairs.from_sides(sides, None, 0).held_out(count), sides[0].tokenizer
        assert tokenizer  # `from_sides` refuses a side without one.
        return [(tokenizer.decode(first), tokenizer.decode(second)) for first, second in held_out]
    is_copy = len(names) == 2 and storage.as_path(names[0]) == storage.as_path(names[1])
    text = inputs.resolve_parallel(names[:1] if is_copy else names, languages, reading)
    if is_copy:
        return _sample(dataclasses.replace(text, sides=[text.sources] * 2).pairs(), count)
    # A text that was left untranslated would be retrieved by any model.
    return _sample((pair for pair in text.pairs() if pair[0] != pair[1]), count)


def _sample(pairs: Iterable[TextPair], count: int) -> list[TextPair]:
    """Those of the lowest hashes, so that neither the order of a file nor its size in memory matters."""
    kept: dict[TextPair, float] = {}
    for pair in pairs:
        kept[pair] = hashing.position("\n".join(pair))
        if len(kept) > 2 * _SPARE * count:
            kept = dict(heapq.nsmallest(_SPARE * count, kept.items(), key=lambda item: item[1]))
    sample: list[TextPair] = []
    seen: set[str] = set()
    for pair in sorted(kept, key=kept.__getitem__)[: _SPARE * count]:
        if len(sample) < count and seen.isdisjoint(pair):
            seen.update(pair)
            sample.append(pair)
    return sample
