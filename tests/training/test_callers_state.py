import shutil

import jax
import pytest

from compart_jax import config
from compart_jax.errors import UserError
from compart_jax.train import train
from tests import support


@pytest.mark.slow
def test_a_run_is_the_same_whatever_its_caller_has_set_and_lends_only_its_last_weights(tmp_path):
    settings = {"data.path": support.write_corpus(tmp_path / "shards"), "model.size": "1-32", "compartments": 2}
    settings |= {"train.steps": 4, "checkpoint.every": 2}
    mesh = jax.make_mesh((4,), ("mine",), devices=jax.devices()[4:])
    with support.devices(2):
        with jax.set_mesh(mesh), jax.enable_x64(), jax.default_prng_impl("rbg"), jax.numpy_rank_promotion("raise"):
            inside = train(config.load("c8:smoke", settings), tmp_path / "inside", quiet=True)
            assert jax.sharding.get_mesh() == mesh
        assert (
            train(config.load("c8:smoke", settings), tmp_path / "plain", quiet=True)["val_loss"] == inside["val_loss"]
        )

        shutil.rmtree(tmp_path / "plain" / "checkpoints" / "4")
        with pytest.raises(UserError, match="finished at step 4, and that checkpoint is gone. It has those of steps 2"):
            train(config.load("c8:smoke", settings | {"init.weights": tmp_path / "plain"}), tmp_path / "next")
