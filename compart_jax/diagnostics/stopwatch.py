"""Times work on the devices, with the same number of calls on every host."""

import time
from collections.abc import Callable
from typing import Any

import jax

from compart_jax.distributed import hosts

_MOST_CALLS = 200


def seconds_each(call: Callable[[], Any], about_seconds: float) -> float:
    """The mean time of a call that has been compiled already, as the first host measures it."""

    def mean_of(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            jax.block_until_ready(call())
        return hosts.gather((time.perf_counter() - start) / calls)[0]

    return mean_of(max(1, min(_MOST_CALLS, int(about_seconds / mean_of(1)))))
