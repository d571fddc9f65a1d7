"""Adds rows into a table in a fixed order, for a GPU. N: rows that are added, V: rows of the table, D: width.

A GPU's scatter-add is atomic, so its rounding differs from run to run. XLA's repeatable one sorts all N x D elements.
This sorts the N ids, and sums each id's rows with matmuls.
"""

import jax
import jax.numpy as jnp

_BLOCK = 64


def sum_by_id(ids_N: jax.Array, rows_NxD: jax.Array, count: int) -> jax.Array:
    """The float32 sum of the rows of each id below `count`. Other ids are left out."""
    order_N = jnp.argsort(ids_N)
    ids_N, wanted_V = ids_N[order_N], jnp.arange(count)
    last_V = jnp.maximum(jnp.searchsorted(ids_N, wanted_V, "right", method="scan_unrolled") - 1, 0)
    sums_NxD = _running_sums(ids_N, rows_NxD[order_N].astype(jnp.float32))
    return jnp.where((ids_N[last_V] == wanted_V)[:, None], sums_NxD[last_V], 0.0)


def _running_sums(ids_N: jax.Array, rows_NxD: jax.Array) -> jax.Array:
    """For sorted ids: each row plus the earlier ones of its id."""
    count, width = rows_NxD.shape
    padding = (0, -count % _BLOCK)
    ids = jnp.pad(ids_N, padding, mode="edge").reshape(-1, _BLOCK)
    rows = jnp.pad(rows_NxD, [padding, (0, 0)]).reshape(-1, _BLOCK, width)
    summed = (ids[:, :, None] == ids[:, None, :]) & jnp.tri(_BLOCK, dtype=bool)
    sums = jnp.matmul(summed.astype(rows.dtype), rows, precision="highest")
    if len(ids) > 1:
        # An id's rows may go on from the end of the block before, or of several.
        ends, carried = ids[:-1, -1], _running_sums(ids[:-1, -1], sums[:-1, -1])
        sums += jnp.pad(
            jnp.where((ids[1:] == ends[:, None])[..., None], carried[:, None], 0.0), [(1, 0), (0, 0), (0, 0)]
        )
    return sums.reshape(-1, width)[:count]


def read_or_zero(table_VxD: jax.Array, ids: jax.Array) -> jax.Array:
    """`table[ids]`, with zeros for an id outside the table."""
    return table_VxD.at[ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)


@jax.custom_vjp
def look_up(table_VxD: jax.Array, ids: jax.Array) -> jax.Array:
    """`read_or_zero`, whose gradient is summed in a fixed order."""
    return read_or_zero(table_VxD, ids)


def _backward(saved: tuple[jax.Array, jax.Array], grads: jax.Array) -> tuple[jax.Array, None]:
    table_VxD, ids = saved
    count, width = table_VxD.shape
    return sum_by_id(ids.reshape(-1), grads.reshape(-1, width), count).astype(table_VxD.dtype), None


look_up.defvjp(lambda *inputs: (read_or_zero(*inputs), inputs), _backward)
