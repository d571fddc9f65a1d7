"""Keeps the tests on this machine's CPU, away from the user's cache, and repeatable."""

import os
import signal
import tempfile

os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="8", NO_GCE_CHECK="true", TPU_SKIP_MDS_QUERY="1")
# The tests' programs take far longer to compile than to run.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
if "COMPART_JAX_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="compart_jax_cache_")
    os.environ["COMPART_JAX_CACHE"] = _cache.name
# A shell's background job ignores Ctrl-C, and so would the processes that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)

import hypothesis  # noqa: E402
import pytest  # noqa: E402

from compart_jax.io import machine  # noqa: E402

# Shrinking a failure compiles a program for each try, which takes minutes.
_phases = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, phases=_phases)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share costly fixtures go to one worker: those of a file, or of a folder with its own conftest."""
    for item in items:
        shares = item.path.with_name("conftest.py").exists() and item.path.parent.name != "tests"
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name if shares else item.path.stem))


@pytest.fixture(autouse=True)
def with_bfloat16(monkeypatch):
    """So that bfloat16 is tested on any processor. It gives the function that was replaced."""
    real = machine.lacks_bfloat16
    monkeypatch.setattr(machine, "lacks_bfloat16", lambda: False)
    return real


@pytest.fixture
def one_device():
    from tests import support

    with support.one_device():
        yield
