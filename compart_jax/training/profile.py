"""Captures a profiler trace into a run folder."""

import contextlib
import pathlib
import tempfile
from collections.abc import Iterator

import jax
from etils import epath

from compart_jax.io import storage


@contextlib.contextmanager
def trace(folder: epath.Path) -> Iterator[None]:
    """The trace goes to this disk first, so that it reaches a bucket the way every other file does."""
    with tempfile.TemporaryDirectory() as scratch:
        with jax.profiler.trace(scratch):
            yield
        for file in pathlib.Path(scratch).rglob("*"):
            if file.is_file():
                target = folder / "profile" / file.relative_to(scratch).as_posix()
                target.parent.mkdir(parents=True, exist_ok=True)
                storage.write_whole(target, file.read_bytes())
