import os
import subprocess
import sys

import pytest

from compart_jax import sweep
from compart_jax.config import registry
from compart_jax.io import package_cache


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPART_JAX_CACHE", str(tmp_path))
    assert package_cache.remembered("value", lambda: 1) == 1
    return tmp_path


def test_a_value_is_computed_once(cache):
    assert package_cache.remembered("value", lambda: 2) == 1


def test_other_source_computes_it_again(cache, monkeypatch):
    monkeypatch.setattr(package_cache, "_DIGEST", "edited")
    assert package_cache.remembered("value", lambda: 2) == 2


def test_a_damaged_file_is_made_again(cache):
    next((cache / "value").iterdir()).write_bytes(b"\x80")
    assert [package_cache.remembered("value", lambda value=value: value) for value in (2, 3)] == [2, 2]


def test_a_cache_that_cannot_be_written_does_no_harm(cache):
    (cache / "taken").touch()
    assert package_cache.remembered("taken", lambda: 2) == 2


def imports_of(*command, cwd):
    """The exit status of a command that finds the specs on disk, and the packages that it imports."""
    registry.packaged.__wrapped__()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    words = [sys.executable, "-X", "importtime", "-m", *command]
    ended = subprocess.run(words, capture_output=True, text=True, cwd=cwd, env=environment)
    return ended.returncode, {line.rpartition("|")[2].strip().partition(".")[0] for line in ended.stderr.splitlines()}


@pytest.mark.parametrize("command", ["compart_jax.main", "compart_jax.sweep"])
def test_a_misspelt_key_is_refused_without_jax(command, tmp_path):
    status, imported = imports_of(command, "--config=c8", "--config.train.stpes=1", "--workdir=out", cwd=tmp_path)
    assert status == 2 and "ml_collections" in imported and "jax" not in imported


def test_a_dry_run_does_without_what_only_training_needs(tmp_path):
    sweep.sweep("slowdown:toy", tmp_path, dry_run=True, quiet=True)  # Remembers the measures and the figures.
    command = "compart_jax.sweep", "--experiment=slowdown:toy", "--dry_run", "--workdir=out"
    status, imported = imports_of(*command, cwd=tmp_path)
    assert status == 0 and "jax" in imported and not imported & {"orbax", "grain", "matplotlib", "pandas", "optax"}
