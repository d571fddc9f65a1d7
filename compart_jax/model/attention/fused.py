"""JAX's own attention kernels for accelerators, each for the sequences of one device.

Pallas is slow to import and most runs do not need it, so each function imports its own kernel.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from compart_jax.model.attention import padding, plain

# The head sizes for which each kernel is in wide use.
_TPU_HEADS, _GPU_HEADS = (64, 128), (16, 32, 64, 128)
# Triton needs an NVIDIA GPU from Ampere on.
_LEAST_CAPABILITY = 8


def for_device(device: Any, head_size: int) -> Callable | None:
    if device.platform == "tpu":
        return on_tpu if head_size in _TPU_HEADS else None
    if device.platform != "gpu" or head_size not in _GPU_HEADS:
        return None
    major = device.compute_capability.partition(".")[0]  # An AMD GPU gives a name.
    return on_gpu if major.isdecimal() and int(major) >= _LEAST_CAPABILITY else None


def on_tpu(
    queries: jax.Array, keys: jax.Array, values: jax.Array, documents_BxL: jax.Array | None, interpret: bool = False
) -> jax.Array:
    """Splash attention."""
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    heads, length, size = queries.shape[1:]
    queries, keys, values, documents_BxL = padding.to_multiple(128, queries, keys, values, documents_BxL)
    padded = queries.shape[2]
    block = math.gcd(padded, 512)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([splash.CausalMask((padded, padded))] * heads),
        block_sizes=splash.BlockSizes(
            block, block, block_q_dkv=block, block_kv_dkv=block, block_q_dq=block, block_kv_dq=block
        ),
        interpret=interpret,
    )
    segments = None if documents_BxL is None else splash.SegmentIds(documents_BxL, documents_BxL)
    scaled = (queries.astype(jnp.float32) / math.sqrt(size)).astype(queries.dtype)
    return jax.vmap(kernel)(scaled, keys, values, segments)[:, :, :length]


def on_gpu(
    queries: jax.Array,
    keys: jax.Array,
    values: jax.Array,
    documents_BxL: jax.Array | None,
    interpret: bool = False,
) -> jax.Array:
    """FlashAttention in Pallas."""
    from jax.experimental.pallas.ops.gpu import attention

    heads, length, size = queries.shape[1:]
    keys, values = plain.for_each_head(keys, heads), plain.for_each_head(values, heads)
    # Some GPUs have only 99 kB of shared memory for the blocks in flight.
    block = 64 if size * queries.dtype.itemsize <= 128 else 32
    *padded, documents_BxL = padding.to_multiple(block, queries, keys, values, documents_BxL)
    mixed = attention.mha(
        *(x.swapaxes(1, 2) for x in padded),
        documents_BxL,
        sm_scale=1 / math.sqrt(size),
        causal=True,
        block_sizes=attention.BlockSizes(*[block] * 6),
        interpret=interpret,
    )
    return mixed.swapaxes(1, 2)[:, :, :length]
