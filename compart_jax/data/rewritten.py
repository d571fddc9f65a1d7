"""A corpus with each document rewritten, made once and kept in the cache folder."""

import hashlib
import itertools
import math
import pathlib
from collections.abc import Callable, Iterator

import filelock
import numpy as np
import tqdm
from etils import epy

from compart_jax.data.corpus import Corpus, open_corpus
from compart_jax.data.stream import TokenStream
from compart_jax.errors import UserError
from compart_jax.io import shards, storage
from compart_jax.languages import rewriting
from compart_jax.text.tokenizers import ByteTokenizer, Tokenizer
from compart_jax.text.writer import hashing

with epy.lazy_imports():  # Only the first use needs it.
    import joblib

# Raise it when the same recipe would give other tokens, as when a word is defined anew, so that no cache is stale.
_RECIPE_VERSION = 2
_PIECE_TOKENS = 2**20
_PIECES_IN_SHARD = 64
SAMPLE_TOKENS, _TRIED_TOKENS = 2**23, 2**14
_STRETCHES, _STRETCH_TOKENS = 128, 2**11


def sample(corpus: Corpus, span: range) -> list[str]:
    """The first documents in a span of the training tokens."""
    tokenizer = _tokenizer(corpus)
    pieces = _pieces(corpus.train, span[:SAMPLE_TOKENS], tokenizer)
    return [document for piece in pieces for document in rewriting.documents(piece, tokenizer)]


def spread_sample(corpus: Corpus) -> list[str]:
    """A quarter of a million tokens from all over those first ones. Some documents lack their start or their end."""
    span = range(len(corpus.train))[:SAMPLE_TOKENS]
    if (gap := len(span) // _STRETCHES) <= _STRETCH_TOKENS:
        return sample(corpus, span)
    stretches = corpus.train.read_all([(index * gap, _STRETCH_TOKENS) for index in range(_STRETCHES)])
    return [document for ids in stretches for document in rewriting.documents(ids, _tokenizer(corpus))]


def span_for(tokens: float) -> int:
    """Rewriting is slow, so it stops at what a run reads. Runs of like length round up to the same."""
    return 2 ** math.ceil(math.log2(max(tokens, SAMPLE_TOKENS)))


def in_bytes(corpus: Corpus, tokens: int) -> Corpus:
    """Enough of it for a run of so many tokens."""
    return encoded_by(ByteTokenizer(), corpus, range(len(corpus.train))[: span_for(tokens)])


def encoded_by(tokenizer: Tokenizer, corpus: Corpus, span: range) -> Corpus:
    return rewrite(corpus, span, tokenizer.fingerprint, str, tokenizer)


def rewrite(
    corpus: Corpus, span: range, recipe: object, change: Callable[[str], str | None], into: Tokenizer | None = None
) -> Corpus:
    """A span of the training tokens and all of validation, each on its own side. `recipe` should decide `change`."""
    # What it makes of some documents shows a change in anything that the recipe lacks, such as an imported module.
    tried = list(map(change, sample(corpus, span[:_TRIED_TOKENS])))
    key = hashlib.sha256(ascii([corpus.fingerprint, span, recipe, tried]).encode()).hexdigest()[:16]
    tokenizer = _tokenizer(corpus)
    into = into or tokenizer
    train = _rewritten_shards(corpus.train, span, tokenizer, change, into)
    val = _rewritten_shards(corpus.val, range(len(corpus.val)), tokenizer, change, into)
    return cached(storage.cache_folder() / "rewritten" / f"v{_RECIPE_VERSION}-{key}", into, train, val)


def cached(folder: pathlib.Path, tokenizer: Tokenizer, *splits: Iterator[np.ndarray]) -> Corpus:
    """The corpus in this folder. If it is not there, it is made from the ids of each training and validation shard."""
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{folder}.lock"):
        if (folder / shards.MANIFEST).exists():
            try:
                return open_corpus(folder)
            except UserError:  # A cache cleaner has taken some of its files.
                (folder / shards.MANIFEST).unlink()
        train, val = (_write(folder / name, own, tokenizer) for name, own in zip(("train", "val"), splits, strict=True))
        storage.write_whole(folder / tokenizer.file_name, tokenizer.content)
        manifest = {
            "format_version": shards.MANIFEST_VERSION,
            "train_tokens": train.tokens,
            "val_tokens": val.tokens,
            "vocab_size": tokenizer.vocab_size,
            "fingerprint": hashing.fingerprint(tokenizer.fingerprint, train, val),
            "tokenizer_fingerprint": tokenizer.fingerprint,
        }
        storage.write_json(folder / shards.MANIFEST, manifest)
    return open_corpus(folder)


def _tokenizer(corpus: Corpus) -> Tokenizer:
    if corpus.tokenizer is None:
        raise UserError(f"{corpus.folder} has no tokenizer, so its words cannot be read. Use shards made by prepare.")
    return corpus.tokenizer


def _write(stem: pathlib.Path, parts: Iterator[np.ndarray], tokenizer: Tokenizer) -> hashing.TokenDigest:
    digest = hashing.TokenDigest()
    for index, ids in enumerate(parts):
        shards.write_shard(f"{stem}_{index:05}.bin", ids, tokenizer.vocab_size)
        digest += hashing.TokenDigest.of(ids)
    if not digest.tokens:
        raise UserError(f"A presentation leaves no document of the {stem.name} split. Let it keep more.")
    return digest


def _rewritten_shards(
    stream: TokenStream, span: range, tokenizer: Tokenizer, change: Callable[[str], str | None], into: Tokenizer
) -> Iterator[np.ndarray]:
    # Starting a process takes about as long as a piece does.
    workers = max(1, min(joblib.cpu_count(), len(span) // _PIECE_TOKENS))
    pieces = rewriting.rewritten(_pieces(stream, span, tokenizer), tokenizer, change, workers, into)
    shown = iter(tqdm.tqdm(pieces, "Rewriting words", -(-len(span) // _PIECE_TOKENS), unit="M tokens", delay=20))
    while encoded := [ids for _, ids in itertools.islice(shown, _PIECES_IN_SHARD)]:
        yield np.concatenate(encoded)


def _pieces(stream: TokenStream, span: range, tokenizer: Tokenizer) -> Iterator[np.ndarray]:
    """Runs of whole documents."""
    held = np.zeros(0, np.int32)
    for start in span[::_PIECE_TOKENS]:
        ids = np.concatenate([held, stream.read(start, min(_PIECE_TOKENS, span.stop - start))])
        ends = np.flatnonzero(ids == tokenizer.end_of_document) + 1
        piece, held = np.split(ids, [len(ids) if start + _PIECE_TOKENS >= span.stop else ends.max(initial=0)])
        if len(piece):
            yield piece
