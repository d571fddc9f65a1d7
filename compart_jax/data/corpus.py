"""Opens a folder of token shards, and checks it before anything is trained on it."""

import concurrent.futures
import dataclasses
import functools
import hashlib
import shlex

import numpy as np
from etils import epath

from compart_jax.config import scales
from compart_jax.data.stream import TokenStream
from compart_jax.errors import UserError
from compart_jax.io import shards, storage
from compart_jax.text import tokenizers

# A split up to this size is checked whole. Of a larger one a sample is, and then each row as it is read.
_CHECKED_TOKENS = 2**27
_CHECKED_REMOTE_TOKENS = 2**22


@dataclasses.dataclass(frozen=True)
class Corpus:
    folder: epath.Path
    train: TokenStream = dataclasses.field(compare=False)
    val: TokenStream = dataclasses.field(compare=False)
    fingerprint: str
    vocab_size: int | None  # From the manifest.
    tokenizer_fingerprint: str | None
    largest_id: int
    shard_of_largest_id: epath.Path

    def check_ids(self, vocab_size: int) -> None:
        if self.largest_id >= vocab_size:
            raise id_too_large(f"Shard {self.shard_of_largest_id}", self.largest_id, vocab_size)

    def token_counts(self, vocab_size: int) -> np.ndarray:
        """How often each id occurs in the training text, or in a fixed sample of a large one."""
        counts = np.zeros(vocab_size, np.int64)
        for shard, ids in self.train.sample(_CHECKED_TOKENS):
            if ids.max() >= vocab_size:
                raise id_too_large(f"Shard {shard.path}", ids.max(), vocab_size)
            counts += np.bincount(ids, minlength=vocab_size)
        return counts

    @functools.cached_property
    def tokenizer(self) -> tokenizers.Tokenizer | None:
        return tokenizers.load_from_folder(self.folder) if self.tokenizer_fingerprint else None


def id_too_large(where: str, token: int, vocab_size: int) -> UserError:
    return UserError(
        f"{where} holds id {token}, but data.vocab_size is {vocab_size}, so ids must be below that. "
        "Set data.vocab_size to the size of the tokenizer that made the shards."
    )


def open_corpus(path: storage.PathLike) -> Corpus:
    folder = storage.as_path(path)
    if not folder.is_dir():
        raise _no_folder(str(path), folder)
    manifest = shards.read_manifest(folder) or {}
    streams = {split: _open_split(folder, split, manifest.get(f"{split}_tokens")) for split in ("train", "val")}

    digest, largest = hashlib.sha256(), (-1, folder)
    for stream in streams.values():
        digest.update(f"{len(stream)} tokens".encode())
        # A fingerprint of bare shards must not depend on where they lie, so they get the full check anywhere.
        for shard, ids in stream.sample(_CHECKED_REMOTE_TOKENS if manifest and stream.remote else _CHECKED_TOKENS):
            largest = max(largest, (int(ids.max()), shard.path))
            if not manifest:
                digest.update(ids.astype("<u4").data)
    return Corpus(
        folder,
        streams["train"],
        streams["val"],
        manifest.get("fingerprint") or digest.hexdigest(),
        manifest.get("vocab_size"),
        manifest.get("tokenizer_fingerprint"),
        *largest,
    )


def _open_split(folder: epath.Path, split: str, expected_tokens: int | None) -> TokenStream:
    paths = shards.split_paths(folder, split)
    if not paths:
        raise UserError(f"{folder} has no *{split}*.bin shard. Make shards with python -m compart_jax.prepare.")
    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        stream = TokenStream(list(pool.map(shards.read_header, paths)))
    if expected_tokens not in (None, len(stream)):
        raise UserError(
            f"The {split} shards in {folder} hold {len(stream):,} tokens, but its manifest counts {expected_tokens:,}: "
            f"a shard is {'missing' if len(stream) < (expected_tokens or 0) else 'foreign'}. Copy or prepare it again."
        )
    return stream


def _no_folder(path: str, folder: epath.Path) -> UserError:
    if folder.exists():
        return UserError(f"{path} is a file. Name a folder of shards, as python -m compart_jax.prepare makes them.")
    flags, size = scales.recipe(path) or ("--input=YOUR_FILES", None)
    message = f"There is no data at {path}. Make it{f' (a download of about {size})' if size else ''} with\n"
    message += f"  python -m compart_jax.prepare {flags} --output={shlex.quote(path)}"
    if size:
        message += (
            "\nor name another folder with --config.data.path=DIR, or take the scale that needs none: NAME:laptop."
        )
    return UserError(message)
