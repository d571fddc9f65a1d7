"""What an intervention or a metric fills in. The step and the loop know nothing else of them."""

from typing import Any, NamedTuple

import jax
import numpy as np

from compart_jax.model import Params
from compart_jax.model.vocab import MARKER, VocabMap
from compart_jax.setting import Setting

__all__ = ["MARKER", "Intervention", "Metric", "Params", "Rows", "Setting", "StepView", "VocabMap"]


class Rows(NamedTuple):
    """Int32 base ids (or `MARKER`), and the compartment of each. NumPy on the host, JAX in the step."""

    tokens_BxL: Any
    compartments_BxL: Any


class StepView(NamedTuple):
    """What an extra loss sees of the step."""

    params: Params
    vocab: VocabMap
    rows: Rows
    block_outputs: list[jax.Array]  # BxLxD after each block, for `rows`.
    own_params: Params  # From its `parameters`.
    inputs: Any  # From its `inputs`.


class Intervention:
    """Override the hooks that you need. Each must be a pure function of its arguments and the setting."""

    # Arithmetic that `loss` adds to a step, forward and backward.
    flops_per_step: int = 0
    # Its hooks run after those of all others, so that nothing changes the rows that it writes.
    runs_last: bool = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def parameters(self, key: jax.Array) -> Params:
        """Parameters of its own, trained and saved with the model's."""
        return {}

    def initialize(self, params: Params) -> Params:
        """Changes the model's parameters before step 0, after `init.weights` is read. Runs under `jit`."""
        return params

    def tie(self, params: Params, vocab: VocabMap, inputs: Any) -> Params:
        """Copies parameters over others. The loss is taken through the copy, and it is made again after each update."""
        return params

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        """Changes this host's rows, which have these `numbers` in the step's batch."""
        return rows

    def inputs(self, step: int) -> Any:
        """NumPy values for `loss`, the same on every host. A number passed here changes without a recompile."""
        return None

    def loss(self, view: StepView) -> tuple[jax.Array, dict[str, jax.Array]] | None:
        """A term to add to the loss, and scalars to log. Runs under `jit`."""
        return None


class Metric:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def __call__(self, params: Params) -> dict[str, Any]:
        """Numbers, or lists of them, to add to an evaluation's record. Every host calls it."""
        return {}

    def conclude(self, params: Params) -> tuple[dict[str, Any], dict[str, bytes]]:
        """After the last step: entries for `summary.json`, and files for the run folder by name."""
        return {}, {}
