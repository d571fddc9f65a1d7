"""All that an intervention, a metric, a presentation or a study imports and fills in.

In the names of arrays, B counts sequences, L their positions, D the model's width and C the compartments.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from compart_jax.config.spec import Key, Measure, Spec
from compart_jax.data.presenting import Compartment, Language, Presentation
from compart_jax.facts.study import Design, Question, Study
from compart_jax.model import Params
from compart_jax.model.vocab import MARKER, VocabMap
from compart_jax.setting import Setting

if TYPE_CHECKING:
    import optax

__all__ = [
    "MARKER", "Compartment", "ConfigDict", "Design", "Intervention", "Key", "Language", "Measure", "Metric", "Params",
    "Presentation", "Question", "Rows", "Setting", "Spec", "StateView", "StepView", "Study", "VocabMap",
]  # fmt: skip


class Rows(NamedTuple):
    """Int32 base ids (or `MARKER`), and the compartment of each. NumPy on the host, JAX in the step."""

    tokens_BxL: Any
    compartments_BxL: Any


class StepView(NamedTuple):
    """What an intervention sees of the forward pass."""

    params: Params
    vocab: VocabMap
    rows: Rows
    block_outputs: list[jax.Array]  # BxLxD after each layer, for `rows`.
    own_params: Params  # From its `parameters`.
    inputs: Any  # From its `inputs`.
    own_state: Any = None  # From its `initial_own_state`.


class StateView(NamedTuple):
    """What an intervention may change between two steps."""

    params: Params
    adam: "optax.ScaleByAdamState"  # Its `mu` and `nu` are laid out like `params`.
    own_state: Any


class _Part:
    def __init__(self, setting: Setting, config: ConfigDict | None = None) -> None:
        """`config` is the section that the file's `SPEC` declares."""
        self.setting = setting
        if config is not None:
            self.config = config


class Intervention(_Part):
    """Override the hooks that you need. Each must be a pure function of its arguments and the setting."""

    # What `loss` adds to a step, forward and backward.
    flops_per_step: int = 0
    # Its hooks run after those of all others, so that nothing changes the sequences that it writes.
    runs_last: bool = False
    # Set it only if `tie` gives all compartments the same rows of the head, which end in this code of each.
    head_code_CxK: np.ndarray | None = None

    def set_up_run(self) -> None:
        """Slow work that the other hooks need. Every host calls it first, outside `jit`, when a run starts or resumes.

        The constructor would be too early: a sweep builds the interventions of all its points just to check them.
        """

    def see_own_state(self, own_state: Any) -> None:
        """Every host calls it before the step compiles, with the state that the run starts or resumes from."""

    # Once, under `jit`.

    def parameters(self, key: jax.Array) -> Params:
        """Parameters of its own, trained and saved with the model's."""
        return {}

    def initialize(self, params: Params) -> Params:
        """Changes the model's parameters before step 0, after `init.weights` is read."""
        return params

    def initial_own_state(self, params: Params) -> Any:
        """Arrays that are carried from step to step and saved in checkpoints, but not trained."""
        return None

    def optax_transformation(self) -> "optax.GradientTransformation | None":
        """Goes last in the optimizer's chain, so it acts on AdamW's updates. `inputs` is an extra argument to it."""
        return None

    # On each host, ahead of the step. `step` counts the updates that are done.

    def compartment_weights(self, step: int, weights_C: np.ndarray) -> np.ndarray:
        """Each compartment's weight in this step's batch, in place of `data.weights`."""
        return weights_C

    def foresee_weights(self, shares_at: Callable[[int], Sequence[float]]) -> None:
        """Before the first batch, if earlier interventions change the weights. `shares_at(step)` is what they leave."""

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        """Changes this host's sequences, which have these `numbers` in the step's batch."""
        return rows

    def inputs(self, step: int) -> Any:
        """NumPy values for the hooks below, the same on every host. A number passed here needs no recompile."""
        return None

    def changes_state_at(self, step: int) -> bool:
        """Whether `change_state` runs before this step's update."""
        return False

    # Under `jit`, in this order.

    def change_state(self, state: StateView, inputs: Any) -> StateView:
        """Runs after the last step's evaluation and checkpoint, so those never see a state that was just changed."""
        return state

    def tie(self, params: Params, vocab: VocabMap, inputs: Any) -> Params:
        """Copies parameters over others. The loss is taken through the copy, and it is made again after each update.

        Add a parameter named `own_params` or `own_state` to be given that too. Such a tie is also made at the start.
        """
        return params

    def loss(self, view: StepView) -> tuple[jax.Array, dict[str, jax.Array]] | None:
        """A term to add to the loss, and scalars to log."""
        return None

    def observe_rows(self, view: StepView) -> Any:
        """Arrays with an entry for each of `view.rows`, for `next_own_state`."""
        return None

    def next_own_state(self, own_state: Any, params: Params, observed: Any, inputs: Any) -> Any:
        """`params` are the updated ones. `observed` covers the whole batch, whatever the number of microbatches."""
        return own_state

    # On each host, after the last step.

    def conclude_own_state(self, own_state: Any) -> tuple[dict[str, Any], dict[str, bytes]]:
        """Entries for `summary.json`, and files for the run folder by name."""
        return {}, {}


class Metric(_Part):
    def __call__(self, params: Params) -> dict[str, Any]:
        """Numbers, or lists of them, to add to an evaluation's record. Every host calls it."""
        return {}

    def evaluate(self, params: Params, tie: Callable[[Params], Params]) -> dict[str, Any]:
        """Override this instead to take gradients as training does: `tie` makes the run's ties, and `jit` takes it."""
        return self(params)

    def conclude(self, params: Params) -> tuple[dict[str, Any], dict[str, bytes]]:
        """After the last step: entries for `summary.json`, and files for the run folder by name."""
        return {}, {}
