"""Times work on the devices, with the same number of calls on every host."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax

from compart_jax.distributed import hosts

_FEWEST_CALLS, _MOST_CALLS = 3, 200


def seconds_each(call: Callable[[], Any], about_seconds: float) -> float:
    """The median time of a call, as process 0 measures it. The first call, which may compile, is not counted."""

    def median_of(calls: int) -> float:
        seconds = []
        for _ in range(calls):
            start = time.perf_counter()
            jax.block_until_ready(call())
            seconds.append(time.perf_counter() - start)
        return hosts.gather(statistics.median(seconds))[0]

    return median_of(min(_MOST_CALLS, max(_FEWEST_CALLS, int(about_seconds / median_of(1)))))
