"""Attention in plain XLA that holds one block of scores at a time, as FlashAttention does.

The forward pass keeps a running softmax, and the backward pass computes each block's weights again from the saved
log-sum-exp. Blocks above the diagonal are skipped. N: blocks, R: positions in a block.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from compart_jax.model.attention import padding, plain

# Finite, so that a block which a query cannot see makes no NaN. The query's own block comes last and outweighs it.
_MASKED = -1e30


class _Inputs(NamedTuple):
    """NxBxHxRxK, and NxBxR for the documents."""

    queries: jax.Array
    keys: jax.Array
    values: jax.Array
    documents: jax.Array | None

    def scores(self, i: jax.Array, j: jax.Array) -> jax.Array:
        """Of the queries of block i for the keys of block j."""
        block, size = self.queries.shape[-2:]
        visible = i * block + jnp.arange(block)[:, None] >= j * block + jnp.arange(block)
        if self.documents is not None:
            visible &= self.documents[i][:, None, :, None] == self.documents[j][:, None, None, :]
        return jnp.where(visible, _matmul("qk,lk->ql", self.queries[i], self.keys[j]) / math.sqrt(size), _MASKED)


def attend(
    queries: jax.Array, keys: jax.Array, values: jax.Array, documents_BxL: jax.Array | None, block: int = 256
) -> jax.Array:
    count, heads, length, size = queries.shape
    keys, values = plain.for_each_head(keys, heads), plain.for_each_head(values, heads)
    *padded, documents = padding.to_multiple(block, queries, keys, values, documents_BxL)
    queries, keys, values = (jnp.moveaxis(x.reshape(count, heads, -1, block, size), 2, 0) for x in padded)
    documents = None if documents is None else documents.reshape(count, -1, block).swapaxes(0, 1)
    mixed = _mix(_Inputs(queries, keys, values, documents))
    return jnp.moveaxis(mixed, 0, 2).reshape(count, heads, -1, size)[:, :, :length]


def _matmul(axes: str, left: jax.Array, right: jax.Array) -> jax.Array:
    batched = "..." + axes.replace(",", ",...").replace("->", "->...")
    return jnp.einsum(batched, left.astype(right.dtype), right, preferred_element_type=jnp.float32)


@jax.custom_vjp
def _mix(inputs: _Inputs) -> jax.Array:
    return _forward(inputs)[0]


def _forward(inputs: _Inputs) -> tuple[jax.Array, tuple]:
    def of_queries(i: jax.Array) -> tuple[jax.Array, jax.Array]:
        def add_keys(j: jax.Array, sums: tuple) -> tuple:
            old_shift, total, mixed = sums
            scores = inputs.scores(i, j)
            shift = jnp.maximum(old_shift, scores.max(-1, keepdims=True))
            fading, weights = jnp.exp(old_shift - shift), jnp.exp(scores - shift)
            total = fading * total + weights.sum(-1, keepdims=True)
            return shift, total, fading * mixed + _matmul("ql,lk->qk", weights, inputs.values[j])

        zeros = jnp.zeros(inputs.queries.shape[1:])
        shift, total, mixed = lax.fori_loop(0, i + 1, add_keys, (zeros[..., :1] + _MASKED, zeros[..., :1], zeros))
        return mixed / total, shift + jnp.log(total)

    mixed, log_totals = lax.map(of_queries, jnp.arange(len(inputs.queries)))
    mixed = mixed.astype(inputs.values.dtype)
    return mixed, (inputs, mixed, log_totals)


def _backward(saved: tuple, mixed_grad: jax.Array) -> tuple[_Inputs]:
    inputs, mixed, log_totals = saved
    blocks, size = len(inputs.queries), inputs.queries.shape[-1]
    # For each query, the gradient of its weights averaged under those weights.
    mean_grads = (mixed.astype(jnp.float32) * mixed_grad).sum(-1, keepdims=True)

    def of_keys(query_grads: jax.Array, j: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
        def add_queries(i: jax.Array, grads: tuple) -> tuple:
            query_grads, key_grad, value_grad = grads
            weights = jnp.exp(inputs.scores(i, j) - log_totals[i])
            weight_grads = _matmul("qk,lk->ql", mixed_grad[i], inputs.values[j])
            score_grads = weights * (weight_grads - mean_grads[i]) / math.sqrt(size)
            query_grad = query_grads[i] + _matmul("ql,lk->qk", score_grads, inputs.keys[j])
            return (
                lax.dynamic_update_index_in_dim(query_grads, query_grad, i, 0),
                key_grad + _matmul("ql,qk->lk", score_grads, inputs.queries[i]),
                value_grad + _matmul("ql,qk->lk", weights, mixed_grad[i]),
            )

        zeros = jnp.zeros(inputs.keys.shape[1:])
        query_grads, *others = lax.fori_loop(j, blocks, add_queries, (query_grads, zeros, zeros))
        return query_grads, others

    query_grads, others = lax.scan(of_keys, jnp.zeros(inputs.queries.shape), jnp.arange(blocks))
    queries, keys, values = (grad.astype(mixed.dtype) for grad in (query_grads, *others))
    return (_Inputs(queries, keys, values, None),)


_mix.defvjp(_forward, _backward)
