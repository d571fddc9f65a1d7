"""The sums that take the place of scatter-adds on a GPU, run here on the CPU."""

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from compart_jax.distributed import ordered_sums, sharding
from compart_jax.training.step import Step
from tests import support
from tests.losses import plain


@pytest.fixture
def as_on_gpus(monkeypatch):
    monkeypatch.setattr(sharding, "on_gpus", lambda _: True)


def expected_sums(ids, rows, count):
    return np.tensordot(ids[..., None] == np.arange(count), rows.astype(np.float64), (range(ids.ndim),) * 2)


@hypothesis.settings(max_examples=3)
@hypothesis.given(length=st.integers(1, 200), count=st.integers(1, 50), skew=st.sampled_from([1.1, 4.0]))
@hypothesis.example(length=9000, count=5, skew=2.0)
def test_equals_a_scatter_add_even_where_one_id_fills_many_blocks(length, count, skew):
    random = np.random.default_rng(length)
    ids, rows = np.minimum(random.zipf(skew, length), 99).astype(np.int32) - 2, random.normal(size=(length, 3))
    ids[ids == -1], ids[ids == 3] = count // 2, -1
    found = jax.jit(ordered_sums.sum_by_id, static_argnums=2)(ids, rows, count)
    plain.assert_near(found, expected_sums(ids, rows, count), 1e-5)


@pytest.mark.parametrize(("look_up", "sequences"), [(sharding.read_rows, 3), (sharding.look_up_in_parts, 16)])
def test_a_look_up_on_a_mesh_has_the_gradient_of_plain_indexing(look_up, sequences, as_on_gpus):
    random = np.random.default_rng(0)
    table, ids = random.normal(size=(12, 4)).astype(np.float32), random.integers(12, size=(sequences, 5))
    cotangent = random.normal(size=(*ids.shape, 4)).astype(np.float32)

    @jax.jit
    def rows_and_gradient(table):
        rows, backward = jax.vjp(lambda table: look_up(plain.mesh("all three"), table, ids), table)
        return rows, *backward(cotangent)

    rows, gradient = rows_and_gradient(table)
    np.testing.assert_array_equal(rows, table[ids])
    plain.assert_near(gradient, expected_sums(ids, cotangent, 12), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["exact", "fast"])
def test_a_step_is_the_same_either_way_and_has_no_scatter_whose_order_matters(loss, tmp_path, request):
    keys = {"data.path": support.write_corpus(tmp_path), "model.size": "1-32", "train.loss": loss}

    def step():
        built = support.build("c8", keys, device_count=2)
        update, batch = Step(built, {}), support.batches_of(built).at(0)
        state, scalars = update(update.initial_state(), batch, 0)
        return jax.device_get((state.adam, scalars)), update.lower(batch).as_text().count("unique_indices = false")

    usual, unordered_scatters = step()
    request.getfixturevalue("as_on_gpus")
    ordered, left = step()
    assert unordered_scatters >= 3 and left == 0
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, rtol=1e-3, atol=1e-5 * np.abs(x[1]).max()), ordered, usual)
