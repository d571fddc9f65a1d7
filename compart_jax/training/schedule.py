"""The steps at which a run evaluates, logs and saves. Only the last depends on the run's length."""

import itertools
import math

from ml_collections import ConfigDict

_FIRST_PERMANENT = 100


def log_spaced(first: int, last: int, per_decade: int) -> set[int]:
    """The steps 10^(k / per_decade), rounded, from `first` to `last`."""
    if not per_decade:
        return set()
    steps = (round(10 ** (k / per_decade)) for k in itertools.count(math.floor(per_decade * math.log10(first))))
    return {step for step in itertools.takewhile(lambda step: step <= last, steps) if step >= first}


class Schedule:
    """A step's number counts the updates that are done."""

    def __init__(self, last: int, evaluation: ConfigDict, checkpoint: ConfigDict, log: ConfigDict) -> None:
        self.last = last
        self.evaluations = {0, self.last} | log_spaced(evaluation.first, self.last, evaluation.per_decade)
        self.permanent = log_spaced(_FIRST_PERMANENT, self.last, checkpoint.keep_per_decade)
        self._log_every, self._save_every = log.every, checkpoint.every

    def logs(self, step: int) -> bool:
        return step % self._log_every == 0

    def saves(self, step: int) -> bool:
        return step == self.last or step in self.permanent or (step > 0 and step % self._save_every == 0)
