"""Measures tokens a second over training steps alone, without compiling, evaluating or saving."""

import time


class ThroughputMeter:
    def __init__(self, tokens_per_step: int) -> None:
        self._tokens_per_step = tokens_per_step
        self._mark: tuple[int, float] | None = None
        self._steps, self._seconds = 0, 0.0
        self.recent: float | None = None

    def resume(self, step: int) -> None:
        """Call with the devices idle, after anything that is not training."""
        self._mark = step, time.perf_counter()

    def pause(self, step: int) -> None:
        """Call once the devices have finished `step`."""
        if self._mark is not None and step > self._mark[0]:
            steps, seconds = step - self._mark[0], time.perf_counter() - self._mark[1]
            self._steps, self._seconds = self._steps + steps, self._seconds + seconds
            self.recent = steps * self._tokens_per_step / seconds
        self._mark = None

    @property
    def overall(self) -> float | None:
        return self._steps * self._tokens_per_step / self._seconds if self._steps else None
