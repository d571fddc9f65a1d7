"""The default mesh on TPU slices, and the embedding's look-up on it."""

import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from compart_jax import config
from compart_jax.distributed import mesh as meshes
from compart_jax.distributed import sharding
from compart_jax.errors import UserError
from compart_jax.model import Decoder
from tests import support

SEVEN_B = {"model.size": "28-4096", "model.context": 2048, "train.batch_size": 512}


@dataclasses.dataclass(frozen=True)
class Chip:
    id: int
    coords: tuple[int, int, int]
    slice_index: int
    core_on_chip = process_index = 0
    platform, device_kind = "tpu", "TPU v5 lite"


@pytest.fixture(autouse=True)
def without_a_back_end(monkeypatch):
    monkeypatch.setattr(meshes, "Mesh", lambda grid, _: grid)
    # Tracing a large decoder to count its parameters takes seconds.
    monkeypatch.setattr(
        Decoder, "parameter_count", lambda self: self.block_flops() // 6 + 2 * self.vocab_size * self.width
    )


def grid(sides, overrides, slices=1):
    indices = itertools.product(range(slices), *map(range, sides))
    chips = [Chip(index, (x, y, 0), part) for index, (part, x, y) in enumerate(indices)]
    loaded = config.load("c8:paper", overrides)
    tokens = loaded.train.batch_size * loaded.model.context
    return meshes.make_mesh(loaded.mesh, support.decoder_of(loaded, 8), chips, tokens)


@pytest.mark.parametrize(
    ("sides", "overrides", "expected"),
    [
        ((1, 1), {"model.size": "1B"}, (1, 1, 1)),
        ((2, 4), {}, (2, 1, 4)),
        ((16, 16), {}, (16, 1, 16)),
        ((2, 4), {"model.size": "1B"}, (1, 8, 1)),
        ((8, 8), {"model.size": "1B"}, (1, 8, 8)),
        ((16, 16), SEVEN_B, (1, 64, 4)),
        ((8, 8), {"mesh.fsdp": 32}, (1, 32, 2)),
        ((8, 8), {"model.size": "1B", "mesh.vocab": 1}, (4, 16, 1)),
    ],
)
def test_parameters_are_shared_as_size_needs_and_the_vocabulary_as_the_batch_allows(sides, overrides, expected):
    assert grid(sides, overrides).shape == expected


def test_only_the_data_axis_crosses_between_slices():
    chips = grid((8, 8), SEVEN_B, slices=2)
    assert [{chip.slice_index for chip in part.flat} for part in chips] == [{0}, {1}]


@pytest.mark.parametrize("key", ["mesh.fsdp", "mesh.vocab"])
def test_an_axis_larger_than_a_slice_is_refused(key):
    with pytest.raises(UserError, match=r"devices in a slice \(8\)"):
        grid((2, 4), {key: 16}, slices=2)


def test_looking_up_in_parts_gives_the_rows_and_the_gradient_of_plain_indexing():
    mesh, random = Mesh(np.reshape(jax.devices(), (2, 2, 2)), sharding.ALL_AXES), np.random.default_rng(0)
    table, ids = random.normal(size=(12, 4)).astype(np.float32), random.integers(12, size=(16, 3))
    cotangent = random.normal(size=(16, 3, 4)).astype(np.float32)

    @jax.jit
    def rows_and_gradient(table):
        rows, backward = jax.vjp(functools.partial(sharding.look_up_in_parts, mesh, ids_BxL=ids), table)
        return rows, *backward(cotangent)

    rows, gradient = rows_and_gradient(table)
    np.testing.assert_array_equal(rows, table[ids])
    np.testing.assert_allclose(gradient, np.tensordot(np.eye(12)[ids], cotangent, ((0, 1), (0, 1))), atol=1e-5)
