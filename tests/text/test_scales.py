"""The command that a scale prints for its missing data, against the stand-in for the hub."""

import shlex

import numpy as np
import pytest

from compart_jax import config, prepare
from compart_jax.errors import UserError
from compart_jax.languages.generated import SYLLABLES
from compart_jax.train import train
from tests.text import hub

SMALL = {"model.size": "1-32", "train.steps": 2, "train.batch_size": 4, "eval.rows": 4}


@pytest.mark.parametrize("scale", ["colab", "paper"])
def test_the_printed_command_makes_what_the_scale_trains_on(scale, tmp_path, monkeypatch, one_device):
    monkeypatch.chdir(tmp_path)
    loaded = config.load(f"baseline:{scale}", SMALL)
    with pytest.raises(UserError, match="a download of about") as refusal:
        train(loaded)
    python, _, module, *flags = shlex.split(str(refusal.value).splitlines()[1])
    assert (python, module) == ("python", "compart_jax.prepare")

    words = np.random.default_rng(0).choice(SYLLABLES, (6000, 10, 3))
    with hub.serving(hub.fineweb_files([[" ".join(map("".join, each)) for each in words]]), tmp_path / "hub"):
        prepare.main(flags)
    assert train(loaded)["val_loss"] == pytest.approx(np.log(16_385), abs=0.05)
