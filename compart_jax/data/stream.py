"""The shards of one split as one sequence of tokens, read without loading them."""

import bisect
import concurrent.futures
import functools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from compart_jax.data.order import BLOCKS_IN_WINDOW
from compart_jax.errors import UserError
from compart_jax.io import shards, storage

# A whole window at once, so that it costs the latency of one request.
_REMOTE_READERS = BLOCKS_IN_WINDOW
# What `sample` reads at a time. Which tokens it gives does not depend on these.
_REMOTE_PIECE_TOKENS, _LOCAL_PIECE_TOKENS = 2**18, 2**22


class TokenStream:
    """Local shards are memory-mapped. Remote ones take a request for each read: see `ReadAhead`."""

    def __init__(self, parts: Sequence[shards.Shard]) -> None:
        self.shards = tuple(parts)
        self._starts = np.cumsum([0, *(shard.tokens for shard in parts)], dtype=np.int64)
        self._paths = [os.fspath(shard.path) for shard in parts]  # Taking a path apart costs more than a local read.
        self.remote = storage.is_remote(parts[0].path)
        # Each map holds a file open, and a corpus can have more shards than a process may open.
        self._mapped = functools.lru_cache(BLOCKS_IN_WINDOW + 32)(self._map)
        # Its threads start on first use and then stay, since starting them takes longer than a request on a busy host.
        self._readers = concurrent.futures.ThreadPoolExecutor(_REMOTE_READERS)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, start: int, count: int) -> np.ndarray:
        """`count` consecutive ids, which may span shards."""
        if not 0 <= start <= start + count <= len(self):
            raise IndexError(f"Tokens {start} to {start + count} lie outside a stream of {len(self)}.")
        pieces = [np.empty(0, np.uint16)]
        while count:
            index = bisect.bisect_right(self._starts, start) - 1
            offset = start - int(self._starts[index])
            piece = self._fetch(index, offset, count) if self.remote else self._mapped(index)[offset:][:count]
            pieces.append(piece)
            start, count = start + len(piece), count - len(piece)
        # A piece of a map is copied, so that it does not hold its file open.
        return pieces[1] if self.remote and len(pieces) == 2 else np.concatenate(pieces)

    def rows(self, numbers: np.ndarray, length: int) -> np.ndarray:
        """The non-overlapping windows of `length` tokens with these numbers, as uint32. For local shards only."""
        starts = np.asarray(numbers, np.int64) * length
        indices = np.searchsorted(self._starts, starts, "right") - 1
        offsets = starts - self._starts[indices]
        rows = np.empty((len(starts), length), np.uint32)
        singly = starts + length > self._starts[indices + 1]
        for index in np.unique(indices[~singly]).tolist():
            chosen = np.flatnonzero((indices == index) & ~singly)
            rows[chosen] = self._mapped(index)[offsets[chosen, None] + np.arange(length)]
        for row in np.flatnonzero(singly):
            rows[row] = self.read(int(starts[row]), length)
        return rows

    def sample(self, most: int) -> Iterator[tuple[shards.Shard, np.ndarray]]:
        """All the ids in pieces where there are at most `most`, and else an equal part from each shard's start."""
        each = len(self) if len(self) <= most else max(1, most // len(self.shards))
        piece = _REMOTE_PIECE_TOKENS if self.remote else _LOCAL_PIECE_TOKENS
        pieces = [
            (shard, first + offset, min(piece, min(each, shard.tokens) - offset))
            for shard, first in zip(self.shards, self._starts.tolist(), strict=False)
            for offset in range(0, min(each, shard.tokens), piece)
        ]
        at_once = _REMOTE_READERS if self.remote else 1
        for start in range(0, len(pieces), at_once):
            group = pieces[start : start + at_once]
            yield from zip((each[0] for each in group), self.read_all([each[1:] for each in group]), strict=True)

    def read_all(self, spans: list[tuple[int, int]]) -> list[np.ndarray]:
        """`read` for each start and count, many at once."""
        if len(spans) < 2:
            return [self.read(*span) for span in spans]
        return list(self._readers.map(lambda span: self.read(*span), spans))

    def _map(self, index: int) -> np.ndarray:
        shard = self.shards[index]
        try:
            return np.asarray(np.memmap(shard.path, shard.dtype, "r", shards.HEADER_BYTES, (shard.tokens,)))
        except (OSError, ValueError) as error:
            raise UserError(f"Shard {shard.path} has changed or gone since the run began: {error}.") from None

    def _fetch(self, index: int, offset: int, most: int) -> np.ndarray:
        shard = self.shards[index]
        size = min(most, shard.tokens - offset) * shard.dtype.itemsize
        with storage.explained(shard.path):
            content = storage.read_range(self._paths[index], shards.HEADER_BYTES + offset * shard.dtype.itemsize, size)
        if len(content) != size:
            raise UserError(f"Shard {shard.path} has been truncated since the run began.")
        return np.frombuffer(content, shard.dtype)
