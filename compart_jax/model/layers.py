"""The Linen modules of a GPT or Llama-style block. B: rows, L: positions, D: width, H: heads, K: head size."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from compart_jax.model.attention import Attend

INIT_STD = 0.02
ROPE_BASE = 10_000


def norm(kind: str, name: str) -> nn.Module:
    if kind == "rmsnorm":
        return nn.RMSNorm(epsilon=1e-5, name=name)
    return nn.LayerNorm(epsilon=1e-5, use_bias=False, use_fast_variance=False, name=name)


def gelu(x: jax.Array) -> jax.Array:
    """The exact GELU through erf, as PyTorch has it. JAX's own goes through erfc, which costs more."""
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * math.sqrt(0.5)))).astype(x.dtype)


def rotate(x_BxHxLxK: jax.Array) -> jax.Array:
    """Rotary positions, in the layout that pairs dimension i with i + K/2."""
    length, size = x_BxHxLxK.shape[-2:]
    angles = np.outer(np.arange(length), ROPE_BASE ** (-np.arange(0, size, 2) / size))
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    first, second = jnp.split(x_BxHxLxK, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x_BxHxLxK.dtype)


class Block(nn.Module):
    """Attention, then an MLP. The residual stream stays float32 whatever `dtype` the products use."""

    head_size: int
    kv_heads: int
    norm: str
    mlp: str
    mlp_width: int
    residual_std: float
    dtype: str
    attend: Attend

    @nn.compact
    def __call__(self, x_BxLxD: jax.Array, documents_BxL: jax.Array | None) -> jax.Array:
        rows, length, width = x_BxLxD.shape
        x_NxD = x_BxLxD.reshape(-1, width)

        kv_width = self.kv_heads * self.head_size
        qkv = self._dense("qkv", width + 2 * kv_width, INIT_STD)(norm(self.norm, "attention_norm")(x_NxD))
        queries, keys, values = (
            part.reshape(rows, length, -1, self.head_size).transpose(0, 2, 1, 3)
            for part in jnp.split(qkv, [width, width + kv_width], axis=1)
        )
        mixed = self.attend(rotate(queries), rotate(keys), values, documents_BxL)
        x_NxD += self._dense("attention_out", width, self.residual_std)(mixed.transpose(0, 2, 1, 3).reshape(-1, width))

        normed = norm(self.norm, "mlp_norm")(x_NxD)
        expanded = self._dense("mlp_in", self.mlp_width, INIT_STD)(normed)
        if self.mlp == "swiglu":
            activated = expanded * nn.silu(self._dense("mlp_gate", self.mlp_width, INIT_STD)(normed))
        else:
            activated = gelu(expanded)
        x_NxD += self._dense("mlp_out", width, self.residual_std)(activated)
        return x_NxD.reshape(x_BxLxD.shape)

    def _dense(self, name: str, features: int, std: float) -> nn.Module:
        return nn.Dense(features, use_bias=False, dtype=self.dtype, kernel_init=nn.initializers.normal(std), name=name)
