"""One folder holds every experiment at smoke scale, so that each run is trained once for all of these tests."""

import functools
from unittest import mock

import pytest

from compart_jax.model import Decoder
from compart_jax.sweep import sweep
from compart_jax.training import curves
from tests import support


@pytest.fixture(scope="module", autouse=True)
def cheap():
    """Leaves out what other tests cover: the mesh, a run's own plot, and tracing one decoder's shapes again."""
    shapes = functools.cache(Decoder.shapes)
    with (
        support.one_device(),
        mock.patch.object(curves, "draw"),
        mock.patch.object(Decoder, "shapes", lambda d: shapes(d)),
    ):
        yield


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("smoke")


@pytest.fixture(scope="session")
def swept(shared):
    return functools.cache(lambda name: sweep(f"{name}:smoke", shared, quiet=True))
