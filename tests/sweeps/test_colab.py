"""The notebook's copy of a sweep on Drive, and its forecast of the time. `.ci/colab` runs it over Colab's packages."""

import json
import pathlib
import shutil
import types

import nbclient
import pandas as pd
import pytest

from compart_jax import colab
from compart_jax.colab import drive, duration
from compart_jax.diagnostics import checks
from compart_jax.io import files
from compart_jax.sweep import sweep
from tests import support
from tests.platforms import notebook as notebooks

SWEEP = pathlib.Path(__file__).parents[1] / "fixtures/release_0_1/sweep"
BASE, OTHER = "c1-03b5759331-seed0", "c2-e96979b210-seed0"
NEEDS_BASE = [types.SimpleNamespace(after=types.SimpleNamespace(name=BASE.removesuffix("-seed0")))]


@pytest.fixture
def folders(tmp_path):
    """This session's disk, Drive, and the next session's disk."""
    return shutil.copytree(SWEEP, tmp_path / "first"), tmp_path / "drive", tmp_path / "second"


def save(first, saved, planned=(), **options):
    backup = colab.DriveBackup(first, saved, **options)
    backup.restore(planned)
    with backup.saving():
        return backup


def contents(folder, weights=True):
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and (weights or "checkpoints" not in path.parts))
    return {path.relative_to(folder): path.read_bytes() for path in paths}


def with_weights(folder):
    return {path.parent.name for path in folder.glob("*/checkpoints")}


def test_results_come_back_and_take_no_room_for_checkpoints(folders):
    first, saved, second = folders
    save(first, saved)
    colab.DriveBackup(second, saved).restore(())
    assert contents(saved) == contents(second) == contents(first, weights=False)


def test_weights_that_a_run_starts_from_are_kept_past_the_budget(folders, capsys):
    first, saved, second = folders
    save(first, saved, NEEDS_BASE, keep_weights=True, gigabytes=1e-9)
    colab.DriveBackup(second, saved).restore(NEEDS_BASE)
    assert with_weights(saved) == {BASE} and contents(second / BASE) == contents(first / BASE)
    assert capsys.readouterr().err.count("no more are saved") == 1
    save(first, saved, keep_weights=True)
    assert with_weights(saved) == with_weights(first)


def test_a_run_whose_weights_are_needed_and_gone_is_trained_again(folders):
    first, saved, second = folders
    save(first, saved)
    for planned, is_finished in (((), True), (NEEDS_BASE, False)):
        colab.DriveBackup(second, saved).restore(planned)
        assert (second / BASE / "summary.json").exists() == is_finished and (second / OTHER / "summary.json").exists()


def test_a_run_of_which_drive_lost_a_file_is_not_taken_for_finished(folders):
    first, saved, second = folders
    save(first, saved)
    (saved / BASE / "metrics.jsonl").unlink()
    colab.DriveBackup(second, saved).restore(())
    assert not (second / BASE).exists() and (second / OTHER).exists()


@pytest.mark.parametrize("seconds, resumes", [(1800, False), (-1, True)])
def test_only_a_long_run_leaves_a_checkpoint_to_resume_from(folders, monkeypatch, seconds, resumes):
    first, saved, second = folders
    monkeypatch.setattr(drive, "_CHECKPOINT_EVERY_SECONDS", seconds)
    (first / BASE / "summary.json").unlink()
    save(first, saved)
    colab.DriveBackup(second, saved).restore(())
    assert with_weights(saved) == with_weights(second) == ({BASE} if resumes else set())
    assert contents(second / BASE / "checkpoints") == (contents(first / BASE / "checkpoints") if resumes else {})


def test_a_folder_that_the_released_notebook_wrote_on_drive_comes_back(tmp_path):
    colab.DriveBackup(tmp_path, SWEEP).restore(())
    assert contents(tmp_path) == contents(SWEEP, weights=False)


def test_shards_are_taken_from_drive_only_when_all_arrived(tmp_path):
    made = support.write_corpus(tmp_path / "made")
    (made / "manifest.json").write_text(json.dumps({}))
    assert colab.copy_shards(made, tmp_path / "drive") and colab.copy_shards(tmp_path / "drive", tmp_path / "back")
    assert contents(tmp_path / "back") == contents(made)
    (tmp_path / "drive/val_000.bin").unlink()
    assert not colab.copy_shards(tmp_path / "drive", tmp_path / "again")


def test_the_forecast_interpolates_by_flops_and_leaves_out_finished_runs(monkeypatch):
    monkeypatch.setattr(duration, "_timed", lambda condition: {"a": (1, 50), "c": (5, 70)}[condition.name])
    runs = pd.DataFrame({"condition": list("cabd"), "steps": 600, "flops": [3e9, 1e9, 2e9, 9e9], "state": "waiting"})
    runs.loc[3, "state"] = "finished"
    planned = [types.SimpleNamespace(name=name) for name in "abcd"]
    assert "3 runs will take about 1 h 33 min" in colab.expected_duration(planned, runs)  # 600 (1 + 3 + 5) + 3 x 60 s


@pytest.mark.slow
def test_the_forecast_times_a_real_step(tmp_path, monkeypatch, one_device):
    monkeypatch.setattr(checks, "_TRAINING_SECONDS", 0.1)
    overrides = {"data.path": str(support.write_corpus(tmp_path / "data")), "train.steps": 10**9}
    runs = sweep("slowdown:smoke", tmp_path / "sweep", overrides=overrides, dry_run=True, quiet=True)
    sentence = colab.expected_duration(colab.conditions_of("slowdown:smoke", tmp_path, overrides, {}), runs[:1])
    assert " h " in sentence  # No step takes under 4 microseconds.


@pytest.mark.slow
def test_without_a_copy_of_the_project_the_notebook_says_what_to_do_in_a_line(tmp_path):
    notebook = notebooks.read(files.bundled("experiments") / "colab.ipynb", {})
    notebook.cells[0].source += "\nimport importlib.metadata\nimportlib.metadata.distributions = list"
    (notebooks.my_drive(tmp_path) / "compart_jax_results").mkdir()
    with pytest.raises(nbclient.exceptions.CellExecutionError) as failure:
        notebooks.run(notebook, tmp_path)
    assert failure.value.evalue.startswith("Put compart_jax's wheel or checkout at the top of your Drive")
