import jax
import jax.numpy as jnp
import numpy as np
import pytest

from compart_jax.model import sampling
from tests import support

OWN_IDS = jnp.arange(12).reshape(2, 6)


def drawn(sequences, length, **keys):
    decoder = support.decoder(13, 2, (0, 6), layers=2, width=32, head_size=8, context=length, **keys)
    leaves, layout = jax.tree.flatten(decoder.shapes())
    params = jax.tree.unflatten(
        layout, [np.random.default_rng(n).normal(0, 0.3, x.shape) for n, x in enumerate(leaves)]
    )
    params, first = jax.tree.map(jnp.float32, params), jnp.repeat(OWN_IDS[:, :1], sequences, axis=1)
    ids, hidden = jax.jit(lambda: sampling.sample(decoder, params, jax.random.key(0), OWN_IDS, first, length))()
    return decoder, params, np.asarray(ids), np.asarray(hidden)


@pytest.mark.parametrize(
    "keys", [{}, {"positions": "learned"}, {"kv_heads": 2, "biases": ("qkv",), "rope_fraction": 0.5}]
)
def test_the_cache_gives_the_states_of_a_whole_pass(keys):
    decoder, params, ids, hidden = drawn(3, 16, **keys)
    assert (ids[:, :, 1:] % 6 == 0).any()  # Some documents start within a sequence.
    whole = jax.jit(decoder.apply)(params, ids.reshape(6, 16), ids.reshape(6, 16) // 6).hidden
    np.testing.assert_allclose(hidden.reshape(whole.shape), whole, atol=1e-4)


def test_ids_are_drawn_by_the_softmax_over_their_compartment():
    decoder, params, ids, hidden = drawn(4000, 2)
    for own, drawn_ids, state in zip(np.asarray(OWN_IDS), ids[:, :, 1], hidden[:, 0, 0], strict=True):
        wanted = jax.nn.softmax(decoder.logits(params, state)[own])
        np.testing.assert_allclose(np.bincount(drawn_ids, minlength=12)[own] / 4000, wanted, atol=0.03)
