"""Draws whole sequences from the decoder on the device, a position at a time, with a cache of keys and values.

C: compartments, B: sequences of each, L: positions, V: base ids, D: width, H: key heads, K: head size.
"""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp

from compart_jax.model import layers
from compart_jax.model.decoder import Decoder, Params


def sample(
    decoder: Decoder, params: Params, key: jax.Array, own_ids_CxV: jax.Array, first_CxB: jax.Array, length: int
) -> tuple[jax.Array, jax.Array]:
    """CxBxL joint ids, each among its compartment's own, from `first` on. And CxBxLxD, what the head read."""
    config, (compartments, sequences) = decoder.config, first_CxB.shape
    head_CxVxD = decoder.head(params)[own_ids_CxV].astype(config.dtype)
    empty = jnp.zeros((length, first_CxB.size, config.kv_heads, config.head_size), config.dtype)

    def advance(carried: Any, position: jax.Array) -> tuple[Any, tuple[jax.Array, jax.Array]]:
        ids_CxB, starts_N, caches = carried
        x_CxBxD = params["embedding"][ids_CxB]
        if config.compartment_vectors:
            x_CxBxD += params["compartment_vectors"][:, None]
        if config.positions == "learned":
            x_CxBxD += params["positions"][position]
        starts_N = jnp.where(jnp.isin(ids_CxB.ravel(), jnp.array(config.document_starts, int)), position, starts_N)
        is_visible_LxN = (jnp.arange(length)[:, None] >= starts_N) & (jnp.arange(length)[:, None] <= position)
        x_Nx1xD, caches = x_CxBxD.reshape(-1, 1, config.width), list(caches)
        for index in range(config.layers):
            block = params[f"block_{index}"]
            x_Nx1xD, caches[index] = _block(decoder, block, x_Nx1xD, caches[index], position, is_visible_LxN)
        hidden_CxBxD = decoder.read_out(params, x_Nx1xD).reshape(compartments, sequences, -1)
        logits_CxBxV = jnp.einsum("cbd,cvd->cbv", hidden_CxBxD, head_CxVxD, preferred_element_type=jnp.float32)
        drawn_CxB = jax.random.categorical(jax.random.fold_in(key, position), logits_CxBxV)
        return (jnp.take_along_axis(own_ids_CxV, drawn_CxB, axis=1), starts_N, caches), (ids_CxB, hidden_CxBxD)

    start = first_CxB, jnp.zeros(first_CxB.size, jnp.int32), [(empty, empty)] * config.layers
    ids_LxCxB, hidden_LxCxBxD = jax.lax.scan(advance, start, jnp.arange(length))[1]
    return jnp.moveaxis(ids_LxCxB, 0, 2), jnp.moveaxis(hidden_LxCxBxD, 0, 2)


def _block(
    decoder: Decoder, params: Params, x_Nx1xD: jax.Array, cache: Any, position: jax.Array, is_visible_LxN: jax.Array
) -> tuple[jax.Array, Any]:
    config = decoder.config

    def attend(queries: jax.Array, keys: jax.Array, values: jax.Array, _: Any) -> jax.Array:
        nonlocal cache
        if config.positions == "rotary":
            tables = layers.cos_and_sin(len(is_visible_LxN), layers.rope_frequencies(config))
            cos, sin = (jnp.asarray(each)[position] for each in tables)
            queries, keys = (layers.turn(each, cos, sin) for each in (queries, keys))
        cache = tuple(old.at[position].set(new[:, :, 0]) for old, new in zip(cache, (keys, values), strict=True))
        grouped_NxHxGxK = queries.reshape(len(queries), config.kv_heads, -1, config.head_size)
        scores_LxNxHxG = jnp.sum(cache[0][:, :, :, None] * grouped_NxHxGxK, axis=-1, dtype=jnp.float32)
        weights = jax.nn.softmax(scores_LxNxHxG / math.sqrt(config.head_size), 0, is_visible_LxN[..., None, None])
        return jnp.sum(weights[..., None] * cache[1][:, :, :, None], axis=0).reshape(queries.shape).astype(config.dtype)

    # A block would rotate its one position as if it were the first.
    block = layers.Block(dataclasses.replace(config, positions="learned"), attend)
    x_Nx1xD = jnp.asarray(block.apply({"params": params}, x_Nx1xD, None))
    return x_Nx1xD, cache
