"""AdamW as the paper has it. Its settings are inputs of the step, so one program serves a whole sweep."""

import math

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from compart_jax.model import Params

Rates = dict[str, np.float32]


def learning_rate(config: ConfigDict, step: int) -> float:
    """The rate of the update that follows `step` finished ones."""
    settings = config.optimizer
    if step < settings.warmup_steps:
        return settings.learning_rate * (step + 1) / (settings.warmup_steps + 1)
    if settings.schedule == "constant":
        return settings.learning_rate
    progress = (step - settings.warmup_steps) / max(1, config.train.steps - settings.warmup_steps)
    remaining = (1 + math.cos(math.pi * progress)) / 2
    return settings.learning_rate * (settings.final_fraction + (1 - settings.final_fraction) * remaining)


def rates(config: ConfigDict, step: int) -> Rates:
    settings = config.optimizer
    return {
        "learning_rate": np.float32(learning_rate(config, step)),
        "weight_decay": np.float32(settings.weight_decay),
        "clip_norm": np.float32(settings.clip_norm),
    }


def init(params: Params) -> optax.OptState:
    return optax.scale_by_adam().init(params)


def update(
    config: ConfigDict, rates: Rates, params: Params, moments: optax.OptState, grads: Params
) -> tuple[Params, optax.OptState, jax.Array]:
    """New parameters and moments, and the gradient's norm before clipping."""
    settings = config.optimizer
    norm = optax.tree.norm(grads)
    clipped = optax.tree.scale(rates["clip_norm"] / jax.numpy.maximum(norm, rates["clip_norm"]), grads)
    directions, moments = optax.scale_by_adam(settings.beta1, settings.beta2, settings.epsilon).update(clipped, moments)

    def moved(param: jax.Array, direction: jax.Array) -> jax.Array:
        decay = rates["weight_decay"] * param if param.ndim >= 2 else 0.0
        return param - rates["learning_rate"] * (direction + decay)

    return jax.tree.map(moved, params, directions), moments, norm
