import jax
import numpy as np

from compart_jax.training import plugins
from tests import support


def test_every_compartment_starts_as_the_first_under_a_permutation(tmp_path):
    keys = {"data.path": support.write_corpus(tmp_path), "compartments": 3, "vocab.permute": True}
    built = support.build("c8_init_duplication", keys)
    before = jax.jit(built.decoder.init)(jax.random.key(0))
    after = jax.device_get(jax.jit(plugins.interventions(built)["duplication"].initialize)(before))
    ids = np.asarray(built.vocab.encode(np.arange(64), np.arange(3)[:, None]))
    for table in ("embedding", "head"):
        assert (after[table][ids] == np.asarray(before[table])[:64]).all()
    assert (after["compartment_vectors"] == np.asarray(before["compartment_vectors"])[0]).all()
