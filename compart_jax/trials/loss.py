"""Compares a kernel with the plain loss on a run's own mesh, batch, width and vocabulary, and times it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from etils import epy
from jax.sharding import Mesh

from compart_jax.distributed import sharding, stopwatch
from compart_jax.losses.exact import ExactLoss
from compart_jax.losses.kernels.interface import Kernel
from compart_jax.model import Decoder
from compart_jax.trials import common

with epy.lazy_imports():  # A plan does not need it.
    import optax

# On one device. The plain loss needs all their logits.
_MOST_CHECKED_POSITIONS = 1024
# With logits this far apart, the non-targets carry enough of the gradient for a fault in their part to show.
_LOGIT_SPREAD = 4.0
_LOSS_TOLERANCE, _GRADIENT_TOLERANCES = 1e-4, {"float32": 1e-4, "bfloat16": 1e-2}
_SECONDS = 0.3


class LossTrial:
    """For microbatches of `shape`, sequences by positions."""

    def __init__(self, mesh: Mesh, decoder: Decoder, shape: tuple[int, int]) -> None:
        self._mesh, self._decoder, self._shape = mesh, decoder, shape
        # Odd, so that the checked positions fall all over a kernel's blocks.
        self._stride = -(-shape[0] * shape[1] // (mesh.size * _MOST_CHECKED_POSITIONS)) | 1
        by_rows, self._whole = sharding.by_rows(mesh), sharding.replicated(mesh)
        of_head = decoder.head(sharding.of_parameters(mesh, decoder.shapes()))
        self._outputs = self._whole, (by_rows, of_head)
        draw = self._jit(self._draw, (by_rows, of_head, *[by_rows] * 3))
        *self._inputs, self._weights, self._checked_weights = draw()
        self._expected = self._jit(self._plain, (by_rows, self._outputs))(*self._inputs, self._weights)
        self._compare = self._jit(self._errors, self._whole)

    def __call__(self, kernel: Kernel) -> common.Finding:
        loss = ExactLoss(self._mesh, self._decoder.vocab_size, kernel)

        def run() -> tuple:
            with_grads = self._jit(jax.value_and_grad(loss.total, (0, 1)), self._outputs)
            training = with_grads.lower(*self._inputs, self._weights).compile()
            losses = self._jit(loss.per_position, self._whole)(*self._inputs)
            return training, (losses, training(*self._inputs, self._checked_weights))

        outcome, refusal = common.attempt(run)
        if refusal:
            return {"ok": False, "refusal": refusal}
        training, results = outcome
        loss_error, gradient_error = map(float, self._compare(results, self._expected))
        memory = training.memory_analysis()
        return {
            "ok": loss_error <= _LOSS_TOLERANCE and gradient_error <= _GRADIENT_TOLERANCES[self._decoder.dtype],
            "loss_error": loss_error,
            "gradient_error": gradient_error,
            "positions": self._shape[0] * self._shape[1],
            "seconds": stopwatch.seconds_each(lambda: training(*self._inputs, self._weights), _SECONDS),
            "scratch_bytes": memory.temp_size_in_bytes if memory else 0,
            "interpreted": bool(getattr(kernel, "interpret", False)),
        }

    def _jit(self, function: Callable, out_shardings: Any) -> Any:
        return common.jit(function, self._mesh, self._decoder.dtype, out_shardings)

    def _checked(self, x: jax.Array) -> jax.Array:
        """Evenly spaced positions of each device's sequences."""
        return x.reshape(self._mesh.size, -1, *x.shape[2:])[:, :: self._stride]

    def _draw(self) -> tuple[jax.Array, ...]:
        """Hidden states, head, targets, weights, and the weights of the checked positions alone."""
        decoder, keys = self._decoder, jax.random.split(jax.random.key(0), 4)
        hidden = jax.random.normal(keys[0], (*self._shape, decoder.width))
        head = jax.random.normal(keys[1], (decoder.table_rows, decoder.width)) * _LOGIT_SPREAD / decoder.width**0.5
        # Values that bfloat16 holds exactly give the same logits at any precision.
        hidden, head = (jax.lax.reduce_precision(x, exponent_bits=8, mantissa_bits=7) for x in (hidden, head))
        targets = jax.random.randint(keys[2], self._shape, 0, decoder.vocab_size)
        weights = jax.random.uniform(keys[3], self._shape).reshape(self._mesh.size, -1)
        checked = jnp.where(jnp.arange(weights.shape[1]) % self._stride == 0, weights, 0)
        return hidden.astype(decoder.dtype), head, targets, weights.reshape(self._shape), checked.reshape(self._shape)

    def _plain(self, hidden: jax.Array, head: jax.Array, targets: jax.Array, weights: jax.Array) -> tuple:
        hidden, targets, weights = map(self._checked, (hidden, targets, weights))

        def total(hidden: jax.Array, head: jax.Array) -> tuple[jax.Array, jax.Array]:
            logits = jnp.matmul(hidden, head[: self._decoder.vocab_size].T, precision="highest")
            losses = optax.softmax_cross_entropy_with_integer_labels(sharding.split_rows(self._mesh, logits), targets)
            return (weights * losses).sum(), losses

        (loss, losses), grads = jax.value_and_grad(total, (0, 1), has_aux=True)(hidden.astype(jnp.float32), head)
        return losses, (loss, grads)

    def _errors(self, results: tuple, expected: tuple) -> tuple[jax.Array, jax.Array]:
        """The largest relative error in the losses, and in the gradients."""
        losses, (total, (hidden_grad, head_grad)) = results
        found = self._checked(losses), (total, (self._checked(hidden_grad), head_grad))
        of_losses, (of_total, of_grads) = jax.tree.map(common.relative_error, found, expected)
        return jnp.maximum(of_losses, of_total), jnp.maximum(*of_grads)
