"""Reads a corpus in an object store ahead of its use, so that training does not wait for a request."""

import collections
import concurrent.futures
import threading

import numpy as np

from compart_jax.data.order import RowOrder
from compart_jax.data.stream import TokenStream

# Two interventions may read one order at different paces. Each needs a window and the next, and a batch can span two.
_KEPT_WINDOWS = 5


class ReadAhead:
    """The sequences of one order, whose number 0 starts at the stream's token `start`.

    It holds the window in use as one array and fetches the next in the background, with a request for each block.
    """

    def __init__(self, stream: TokenStream, order: RowOrder, start: int, length: int) -> None:
        self._stream, self._order, self._start, self._length = stream, order, start, length
        self._background = concurrent.futures.ThreadPoolExecutor(1, thread_name_prefix="read_ahead")
        # By their blocks, so that a corpus of one window is fetched once for all epochs.
        self._windows: collections.OrderedDict[bytes, concurrent.futures.Future] = collections.OrderedDict()
        self._lock = threading.Lock()

    def rows_at(self, indices: np.ndarray) -> np.ndarray:
        """Uint32 sequences at these indices of the order."""
        order = self._order
        numbers, windows = order.rows_at(indices), order.windows_at(indices)
        needed = sorted(set(windows.tolist()))
        if order.windows > 1 and len(needed) > 2:
            # Scattered indices would each cost a window.
            return self._read([range(number, number + 1) for number in numbers.tolist()]).astype(np.uint32)
        rows = np.empty((len(numbers), self._length), np.uint32)
        for window in needed:
            chosen = windows == window
            blocks, within = np.divmod(numbers[chosen], order.block_rows)
            held = order.sorted_blocks(window)
            rows[chosen] = self._fetch(held).result()[np.searchsorted(held, blocks) * order.block_rows + within]
            self._fetch(order.sorted_blocks(window + 1))
        return rows

    def _fetch(self, blocks: np.ndarray) -> concurrent.futures.Future:
        key = blocks.tobytes()
        with self._lock:
            if key not in self._windows:
                self._windows[key] = self._background.submit(self._read, list(map(self._order.span, blocks.tolist())))
            self._windows.move_to_end(key)
            if len(self._windows) > _KEPT_WINDOWS:
                self._windows.popitem(last=False)
            return self._windows[key]

    def _read(self, spans: list[range]) -> np.ndarray:
        length = self._length
        pieces = self._stream.read_all([(self._start + span.start * length, len(span) * length) for span in spans])
        return np.concatenate(pieces).reshape(-1, length)
