import dataclasses

import jax
import jax.numpy as jnp
import pytest

from compart_jax import config, selfcheck, setting
from compart_jax.data.compartments import stand_in
from compart_jax.diagnostics import attention_check, checks, findings
from compart_jax.distributed import devices, stopwatch
from compart_jax.errors import ReportedError, UserError
from compart_jax.io import storage
from compart_jax.losses import trial
from compart_jax.losses.choice import Choice
from compart_jax.training.checkpoint import Checkpoints
from tests import support

TINY = {"model.layers": 1, "compartments": 2, "data.vocab_size": 100}


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(checks, "_TRAINING_SECONDS", 0.01)
    monkeypatch.setattr(checks, "_SUMMED_BYTES", 2**10)
    monkeypatch.setattr(stopwatch, "_MOST_CALLS", 1)


@pytest.fixture(scope="module")
def built():
    devices.start()
    return setting.build(config.load("c8:smoke", TINY), jax.devices()[:2], stand_in)


@pytest.fixture(scope="module")
def check_kernel(built):
    return trial.KernelTrial(built.mesh, built.decoder, built.microbatch_shape)


@pytest.mark.slow
def test_passes_on_working_devices_and_leaves_the_storage_as_it_was(tmp_path, capsys):
    (tmp_path / "checkpoints" / "1").mkdir(parents=True)
    (tmp_path / ".theirs.partial").write_text("kept")
    before = sorted(tmp_path.rglob("*"))
    with support.devices(2):
        found = selfcheck.selfcheck(tmp_path, config.load("c8:smoke", TINY))

    assert found.pop("ok") and all(each["ok"] for each in found.values())
    assert list(found) == [
        "devices",
        "collective",
        "attention",
        "xla kernel",
        "pallas kernel",
        "training",
        "checkpoint",
    ]
    assert found["devices"]["count"] == 2 and found["training"]["tokens_per_second"] > 0
    assert sorted(tmp_path.rglob("*")) == before
    printed = capsys.readouterr().out
    assert printed.count(" ok ") == 7 and "(interpreted)" in printed


def test_a_kernel_that_misses_one_id_in_two_hundred_fails(check_kernel):
    right = Choice("xla").kernel("cpu")
    found = check_kernel(lambda part, head, used, *rest: right(part, head, used - 2, *rest))
    assert not found["ok"] and "FAILED" in findings.line("xla kernel", found)


def test_a_kernel_that_does_not_compile_is_reported_as_absent(check_kernel):
    for_a_tpu = dataclasses.replace(Choice("pallas").kernel("cpu"), interpret=False)
    assert "absent  it does not run here" in findings.line("pallas kernel", check_kernel(for_a_tpu))


def test_a_checkpoint_that_comes_back_changed_fails(built, monkeypatch, tmp_path):
    restore = Checkpoints.restore

    def restore_wrongly(*arguments):
        step, state = restore(*arguments)
        return step, state._replace(params=state.params | {"head": state.params["head"] * 1.000001})

    monkeypatch.setattr(Checkpoints, "restore", restore_wrongly)
    training = checks.Training(built)
    training.speed()
    assert "came back changed" in findings.line("checkpoint", training.checkpoint(storage.as_path(tmp_path)))


def test_the_scratch_folder_and_its_new_parents_go_even_after_a_failure(tmp_path):
    with pytest.raises(KeyboardInterrupt), checks.scratch_folder(storage.as_path(tmp_path / "a" / "b"), print) as made:
        (made / "half").write_text("")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("workdir", "message"), [("file/runs", "cannot be made"), ("s3://bucket", "gs://BUCKET")])
def test_an_unusable_folder_is_refused_before_any_check(tmp_path, monkeypatch, workdir, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(checks, "devices")
    (tmp_path / "file").write_text("")
    with pytest.raises(UserError, match=message):
        selfcheck.main([f"--workdir={workdir}", "--config.model.layers=1"])


def test_the_command_fails_when_a_check_does(monkeypatch):
    monkeypatch.setattr(selfcheck, "selfcheck", lambda *_: {"ok": False})
    with pytest.raises(ReportedError, match="self-check failed"):
        selfcheck.main(["--workdir=unused"])


def test_a_batch_that_does_not_fit_fails_with_the_keys_to_change(tmp_path, monkeypatch, capsys, one_device):
    tried = []

    def exhaust_memory(training):
        tried.append(training._setting.config.train.batch_size)
        jnp.zeros(2**48, "int8").block_until_ready()

    monkeypatch.setattr(checks.Training, "speed", exhaust_memory)
    monkeypatch.setattr(devices, "default_scale", lambda: "paper")
    monkeypatch.setattr(attention_check, "attention", lambda _: {"ok": True, "method": "plain", "error": 0})
    monkeypatch.setattr(trial, "KernelTrial", lambda *_: lambda _: {"ok": False, "refusal": "Out of memory"})
    with pytest.raises(ReportedError, match="self-check failed"):
        selfcheck.main([f"--workdir={tmp_path}", "--config.model.size=1-32"])
    assert tried == [2048] and "--config.train.microbatches=2" in capsys.readouterr().out


def test_attention_that_looks_past_a_document_s_start_fails():
    masked = setting.build(config.load("c8:smoke", TINY | {"model.mask_documents": True}), jax.devices()[:1], stand_in)
    leaky = dataclasses.replace(masked.decoder, attend=lambda *inputs: masked.decoder.attend(*inputs[:3], None))
    assert not attention_check.attention(dataclasses.replace(masked, decoder=leaky))["ok"]
