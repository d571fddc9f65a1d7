"""The order in which a corpus's rows are read: each once an epoch, and each epoch in a new order.

Blocks of neighbouring rows are shuffled, and then the rows within each window of blocks. So the order takes little
memory to compute, and a corpus in an object store is fetched in pieces of a useful size.
"""

import functools

import numpy as np

from compart_jax import draws
from compart_jax.data.stream import BLOCK_TOKENS, BLOCKS_IN_WINDOW


class RowOrder:
    def __init__(self, seed: int, purpose: str, rows: int, length: int) -> None:
        self._seed, self._purpose, self._rows = seed, purpose, rows
        self._block_rows = max(1, BLOCK_TOKENS // length)
        self._window_rows = self._block_rows * BLOCKS_IN_WINDOW
        self._blocks = functools.lru_cache(2)(self._shuffle_blocks)
        self._window = functools.lru_cache(2)(self._shuffle_window)

    def rows_at(self, places: np.ndarray) -> np.ndarray:
        """The number of the row at each place of the endless order."""
        epochs, within = np.divmod(np.asarray(places, np.int64), self._rows)
        windows, within = np.divmod(within, self._window_rows)
        numbers = np.empty_like(within)
        for epoch, window in set(zip(epochs.tolist(), windows.tolist(), strict=True)):
            chosen = (epochs == epoch) & (windows == window)
            numbers[chosen] = self._window(epoch, window)[within[chosen]]
        return numbers

    def _shuffle_blocks(self, epoch: int) -> np.ndarray:
        # The last, short block stays last, so that every window before it is full.
        whole = self._rows // self._block_rows
        return np.append(draws.permutation(self._seed, f"{self._purpose} blocks {epoch}", whole), whole)

    def _shuffle_window(self, epoch: int, window: int) -> np.ndarray:
        blocks = self._blocks(epoch)[window * BLOCKS_IN_WINDOW :][:BLOCKS_IN_WINDOW]
        numbers = (blocks[:, None] * self._block_rows + np.arange(self._block_rows)).reshape(-1)
        numbers = numbers[numbers < self._rows]
        return numbers[draws.permutation(self._seed, f"{self._purpose} rows {epoch} {window}", len(numbers))]
