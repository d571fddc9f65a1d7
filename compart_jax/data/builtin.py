"""The corpus that needs no download: the source of Python's standard library."""

import hashlib
import os
import pathlib
import re
import sysconfig
from collections.abc import Iterator

import filelock
from etils import epy

from compart_jax.errors import UserError
from compart_jax.io import screen, shards, storage
from compart_jax.text import bpe
from compart_jax.text.readers.reading import Input, Items, Reading

with epy.lazy_imports():  # Only the first use needs them.
    import joblib

    from compart_jax.text.writer import hashing, pipeline

# Raise it when the same library would give other tokens, so that no cache is stale.
_RECIPE_VERSION = 1
_VAL_FRACTION = 0.05
_DOCUMENT_CHARACTERS = 1000
_MIN_LIBRARY_BYTES = 2_000_000
# `encodings` is mostly generated tables, near copies of each other, which would be a fifth of the tokens.
_LEFT_OUT_FOLDERS = re.compile(r"tests?|idle_test|(site|dist)-packages|__pycache__|lib-dynload|config-.*|encodings")
_LEFT_OUT_FILES = re.compile(r"_sysconfig.*|sitecustomize\.py")


def builtin_corpus(vocab_size: int) -> pathlib.Path:
    """The folder of its shards, tokenizer and manifest, made on first use."""
    if vocab_size < bpe.MIN_VOCAB_SIZE:
        raise UserError(f"A vocabulary of {vocab_size} ids is too small: use {bpe.MIN_VOCAB_SIZE} or more.")
    files = _library_files()
    key = hashlib.sha256(b"\0".join(files)).hexdigest()[:16]
    folder = storage.cache_folder() / "builtin" / f"v{_RECIPE_VERSION}-{key}-{vocab_size}"
    if not _is_whole(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{folder}.lock"):
            if not _is_whole(folder):
                _build(files, vocab_size, folder)
    return folder


def _is_whole(folder: pathlib.Path) -> bool:
    """Whether it is finished and still has its files, which a cache cleaner may take one by one."""
    names = os.listdir(folder) if folder.is_dir() else []
    starts = (shards.MANIFEST, "tokenizer", "train", "val")
    return shards.UNFINISHED not in names and all(any(name.startswith(start) for name in names) for start in starts)


def _library_files() -> list[bytes]:
    root = sysconfig.get_path("stdlib")
    paths = []
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _LEFT_OUT_FOLDERS.fullmatch(name)]
        paths += [
            os.path.join(parent, name) for name in names if name.endswith(".py") and not _LEFT_OUT_FILES.fullmatch(name)
        ]
    files = [pathlib.Path(path).read_bytes() for path in sorted(paths)]
    if sum(map(len, files)) < _MIN_LIBRARY_BYTES:
        raise UserError(
            f"The built-in corpus is the source of Python's standard library, and {root} does not hold it. "
            "Make a corpus with python -m compart_jax.prepare, and name it with --config.data.path."
        )
    return files


def _documents(source: bytes) -> Iterator[str]:
    """Cuts a file into documents of 1 to 3 kB, where it can after a blank line."""
    document = ""
    for line in source.decode(errors="replace").replace("\r\n", "\n").splitlines(keepends=True):
        document += line
        if len(document) >= _DOCUMENT_CHARACTERS * (1 if line.isspace() else 3):
            yield document
            document = ""
    if document.strip():
        yield document


def _build(files: list[bytes], vocab_size: int, folder: pathlib.Path) -> None:
    # In order of hash, so that the first validation sequences come from all over the library.
    documents = sorted({document for source in files for document in _documents(source)}, key=hashing.position)
    job = pipeline.Job(
        inputs={"Python's standard library": [_Documents(documents)]},
        output=folder,
        tokenizer=vocab_size,
        workers=joblib.cpu_count(),
        val_fraction=_VAL_FRACTION,
        overwrite=True,
        is_held_out=lambda document: hashing.position(document) < _VAL_FRACTION,
    )
    with screen.quiet():
        pipeline.run(job)


class _Documents(Input):
    def __init__(self, documents: list[str]) -> None:
        super().__init__("standard library", sum(map(len, documents)), stamp="")
        self._documents = documents

    def items(self, reading: Reading) -> Items:
        for count, document in enumerate(self._documents, 1):
            self.share_read = count / len(self._documents)
            yield document
