"""Lengthens sequences to whole blocks. Causal attention never lets a real position see what is added."""

import jax
import jax.numpy as jnp


def to_multiple(
    block: int, queries: jax.Array, keys: jax.Array, values: jax.Array, documents_BxL: jax.Array | None
) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array | None]:
    added = (0, -queries.shape[2] % block)
    queries, keys, values = (jnp.pad(x, [(0, 0), (0, 0), added, (0, 0)]) for x in (queries, keys, values))
    return queries, keys, values, None if documents_BxL is None else jnp.pad(documents_BxL, [(0, 0), added])
