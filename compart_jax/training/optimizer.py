"""AdamW as the paper has it. Its hyperparameters are inputs of the step, so one program serves a whole sweep.

`config` is the `optimizer` section throughout.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from compart_jax.model import Params

Hyperparameters = dict[str, np.float32]


def learning_rate(config: ConfigDict, step: int, last_step: int) -> float:
    """The rate of the update that follows `step` finished ones."""
    if step < config.warmup_steps:
        return config.learning_rate * (step + 1) / (config.warmup_steps + 1)
    if config.schedule == "constant":
        return config.learning_rate
    progress = (step - config.warmup_steps) / max(1, last_step - config.warmup_steps)
    remaining = (1 + math.cos(math.pi * progress)) / 2
    return config.learning_rate * (config.final_fraction + (1 - config.final_fraction) * remaining)


def hyperparameters(config: ConfigDict, step: int, last_step: int) -> Hyperparameters:
    return {
        "learning_rate": np.float32(learning_rate(config, step, last_step)),
        "weight_decay": np.float32(config.weight_decay),
        "clip_norm": np.float32(config.clip_norm),
    }


def init(params: Params) -> optax.ScaleByAdamState:
    return optax.scale_by_adam().init(params)


def updates(
    config: ConfigDict, hyperparameters: Hyperparameters, grads: Params, adam: optax.ScaleByAdamState, params: Params
) -> tuple[Params, optax.ScaleByAdamState, jax.Array]:
    """What to add to the parameters, Adam's next state, and the gradient's norm before clipping."""
    norm, limit = optax.tree.norm(grads), hyperparameters["clip_norm"]
    adamw = optax.chain(
        # Optax's own clipping would take the norm again, and round otherwise than stored runs did.
        optax.scale(limit / jnp.maximum(norm, limit)),
        optax.scale_by_adam(config.beta1, config.beta2, config.epsilon),
        optax.add_decayed_weights(hyperparameters["weight_decay"], jax.tree.map(lambda x: x.ndim >= 2, params)),
        optax.scale_by_learning_rate(hyperparameters["learning_rate"]),
    )
    # Adam is the only link with a state.
    clip, _, *others = adamw.init(params)
    changes, (_, adam, *_) = adamw.update(grads, (clip, adam, *others), params)
    return changes, adam, norm
