"""The loss with full logits, in float64 NumPy, and random inputs to compare it on."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.sharding import Mesh

from compart_jax.distributed import sharding

MESHES = {"one device": (1, 1, 1), "data": (8, 1, 1), "fsdp": (1, 8, 1), "vocab": (1, 1, 8), "all three": (2, 2, 2)}


def mesh(name):
    shape = MESHES[name]
    return Mesh(np.reshape(jax.devices()[: np.prod(shape)], shape), sharding.ALL_AXES)


def inputs(seed, rows, length, width, vocab_size, dtype="float32", spread=1.0, ignored=0.3):
    """Hidden states, a head padded with rows that must not count, targets, and weights of which some are 0."""
    random = np.random.default_rng(seed)
    hidden = jnp.asarray(random.normal(size=(rows, length, width)), dtype)
    head = spread * random.normal(size=(-(-vocab_size // 8) * 8, width)) / np.sqrt(width)
    head = jnp.asarray(head, dtype).astype(jnp.float32)
    weights = random.uniform(size=(rows, length)) * (random.uniform(size=(rows, length)) >= ignored)
    return hidden, head, random.integers(vocab_size, size=(rows, length), dtype=np.int32), weights.astype(np.float32)


def reference(hidden, head, targets, weights, vocab_size):
    """Each position's loss, and the gradients of their weighted sum."""
    hidden, head = np.asarray(hidden, np.float64), np.asarray(head, np.float64)
    log_p = scipy.special.log_softmax(hidden @ head[:vocab_size].T, axis=-1)
    one_hot = np.arange(vocab_size) == targets[..., None]
    logit_grad = weights[..., None] * (np.exp(log_p) - one_hot)
    head_grad = np.zeros_like(head)
    head_grad[:vocab_size] = np.einsum("blv,bld->vd", logit_grad, hidden)
    return -(log_p * one_hot).sum(-1), logit_grad @ head[:vocab_size], head_grad


def assert_near(actual, expected, tolerance):
    """Within `tolerance` of the largest expected value."""
    scale = max(np.abs(expected).max(), 1e-3)
    np.testing.assert_allclose(np.asarray(actual, np.float64), expected, rtol=0, atol=tolerance * scale)
