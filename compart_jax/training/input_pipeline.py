"""A step's batch as a pure function of the seed and the step, and a prefetched stream of them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import grain
import numpy as np

from compart_jax import draws
from compart_jax.data.sources import Source, Text
from compart_jax.hooks import Intervention, Rows, Setting

_PREFETCHED_BATCHES = 16


class Batch(NamedTuple):
    rows: Rows
    offsets_B: Any  # Where in each row the fast loss samples.
    inputs: dict[str, Any]  # By intervention.


class Batches:
    """Each batch has the compartments in proportion to their weights, as nearly as whole rows allow.

    Compartments with one source take their rows from one sequence, so runs with one seed see the same text at any c.
    """

    def __init__(self, setting: Setting, interventions: Mapping[str, Intervention]) -> None:
        config, sources = setting.config, setting.data.sources
        self._interventions, self._sources = interventions, sources
        self._seed, self._size, self._length = config.data.seed, config.train.batch_size, config.model.context
        # Neighbours in a batch share a source, which bounds the rows that a source gives in one step.
        self._order = np.argsort([sources.index(source) for source in sources], kind="stable")
        shares = np.array(config.data.weights) / sum(config.data.weights)
        self._borders = np.cumsum(shares[self._order])[:-1]
        self._reads = {source: np.array([other is source for other in sources]) for source in sources}
        self._quotas = {
            source: math.ceil(shares[reads].sum() * self._size - 1e-9) for source, reads in self._reads.items()
        }

    def at(self, step: int, numbers: np.ndarray | None = None) -> Batch:
        """The rows with these `numbers` of the batch for `step`, counted from 0. By default, all of them."""
        numbers = np.arange(self._size) if numbers is None else numbers
        points = (np.arange(self._size) + draws.uniform(self._seed, "compartments", step)) / self._size
        compartments = self._order[np.searchsorted(self._borders, points, "right")].astype(np.int32)
        tokens = np.empty((len(numbers), self._length), np.int32)
        for source, reads in self._reads.items():
            indices = step * self._quotas[source] + np.cumsum(reads[compartments]) - 1
            chosen = reads[compartments[numbers]]
            tokens[chosen] = source.rows("train", indices[numbers[chosen]])

        rows = Rows(tokens, np.repeat(compartments[numbers, None], self._length, axis=1))
        for intervention in self._interventions.values():
            rows = intervention.rows(rows, step, numbers)
        offsets = draws.integers(self._seed, "fast loss", step * self._size + numbers, self._length).astype(np.int32)
        return Batch(rows, offsets, {name: each.inputs(step) for name, each in self._interventions.items()})

    def stream(self, start: int, stop: int, numbers: np.ndarray) -> grain.DatasetIterator:
        """The batches of steps `start` to `stop`, read ahead in a thread. Close it when done."""
        steps = grain.MapDataset.range(start, stop).map(lambda step: self.at(step, numbers))
        return iter(steps.to_iter_dataset(grain.ReadOptions(num_threads=1, prefetch_buffer_size=_PREFETCHED_BATCHES)))

    def epochs(self, steps: int) -> dict[Source, float]:
        """How many times a run of this length goes through each corpus."""
        texts = (source for source in self._quotas if isinstance(source, Text))
        return {text: steps * self._quotas[text] / text.epoch_rows for text in texts}
