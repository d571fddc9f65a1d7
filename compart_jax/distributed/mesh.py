"""Lays the devices out along the three axes, as the model's size and the batch need."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import Mesh
from ml_collections import ConfigDict

from compart_jax.distributed.sharding import ALL_AXES
from compart_jax.errors import UserError
from compart_jax.model import Decoder

# A parameter, its gradient and Adam's two moments.
_BYTES_PER_PARAMETER = 16
# An eighth of the smallest TPU chip's memory.
_STATE_BYTES_PER_DEVICE = 2 * 2**30


def check_batch(batch_size: int, microbatches: int, devices: int) -> None:
    if batch_size % (multiple := devices * microbatches):
        parts = f" in each of {microbatches} microbatches" if microbatches > 1 else ""
        raise UserError(
            f"train.batch_size={batch_size} does not divide over {devices} devices{parts}. "
            f"Use a multiple of {multiple}."
        )


def make_mesh(section: ConfigDict, decoder: Decoder, devices: Sequence[Any], tokens: int) -> Mesh:
    """For the config's `mesh` section and `tokens` in a microbatch. Only the data axis crosses between slices."""
    count = len(devices)
    slices = len({getattr(device, "slice_index", 0) for device in devices}) if devices[0].platform == "tpu" else 1
    in_slice = count // slices
    if devices[0].platform == "tpu":
        fsdp, vocab = _sizes_on_tpu(section, decoder, tokens // count, in_slice)
    else:
        vocab = section.vocab or _default_vocab(section, decoder, devices)
        fsdp = section.fsdp or _default_fsdp(decoder, max(1, in_slice // vocab))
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


def _sizes_on_tpu(section: ConfigDict, decoder: Decoder, positions: int, in_slice: int) -> tuple[int, int]:
    """The smallest fsdp axis that keeps a chip's state small, and the vocabulary axis that then sends least.

    With n positions on a chip, a vocabulary axis of v sends the hidden states of n v positions, and the gradients of
    ids / v rows of each table. The sum is least near v = sqrt(ids / n).
    """
    in_tables = len(decoder.tables) * decoder.vocab_size * decoder.width
    in_layers = decoder.parameter_count() - in_tables
    for fsdp in [section.fsdp] if section.fsdp else _divisors(max(1, in_slice // (section.vocab or 1))):
        possible = _divisors(math.gcd(max(1, in_slice // fsdp), decoder.table_rows))
        vocab = section.vocab or min(possible, key=lambda v: positions * v + decoder.table_rows / v)
        if (in_layers + in_tables / vocab) * _BYTES_PER_PARAMETER <= fsdp * _STATE_BYTES_PER_DEVICE:
            break
    return fsdp, vocab


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]


def _default_vocab(section: ConfigDict, decoder: Decoder, devices: Sequence[Any]) -> int:
    # The cores of a CPU share their memory, so each should hold and update only its part of the tables.
    on_one_cpu = devices[0].platform == "cpu" and len({device.process_index for device in devices}) == 1
    return math.gcd(len(devices) // (section.fsdp or 1), decoder.table_rows) if on_one_cpu else 1


def _default_fsdp(decoder: Decoder, available: int) -> int:
    state_bytes = decoder.parameter_count() * _BYTES_PER_PARAMETER
    return next((n for n in _divisors(available) if state_bytes <= n * _STATE_BYTES_PER_DEVICE), available)
