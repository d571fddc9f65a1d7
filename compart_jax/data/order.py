"""The order in which a corpus's sequences are read: each once an epoch, and each epoch in a new order.

Blocks of neighbouring sequences are shuffled, and then the sequences within each window of blocks. So the order takes
little memory to compute, and a corpus in an object store is fetched in pieces of a useful size.
"""

import functools

import numpy as np

from compart_jax import draws

BLOCK_TOKENS = 65_536
BLOCKS_IN_WINDOW = 128


class RowOrder:
    """Indices and windows count along the endless order. Sequences and blocks are numbered as they are stored."""

    def __init__(self, seed: int, purpose: str, rows: int, length: int) -> None:
        self._seed, self._purpose, self._rows = seed, purpose, rows
        self.block_rows = max(1, BLOCK_TOKENS // length)
        self._window_rows = self.block_rows * BLOCKS_IN_WINDOW
        self.windows = -(-rows // self._window_rows)  # In an epoch.
        self._blocks = functools.lru_cache(2)(self._shuffle_blocks)
        self.sorted_blocks = functools.lru_cache(4)(lambda window: np.sort(self._blocks_of(window)))
        self._window = functools.lru_cache(2)(self._shuffle_window)

    def rows_at(self, indices: np.ndarray) -> np.ndarray:
        """The number of the sequence at each index."""
        windows, within = self.windows_at(indices), np.asarray(indices, np.int64) % self._rows % self._window_rows
        numbers = np.empty_like(within)
        for window in sorted(set(windows.tolist())):
            chosen = windows == window
            numbers[chosen] = self._window(window)[within[chosen]]
        return numbers

    def windows_at(self, indices: np.ndarray) -> np.ndarray:
        epochs, within = np.divmod(np.asarray(indices, np.int64), self._rows)
        return epochs * self.windows + within // self._window_rows

    def span(self, block: int) -> range:
        """The numbers of a block's sequences."""
        return range(block * self.block_rows, min((block + 1) * self.block_rows, self._rows))

    def _shuffle_blocks(self, epoch: int) -> np.ndarray:
        whole, rest = divmod(self._rows, self.block_rows)
        blocks = draws.permutation(self._seed, f"{self._purpose} blocks {epoch}", whole)
        # A last, short block stays last, so that every window before it is full.
        return np.append(blocks, whole) if rest else blocks

    def _blocks_of(self, window: int) -> np.ndarray:
        epoch, within = divmod(window, self.windows)
        return self._blocks(epoch)[within * BLOCKS_IN_WINDOW :][:BLOCKS_IN_WINDOW]

    def _shuffle_window(self, window: int) -> np.ndarray:
        numbers = (self._blocks_of(window)[:, None] * self.block_rows + np.arange(self.block_rows)).reshape(-1)
        numbers = numbers[numbers < self._rows]
        epoch, within = divmod(window, self.windows)
        return numbers[draws.permutation(self._seed, f"{self._purpose} rows {epoch} {within}", len(numbers))]
