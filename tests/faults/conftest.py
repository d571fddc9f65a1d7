import shutil
from unittest import mock

import pytest

from compart_jax.train import train
from compart_jax.training import curves
from tests import support
from tests.faults import tiny


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return support.write_corpus(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def run(corpus):
    """Trains the tiny config in this process, without the plot, which takes as long as the rest."""

    def run(folder, devices=1, **overrides):
        with support.devices(devices), mock.patch.object(curves, "draw"):
            return train(tiny.load(corpus, **overrides), folder)

    return run


@pytest.fixture(scope="session")
def undisturbed(run, tmp_path_factory):
    """A finished run of 120 steps, with checkpoints of steps 100, 110 and 120."""
    folder = tmp_path_factory.mktemp("undisturbed")
    run(folder, train__steps=120)
    return folder


@pytest.fixture
def finished(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "finished")
