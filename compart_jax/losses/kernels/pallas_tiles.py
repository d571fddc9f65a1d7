"""The steps that the TPU's and the GPU's Pallas kernels share.

A first sweep keeps a running softmax of each position's non-target logits, and the mean of their rows of the head,
which is the gradient of its hidden state. A second computes the logits again for the gradient of the head. Each sum
has one owner and a fixed order, so a result repeats bit for bit.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from compart_jax.losses.kernels.interface import MASKED, Combine, NonTargets, Positions

# Far above a masked logit, whose exponential is therefore 0 even before the first non-target.
FIRST_SHIFT = MASKED / 2


class Sums(NamedTuple):
    """With e = exp(logit - shift) over the non-targets so far: the shift, sum(e), and e @ head where it is wanted."""

    shift: jax.Array
    total: jax.Array
    weighted_rows: jax.Array | None = None


def matmul(left: jax.Array, right: jax.Array, axes: tuple[int, int]) -> jax.Array:
    """The float32 product of two matrices, summed over one axis of each."""
    # Mosaic refuses a raised `jax_default_matmul_precision` for bfloat16, where it would change nothing.
    precision = None if left.dtype == jnp.float32 else lax.Precision.DEFAULT
    return lax.dot_general(left, right, ((axes[:1], axes[1:]), ((), ())), precision, preferred_element_type=jnp.float32)


def exp(x: jax.Array) -> jax.Array:
    """In base 2 it is one instruction of a GPU, where Triton's `exp` takes several."""
    return jnp.exp2(x * math.log2(math.e))


def mask(logits: jax.Array, first_id: jax.Array, targets: jax.Array, used_rows: jax.Array, id_axis: int) -> jax.Array:
    """Masks all but the non-targets in a tile whose ids run along `id_axis`."""
    ids = first_id + lax.broadcasted_iota(jnp.int32, logits.shape, id_axis)
    return jnp.where((ids < used_rows) & (ids != targets), logits, MASKED)


def add_tile(sums: Sums, logits: jax.Array, rows_TxD: jax.Array, id_axis: int) -> Sums:
    """Takes in a tile of masked logits. All arrays have their positions along the other axis."""
    shift = jnp.maximum(sums.shift, logits.max(id_axis, keepdims=True))
    fading, exponentials = exp(sums.shift - shift), exp(logits - shift)
    total = fading * sums.total + exponentials.sum(id_axis, keepdims=True)
    if sums.weighted_rows is None:
        return Sums(shift, total)
    exponentials = exponentials.astype(rows_TxD.dtype)
    added = matmul(exponentials, rows_TxD, (1, 0)) if id_axis else matmul(rows_TxD, exponentials, (0, 0))
    return Sums(shift, total, fading * sums.weighted_rows + added)


def logit_grads(logits: jax.Array, log_totals: jax.Array, weights: jax.Array, dtype: jnp.dtype) -> jax.Array:
    return (weights * exp(logits - log_totals)).astype(dtype)


def settle(sums: Sums, positions: Positions, combine: Combine) -> tuple[NonTargets, jax.Array]:
    """What the first sweep gives, and the log of each position's softmax denominator for the second."""
    log_sum_N = combine(jnp.maximum(sums.shift + jnp.log(sums.total), MASKED))
    log_totals_N = jnp.logaddexp(log_sum_N, positions.target_logits_N)
    if sums.weighted_rows is None:
        return NonTargets(log_sum_N), log_totals_N
    scale_N = positions.weights_N * jnp.exp(sums.shift - log_totals_N)
    return NonTargets(log_sum_N, scale_N[:, None] * sums.weighted_rows), log_totals_N


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def pad(x: jax.Array, *multiples: int) -> jax.Array:
    """Zeros after the leading axes, up to these multiples. A position added so has no weight."""
    ends = [round_up(size, multiple) - size for size, multiple in zip(x.shape, multiples, strict=False)]
    return jnp.pad(x, [(0, end) for end in ends] + [(0, 0)] * (x.ndim - len(ends)))


def trim(found: NonTargets, count: int, head_shape: tuple[int, ...]) -> NonTargets:
    """A result without what `pad` added."""
    if found.hidden_grad_NxD is None or found.head_grad_VxD is None:
        return NonTargets(found.log_sum_N[:count])
    rows, width = head_shape
    return NonTargets(
        found.log_sum_N[:count], found.hidden_grad_NxD[:count, :width], found.head_grad_VxD[:rows, :width]
    )
