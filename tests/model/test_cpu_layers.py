"""The layers with written-out gradients, against automatic differentiation of the plain ones."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from compart_jax.model import cpu_layers
from compart_jax.model.attention import plain


def assert_alike(ours, theirs, *inputs):
    def value_and_grads(function):
        value, pull_back = jax.vjp(function, *inputs)
        return value, pull_back(np.random.default_rng(1).standard_normal(value.shape, np.float32))

    found, expected = jax.jit(lambda: (value_and_grads(ours), value_and_grads(theirs)))()
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=2e-5)


def test_layer_norm():
    random, norm = np.random.default_rng(0), nn.LayerNorm(0.01, use_bias=False, use_fast_variance=False)
    inputs = 3 + random.standard_normal((2, 5, 12), np.float32), random.standard_normal(12, np.float32)
    assert_alike(
        lambda x, scale: cpu_layers.layer_norm(x, scale, 0.01),
        lambda x, scale: norm.apply({"params": {"scale": scale}}, x),
        *inputs,
    )


@pytest.mark.parametrize(("kv_heads", "masked"), [(4, False), (2, True)])
def test_attention(kv_heads, masked):
    random = np.random.default_rng(0)
    inputs = [random.standard_normal((3, heads, 9, 6), np.float32) for heads in (4, kv_heads, kv_heads)]
    documents = np.cumsum(random.random((3, 9)) < 0.3, axis=1) if masked else None
    assert_alike(lambda *x: cpu_layers.attend(*x, documents), lambda *x: plain.attend(*x, documents), *inputs)
