"""Active forgetting (Chen et al. 2023): the embeddings start afresh every K steps, while the layers train on.

The layers then cannot lean on any one assignment of vectors to tokens, which may free them from the compartments.
"""

from typing import Any

import jax
import numpy as np
import optax

from compart_jax import draws
from compart_jax.hooks import Intervention, Key, Params, Spec, StateView

SPEC = Spec(
    {
        "every": Key(
            0,
            "K, the steps after which the embedding, the head and their Adam moments start afresh. 0 is off.",
            least=0,
            label="forgetting every {} steps",
            axis="steps between resets, K",
        ),
        "until": Key(int, "No reset comes after this step. Unset, they go on.", least=0, label="last reset by {}"),
    },
    switch="every",
    word="forgetting{}",
)


class ActiveForgetting(Intervention):
    def changes_state_at(self, step: int) -> bool:
        return step > 0 and step == self._last_reset(step)

    def inputs(self, step: int) -> dict[str, Any]:
        reset = self._last_reset(step)
        return {
            "seed": np.uint32(draws.derive_seed(self.setting.config.init.seed, f"forgetting at {reset}")),
            "rate": np.float32(self._start_up(step - reset) / self._start_up(step)),
        }

    def change_state(self, state: StateView, inputs: dict[str, Any]) -> StateView:
        drawn = self.setting.decoder.init(jax.random.key(inputs["seed"]))
        fresh = {name: drawn[name] for name in self.setting.decoder.tables}
        zeros = optax.tree.zeros_like(fresh)
        adam = state.adam._replace(mu=state.adam.mu | zeros, nu=state.adam.nu | zeros)
        return state._replace(params=state.params | fresh, adam=adam)

    def optax_transformation(self) -> optax.GradientTransformation:
        def update(updates: Params, state: Any, params: Params, *, inputs: dict[str, Any]) -> tuple[Params, Any]:
            return updates | {name: inputs["rate"] * updates[name] for name in self.setting.decoder.tables}, state

        return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)

    def _last_reset(self, step: int) -> int:
        until = step if self.config.until is None else min(step, self.config.until)
        return until // self.config.every * self.config.every

    def _start_up(self, step: int) -> float:
        """Warm-up times Adam's bias correction. Both go by the run's step, so fresh tables need them begun again."""
        settings = self.setting.config.optimizer
        correction = (1 - settings.beta2 ** (step + 1)) ** 0.5 / (1 - settings.beta1 ** (step + 1))
        return correction * min(1, (step + 1) / (settings.warmup_steps + 1))


intervention = ActiveForgetting
