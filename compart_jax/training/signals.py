"""Turns Ctrl-C and SIGTERM into a request to stop, which all hosts take up at the same step."""

import collections
import signal
import threading
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from compart_jax.distributed import sharding
from compart_jax.setting import Setting


class StopRequest:
    def __init__(self) -> None:
        self.signal_number: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: object) -> None:
        # A second Ctrl-C gives up on saving. The checkpoint before is still whole.
        if self.signal_number is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal_number = number


class StopVote:
    """Hosts vote through the devices after each step, and read the result `lag` steps later, so none waits for it."""

    def __init__(self, request: StopRequest, setting: Setting, lag: int) -> None:
        self._request, self._mesh, self._lag = request, setting.mesh, lag
        self._highest = setting.jit(jnp.max)
        self._unread: collections.deque[jax.Array] = collections.deque()

    def __call__(self) -> int:
        """The signal on which every host stops at this step, or 0."""
        own = self._request.signal_number or 0
        if jax.process_count() == 1:
            return own
        votes = np.full(len(self._mesh.local_devices), own, np.int32)
        self._unread.append(self._highest(sharding.put_rows(self._mesh, votes)))
        return int(self._unread.popleft()) if len(self._unread) > self._lag else 0
