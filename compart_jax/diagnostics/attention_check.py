"""Compares the run's method of attention, and its gradients, with the plain one in float32."""

from typing import Any

import jax
import jax.numpy as jnp

from compart_jax.distributed import sharding
from compart_jax.losses.trial import relative_error
from compart_jax.model.attention import Attend, plain
from compart_jax.setting import Setting

# The plain method holds all scores of one sequence on each device.
_MOST_POSITIONS, _MOST_KEY_HEADS = 2048, 2
_DOCUMENTS = 4
# Accelerators round the inputs of float32 matmuls too.
_TOLERANCE = 2e-2


def attention(setting: Setting) -> dict[str, Any]:
    model, mesh, decoder = setting.config.model, setting.mesh, setting.decoder
    heads, length = model.width // model.head_size, min(model.context, _MOST_POSITIONS)
    key_heads = min(model.kv_heads or heads, _MOST_KEY_HEADS)
    heads = key_heads * heads // (model.kv_heads or heads)

    def error() -> jax.Array:
        *keys, last_key = jax.random.split(jax.random.key(0), 5)
        shapes = [(mesh.size, count, length, model.head_size) for count in (heads, key_heads, key_heads, heads)]
        inputs = [jax.random.normal(*each, decoder.dtype) for each in zip(keys, shapes, strict=True)]
        opens = jax.random.bernoulli(last_key, _DOCUMENTS / length, (mesh.size, length))
        inputs, documents = sharding.split_rows(mesh, (inputs, opens.cumsum(1) if model.mask_documents else None))

        def with_gradients(attend: Attend, *inputs: jax.Array) -> tuple[jax.Array, ...]:
            mixed, backward = jax.vjp(lambda *x: attend(x[0], x[1], x[2], documents), *inputs[:3])
            return mixed, *backward(inputs[3])

        found = with_gradients(decoder.attend, *inputs)
        with jax.default_matmul_precision("highest"):
            expected = with_gradients(plain.attend, *(x.astype(jnp.float32) for x in inputs))
        return jnp.stack(jax.tree.map(relative_error, found, expected)).max()

    found = float(setting.jit(error)())
    return {"ok": found <= _TOLERANCE, "error": found, "method": setting.attention_method}
