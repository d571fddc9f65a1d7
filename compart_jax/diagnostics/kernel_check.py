"""Compares a kernel with the plain loss on the run's own mesh, width and vocabulary, and times it."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax

from compart_jax.diagnostics import stopwatch
from compart_jax.distributed import hosts, sharding
from compart_jax.errors import first_line
from compart_jax.losses import choice
from compart_jax.losses.exact import ExactLoss
from compart_jax.setting import Setting

# On one device. The plain loss needs all their logits.
_MOST_POSITIONS = 2048
# With logits this far apart, the non-targets carry enough of the gradient for a fault in their part to show.
_LOGIT_SPREAD = 4.0
_LOSS_TOLERANCE, _FLOAT32_TOLERANCE, _BFLOAT16_TOLERANCE = 1e-4, 1e-4, 1e-2


class KernelCheck:
    def __init__(self, setting: Setting) -> None:
        self._setting, mesh, config = setting, setting.mesh, setting.config
        rows_on_device = config.train.batch_size // (mesh.size * config.train.microbatches)
        rows = mesh.size * max(1, min(rows_on_device, _MOST_POSITIONS // config.model.context))
        self._shape = rows, config.model.context
        by_rows, whole = sharding.by_rows(mesh), sharding.replicated(mesh)
        of_head = setting.decoder.head(sharding.of_parameters(mesh, setting.decoder.shapes()))
        self._outputs = whole, (by_rows, of_head)
        self._inputs = setting.jit(self._draw, out_shardings=(by_rows, of_head, by_rows, by_rows))()
        plain = setting.jit(self._plain, out_shardings=(by_rows, self._outputs))
        self._expected = plain(*self._inputs)
        self._compare = setting.jit(functools.partial(jax.tree.map, _relative_error))

    def __call__(self, name: str) -> dict[str, Any]:
        setting = self._setting
        kernel = choice.kernel(name, setting.device.platform)
        loss, refusal = ExactLoss(setting.mesh, setting.vocab.size, kernel), None
        try:
            with_grads = setting.jit(jax.value_and_grad(loss.total, (0, 1)), out_shardings=self._outputs)
            training = with_grads.lower(*self._inputs).compile()
            scoring = setting.jit(loss.per_position).lower(*self._inputs[:3]).compile()
        except Exception as error:  # Each compiler refuses under types of its own.
            refusal = first_line(error)
        if refusal := next(filter(None, hosts.gather(refusal)), None):
            return {"ok": False, "refusal": refusal}

        errors = self._compare((scoring(*self._inputs[:3]), training(*self._inputs)), self._expected)
        of_losses, (of_total, of_grads) = jax.device_get(errors)
        # Accelerators round the inputs of float32 products too.
        in_float32 = setting.decoder.dtype == "float32" and setting.device.platform == "cpu"
        tolerance = _FLOAT32_TOLERANCE if in_float32 else _BFLOAT16_TOLERANCE
        loss_error, gradient_error = (float(jnp.max(jnp.array(each))) for each in ((of_losses, of_total), of_grads))
        return {
            "ok": loss_error <= _LOSS_TOLERANCE and gradient_error <= tolerance,
            "loss_error": loss_error,
            "gradient_error": gradient_error,
            "positions": self._shape[0] * self._shape[1],
            "seconds": stopwatch.seconds_each(lambda: training(*self._inputs), about_seconds=1),
            "interpreted": bool(getattr(kernel, "interpret", False)),
        }

    def _draw(self) -> tuple[jax.Array, ...]:
        """Values that bfloat16 holds exactly, so that the logits are the same at any precision."""
        decoder, keys = self._setting.decoder, jax.random.split(jax.random.key(0), 4)
        hidden = jax.random.normal(keys[0], (*self._shape, decoder.width))
        head = jax.random.normal(keys[1], (decoder.table_rows, decoder.width)) * _LOGIT_SPREAD / decoder.width**0.5
        hidden, head = (jax.lax.reduce_precision(x, exponent_bits=8, mantissa_bits=7) for x in (hidden, head))
        targets = jax.random.randint(keys[2], self._shape, 0, decoder.vocab_size)
        return hidden.astype(decoder.dtype), head, targets, jax.random.uniform(keys[3], self._shape)

    def _plain(self, hidden: jax.Array, head: jax.Array, targets: jax.Array, weights: jax.Array) -> tuple:
        def total(hidden: jax.Array, head: jax.Array) -> tuple[jax.Array, jax.Array]:
            logits = jnp.matmul(hidden, head[: self._setting.vocab.size].T, precision="highest")
            logits = sharding.split_rows(self._setting.mesh, logits)
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
            return (weights * losses).sum(), losses

        (loss, losses), grads = jax.value_and_grad(total, (0, 1), has_aux=True)(hidden.astype(jnp.float32), head)
        return losses, (loss, grads)


def _relative_error(found: jax.Array, expected: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.square(found - expected).sum() / jnp.square(expected).sum())
