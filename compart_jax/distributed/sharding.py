"""The device mesh, and how parameters and batches lie on it. One device is the trivial mesh."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from ml_collections import ConfigDict

from compart_jax.errors import UserError
from compart_jax.model import Decoder
from compart_jax.model.decoder import TABLES

DATA, FSDP, VOCAB = ALL_AXES = ("data", "fsdp", "vocab")
# Rows are split over every device, so no axis repeats the blocks' work.
ROWS = P(ALL_AXES)

# A parameter, its gradient and Adam's two moments.
_BYTES_PER_PARAMETER = 16
# An eighth of the smallest TPU chip's memory.
_STATE_BYTES_PER_DEVICE = 2 * 2**30


def make_mesh(config: ConfigDict, decoder: Decoder, devices: Sequence[Any]) -> Mesh:
    """The mesh for a run, checked against its batch. Only the data axis crosses between slices."""
    count, train = len(devices), config.train
    if train.batch_size % (count * train.microbatches):
        parts = f" in each of {train.microbatches} microbatches" if train.microbatches > 1 else ""
        multiple = count * train.microbatches
        raise UserError(
            f"train.batch_size={train.batch_size} does not divide over {count} devices{parts}. "
            f"Use a multiple of {multiple}."
        )
    slices = len({getattr(device, "slice_index", 0) for device in devices}) if devices[0].platform == "tpu" else 1
    in_slice = count // slices
    if devices[0].platform == "tpu":
        fsdp, vocab = _sizes_on_tpu(config, decoder, count, in_slice)
    else:
        vocab = config.mesh.vocab or _default_vocab(config, decoder, devices)
        fsdp = config.mesh.fsdp or _default_fsdp(decoder, max(1, in_slice // vocab))
    if in_slice % (fsdp * vocab):
        whole = "devices in a slice" if slices > 1 else "devices"
        raise UserError(f"mesh.fsdp x mesh.vocab ({fsdp} x {vocab}) must divide the number of {whole} ({in_slice}).")
    if decoder.table_rows % vocab:
        raise UserError(f"mesh.vocab={vocab} must divide the head's {decoder.table_rows} rows. Use a power of two.")
    shape = (in_slice // (fsdp * vocab), fsdp, vocab)
    if devices[0].platform != "tpu":
        return Mesh(np.reshape(devices, shape), ALL_AXES)
    if slices > 1:
        grid = mesh_utils.create_hybrid_device_mesh(shape, (slices, 1, 1), devices, allow_split_physical_axes=True)
    else:
        grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    return Mesh(grid, ALL_AXES)


def _sizes_on_tpu(config: ConfigDict, decoder: Decoder, chips: int, in_slice: int) -> tuple[int, int]:
    """The smallest fsdp axis that keeps a chip's state small, and the vocabulary axis that then sends least.

    With n positions on a chip, a vocabulary axis of v sends the hidden states of n v positions, and the gradients of
    ids / v rows of each table. The sum is least near v = sqrt(ids / n).
    """
    positions = config.train.batch_size * config.model.context // (chips * config.train.microbatches)
    in_tables = len(decoder.tables) * decoder.vocab_size * decoder.width
    in_blocks = decoder.parameter_count() - in_tables
    for fsdp in [config.mesh.fsdp] if config.mesh.fsdp else _divisors(max(1, in_slice // (config.mesh.vocab or 1))):
        possible = _divisors(math.gcd(max(1, in_slice // fsdp), decoder.table_rows))
        vocab = config.mesh.vocab or min(possible, key=lambda v: positions * v + decoder.table_rows / v)
        if (in_blocks + in_tables / vocab) * _BYTES_PER_PARAMETER <= fsdp * _STATE_BYTES_PER_DEVICE:
            break
    return fsdp, vocab


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]


def _default_vocab(config: ConfigDict, decoder: Decoder, devices: Sequence[Any]) -> int:
    # The cores of a CPU share their memory, so each should hold and update only its part of the tables.
    on_one_cpu = devices[0].platform == "cpu" and len({device.process_index for device in devices}) == 1
    return math.gcd(len(devices) // (config.mesh.fsdp or 1), decoder.table_rows) if on_one_cpu else 1


def _default_fsdp(decoder: Decoder, available: int) -> int:
    state_bytes = decoder.parameter_count() * _BYTES_PER_PARAMETER
    return next((n for n in _divisors(available) if state_bytes <= n * _STATE_BYTES_PER_DEVICE), available)


def of_parameters(mesh: Mesh, tree: Any) -> Any:
    """A sharding for each leaf of the parameters, or of a tree that holds copies of them."""

    def of_leaf(path: tuple, leaf: Any) -> NamedSharding:
        if leaf.ndim < 2:
            return replicated(mesh)
        if path[-1].key in TABLES:
            rows_split = leaf.shape[0] % (mesh.shape[VOCAB] * mesh.shape[FSDP]) == 0
            width_split = leaf.shape[1] % mesh.shape[FSDP] == 0
            return NamedSharding(mesh, P((VOCAB, FSDP)) if rows_split else P(VOCAB, FSDP if width_split else None))
        return NamedSharding(mesh, P(FSDP) if leaf.shape[0] % mesh.shape[FSDP] == 0 else P())

    return jax.tree.map_with_path(of_leaf, tree)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, P())


def by_rows(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, ROWS)


def split_rows(mesh: Mesh, tree: Any) -> Any:
    """Inside `jit`: spreads the first axis of each array over the devices."""
    return jax.lax.with_sharding_constraint(tree, by_rows(mesh))


def look_up(mesh: Mesh, table_VxD: jax.Array, ids_BxL: jax.Array) -> jax.Array:
    """Inside `jit`: `table[ids]` for a batch. Left to itself, a TPU sums the gradient of the whole table everywhere."""
    if mesh.shape[VOCAB] == 1 or mesh.devices.flat[0].platform == "cpu":
        return table_VxD[ids_BxL]
    return look_up_in_parts(mesh, table_VxD, ids_BxL)


def look_up_in_parts(mesh: Mesh, table_VxD: jax.Array, ids_BxL: jax.Array) -> jax.Array:
    """Each device of the vocabulary axis reads its own rows of the table, for the ids of all those devices."""

    def on_device(rows: jax.Array, ids: jax.Array) -> jax.Array:
        own_ids = ids - jax.lax.axis_index(VOCAB) * len(rows)
        found = rows.at[own_ids].get(mode="fill", fill_value=0, wrap_negative_indices=False)
        return jax.lax.psum_scatter(found, VOCAB, tiled=True)

    return jax.shard_map(on_device, mesh=mesh, in_specs=(P(VOCAB), P((DATA, FSDP))), out_specs=ROWS)(table_VxD, ids_BxL)


def local_rows(mesh: Mesh, rows: int) -> np.ndarray:
    """Which of a batch's rows this host's devices hold, in order."""
    parts = by_rows(mesh).addressable_devices_indices_map((rows,)).values()
    return np.sort(np.concatenate([np.arange(rows)[part] for part in parts]))


def put_rows(mesh: Mesh, local: Any) -> Any:
    """Global arrays from each host's `local_rows`."""
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(by_rows(mesh), x), local)


def put(tree: Any, shardings: Any) -> Any:
    """Global arrays from values that every host has whole."""

    def put_leaf(sharding: NamedSharding, leaf: Any) -> jax.Array:
        value = np.asarray(leaf)
        return jax.make_array_from_callback(value.shape, sharding, lambda index: value[index])

    return jax.tree.map(lambda sharding, part: jax.tree.map(lambda x: put_leaf(sharding, x), part), shardings, tree)
