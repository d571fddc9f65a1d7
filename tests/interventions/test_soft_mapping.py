import jax
import numpy as np
import pytest

from compart_jax.training import plugins
from tests import support


@pytest.mark.parametrize(
    ("tables", "shared"), [("input", ["embedding"]), ("head", ["head"]), ("both", ["embedding", "head"])]
)
def test_the_named_tables_share_their_first_dimensions(tmp_path, tables, shared):
    keys = {"data.path": support.write_corpus(tmp_path), "compartments": 2, "soft_mapping.share": 0.25}
    built = support.build("c8", keys | {"soft_mapping.tables": tables})
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda x: np.float32(random.normal(size=x.shape)), built.decoder.shapes())
    tied = jax.device_get(jax.jit(plugins.interventions(built)["soft_mapping"].initialize)(params))
    for name in ("embedding", "head"):
        assert (tied[name][:64] == tied[name][64:128]).all(0).tolist() == [name in shared] * 8 + [False] * 24
