"""The Linen modules of a GPT or Llama-style block. B: sequences, L: positions, D: width, H: heads, K: head size."""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from compart_jax.model import cpu_layers
from compart_jax.model.attention import Attend
from compart_jax.model.config import ModelConfig


class _CpuLayerNorm(nn.Module):
    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        return cpu_layers.layer_norm(x.astype(jnp.float32), jnp.asarray(scale), self.epsilon)


def norm(config: ModelConfig, on_cpu: bool = False, name: str | None = None) -> nn.Module:
    if config.norm == "rmsnorm":
        return nn.RMSNorm(config.norm_epsilon, name=name)
    if on_cpu and "norm" not in config.biases:
        return _CpuLayerNorm(config.norm_epsilon, name=name)
    return nn.LayerNorm(config.norm_epsilon, use_bias="norm" in config.biases, use_fast_variance=False, name=name)


def gelu(x: jax.Array) -> jax.Array:
    """The exact GELU through erf, as PyTorch has it. JAX's own goes through erfc, which costs more."""
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * math.sqrt(0.5)))).astype(x.dtype)


def rope_frequencies(config: ModelConfig) -> np.ndarray:
    """Radians a position, for each pair of dimensions that rotates."""
    size = int(config.head_size * config.rope_fraction)
    frequencies = config.rope_base ** (-np.arange(0, size, 2) / size)
    if not config.rope_scaling:
        return frequencies
    # Llama 3 slows the pairs that turn fewer than `low` times in the original context, and blends up to `high`.
    factor, low, high, original_context = config.rope_scaling
    unscaled = np.clip((frequencies * original_context / (2 * math.pi) - low) / (high - low), 0, 1)
    return frequencies * (unscaled + (1 - unscaled) / factor)


def rotate(x_BxHxLxK: jax.Array, frequencies: np.ndarray) -> jax.Array:
    """Rotary positions. With n frequencies, dimension i pairs with i + n, and those from 2n on stay as they are."""
    return turn(x_BxHxLxK, *cos_and_sin(x_BxHxLxK.shape[-2], frequencies))


def cos_and_sin(length: int, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    angles = np.outer(np.arange(length), frequencies)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def turn(x_BxHxLxK: jax.Array, cos: np.ndarray | jax.Array, sin: np.ndarray | jax.Array) -> jax.Array:
    size, pairs = x_BxHxLxK.shape[-1], cos.shape[-1]
    first, second, *rest = jnp.split(x_BxHxLxK, [pairs, 2 * pairs] if 2 * pairs < size else 2, axis=-1)
    rotated = [first * cos - second * sin, second * cos + first * sin]
    return jnp.concatenate(rotated + rest, axis=-1).astype(x_BxHxLxK.dtype)


class Block(nn.Module):
    """Attention and an MLP. The residual stream stays float32 whatever `dtype` the matmuls use."""

    config: ModelConfig
    attend: Attend
    cpu_norm: bool = False

    @nn.compact
    def __call__(self, x_BxLxD: jax.Array, documents_BxL: jax.Array | None) -> jax.Array:
        sequences, length, width = x_BxLxD.shape
        x_NxD = x_BxLxD.reshape(-1, width)
        attended_NxD = x_NxD + self._attention(x_NxD, sequences, length, documents_BxL)
        mlp_input_NxD = x_NxD if self.config.parallel_residual else attended_NxD
        return (attended_NxD + self._mlp(mlp_input_NxD)).reshape(x_BxLxD.shape)

    def _attention(self, x_NxD: jax.Array, sequences: int, length: int, documents_BxL: jax.Array | None) -> jax.Array:
        config = self.config
        query_width, kv_width = config.heads * config.head_size, config.kv_heads * config.head_size
        qkv = self._dense("qkv", query_width + 2 * kv_width)(norm(config, self.cpu_norm, "attention_norm")(x_NxD))
        queries, keys, values = (
            part.reshape(sequences, length, -1, config.head_size).transpose(0, 2, 1, 3)
            for part in jnp.split(qkv, [query_width, query_width + kv_width], axis=1)
        )
        if config.qk_norm:
            queries = norm(config, self.cpu_norm, "query_norm")(queries).astype(values.dtype)
            keys = norm(config, self.cpu_norm, "key_norm")(keys).astype(values.dtype)
        if config.positions == "rotary":
            queries, keys = (rotate(each, rope_frequencies(config)) for each in (queries, keys))
        if "qkv" in config.biases and length > 1:
            # Such keys can share an offset so large that rounding loses their differences. The softmax ignores it.
            keys -= jax.lax.stop_gradient(keys[:, :, :1])
        mixed = self.attend(
            queries.astype(config.dtype), keys.astype(config.dtype), values.astype(config.dtype), documents_BxL
        )
        project = self._dense("attention_out", x_NxD.shape[1])
        return project(mixed.transpose(0, 2, 1, 3).reshape(-1, query_width))

    def _mlp(self, x_NxD: jax.Array) -> jax.Array:
        config = self.config
        normed = norm(config, self.cpu_norm, "mlp_norm")(x_NxD)
        expanded = self._dense("mlp_in", config.mlp_width)(normed)
        if config.mlp == "swiglu":
            activated = expanded * nn.silu(self._dense("mlp_gate", config.mlp_width)(normed))
        else:
            activated = gelu(expanded) if config.mlp == "gelu" else nn.gelu(expanded, approximate=True)
        return self._dense("mlp_out", x_NxD.shape[1])(activated)

    def _dense(self, name: str, features: int) -> nn.Module:
        config, has_bias = self.config, name.startswith(self.config.biases)
        init = nn.initializers.zeros  # Only for the shape, which Flax checks by tracing it. `initial` draws them.
        if name == "qkv" and has_bias:
            product = functools.partial(_unrounded_product, config.dtype)
            return nn.Dense(features, dtype="float32", kernel_init=init, dot_general=product, name=name)
        return nn.Dense(features, has_bias, config.dtype, kernel_init=init, name=name)


def _unrounded_product(dtype: str, left: jax.Array, right: jax.Array, axes: Any, precision: Any) -> jax.Array:
    """Of operands in `dtype`, but left in float32 until the keys' offset is gone."""
    return jax.lax.dot_general(left.astype(dtype), right.astype(dtype), axes, precision, jnp.float32)
