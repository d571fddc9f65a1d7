"""Draws the parameters. A few loops draw them all, since each loop takes long to compile."""

import collections
import hashlib
import math
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

_STD = 0.02


def draw(
    key: jax.Array, shapes: Mapping[str, jax.ShapeDtypeStruct], outside_blocks: Sequence[str], layers: int
) -> dict[str, jax.Array]:
    """`shapes` has names such as `block_0/qkv/kernel`."""
    # Flax derives a key from a module's path and the parameter's place in it. Stored runs' seeds rest on that.
    labels = {name: chr(place) for place, name in enumerate(outside_blocks, 1)}
    labels |= {name: "".join(name.split("/")[:-1]) + chr(1) for name in shapes if name.endswith("/kernel")}
    hashes = np.array(
        [int.from_bytes(hashlib.sha1(label.encode()).digest()[:4]) for label in labels.values()], "uint32"
    )
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, hashes)
    # A shorter draw is the start of a longer one, so all of the blocks' arrays can share a loop.
    in_blocks = max(shapes[name].size for name in labels if name not in outside_blocks)
    by_size: dict[int, dict[str, int]] = collections.defaultdict(dict)
    for index, name in enumerate(labels):
        by_size[max(shapes[name].size, in_blocks)][name] = index

    params = {
        name: jnp.full(x.shape, name.endswith("/scale"), x.dtype) for name, x in shapes.items() if name not in labels
    }
    for size, indices in by_size.items():
        stds = [_STD / math.sqrt(2 * layers) if name.endswith("_out/kernel") else _STD for name in indices]
        drawn = _normal(keys[np.array(list(indices.values()))], np.array(stds, np.float32), size)
        for name, row in zip(indices, jnp.unstack(drawn), strict=True):
            params[name] = row[: shapes[name].size].reshape(shapes[name].shape)
    return params


def _normal(keys_N: jax.Array, stds_N: np.ndarray, size: int) -> jax.Array:
    return jax.lax.map(lambda each: jax.nn.initializers.normal(each[1])(each[0], (size,)), (keys_N, stds_N))
