"""Causal attention. B: sequences, H: heads, L: positions, K: head size."""

import math

import jax
import jax.numpy as jnp


def attend(queries: jax.Array, keys: jax.Array, values: jax.Array, documents_BxL: jax.Array | None) -> jax.Array:
    """Causal attention over BxHxLxK arrays, with a float32 softmax. Neighbouring query heads may share a key head."""
    heads, length, size = queries.shape[1:]
    if keys.shape[1] < heads:
        keys, values = (jnp.repeat(x, heads // x.shape[1], axis=1) for x in (keys, values))
    scores = jnp.einsum("bhqk,bhlk->bhql", queries, keys, preferred_element_type=jnp.float32) / math.sqrt(size)
    visible = jnp.tril(jnp.ones((length, length), bool))
    if documents_BxL is not None:
        visible &= documents_BxL[:, None, :, None] == documents_BxL[:, None, None, :]
    weights = jax.nn.softmax(jnp.where(visible, scores, -jnp.inf))
    return jnp.einsum("bhql,bhlk->bhqk", weights.astype(values.dtype), values)
