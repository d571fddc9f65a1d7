"""The two data files are outputs of Howe & Wingate's PyTorch model (commit 75c8f4a, float32) on random weights."""

import pathlib

import jax
import numpy as np
import pytest

from compart_jax import config, setting
from compart_jax.data import compartments
from compart_jax.hooks import Rows, StepView
from compart_jax.metrics import scoring
from compart_jax.training import plugins, step, warm_start
from compart_jax.training.input_pipeline import Batch

HERE = pathlib.Path(__file__).parent
EXPECTED = dict(np.load(HERE / "expected.npz"))
REFERENCE = {
    "compartments": 3,
    "data.vocab_size": 64,
    "model.size": "2-64",
    "model.context": 16,
    "train.batch_size": 4,
    "optimizer.learning_rate": 0.01,
    "optimizer.warmup_steps": 4,
    "optimizer.weight_decay": 0.1,
    "init.weights": HERE / "weights.safetensors",
}


def reference(overrides=None, devices=1):
    loaded = config.load("baseline:smoke", REFERENCE | (overrides or {}))
    return setting.build(loaded, jax.devices()[:devices], compartments.stand_in)


def rows_at(built, index):
    base, _ = built.vocab.decode(EXPECTED["tokens"][index])
    return Rows(np.asarray(base), EXPECTED["compartment_ids"][index].astype(np.int32))


def first_batch(built, params):
    outputs = jax.jit(built.decoder.apply)(params, EXPECTED["tokens"][0], EXPECTED["compartment_ids"][0])
    return built.decoder.logits(params, outputs.hidden), outputs.blocks


def test_logits_and_hidden_state():
    built = reference()
    logits, blocks = first_batch(built, warm_start.read(built))
    np.testing.assert_allclose(logits, EXPECTED["logits"], atol=2e-5)
    np.testing.assert_allclose(blocks[1], EXPECTED["hidden_after_block_1"], atol=2e-5)


def test_bfloat16_stays_near_the_reference():
    built = reference({"model.dtype": "bfloat16"})
    error = np.abs(first_batch(built, warm_start.read(built))[0] - EXPECTED["logits"])
    assert 1e-4 < error.mean() < 0.02 * EXPECTED["logits"].std()


def test_evaluation_gives_the_first_loss():
    built = reference()
    losses = scoring.Scorer(built)(warm_start.read(built), rows_at(built, 0))
    assert losses.mean() == pytest.approx(EXPECTED["step_losses"][0], abs=1e-5)


def test_infonce():
    built = reference({"infonce.weight": 0.5})
    infonce = plugins.interventions(built)["infonce"]
    inputs = infonce.inputs(0) | {"tokens": EXPECTED["infonce_base_tokens"], "pair": np.array([0, 2])}
    term, logged = jax.jit(infonce.loss)(StepView(warm_start.read(built), built.vocab, None, [], {}, inputs))
    assert logged["infonce_loss"] == pytest.approx(float(EXPECTED["infonce_loss"]), abs=1e-5)
    assert term == pytest.approx(0.5 * float(EXPECTED["infonce_loss"]), abs=1e-5)


@pytest.mark.parametrize(
    ("devices", "overrides"),
    [
        (1, {}),
        (2, {"train.microbatches": 2, "model.remat": True, "mesh.vocab": 1}),
        (4, {"mesh.fsdp": 2, "mesh.vocab": 2}),
    ],
    ids=["one device", "data-parallel with accumulation and remat", "sharded parameters and vocabulary"],
)
def test_twelve_optimizer_steps(devices, overrides):
    built = reference(overrides, devices)
    update = step.Step(built, {})
    state, losses, norms = update.initial_state(warm_start.read(built)), [], []
    for index in range(12):
        state, scalars = update(state, Batch(rows_at(built, index), np.zeros(4, np.int32), {}), index)
        losses.append(float(scalars["train_loss"]))
        norms.append(float(scalars["grad_norm"]))
    np.testing.assert_allclose(losses, EXPECTED["step_losses"], atol=2e-5)
    np.testing.assert_allclose(norms, EXPECTED["step_grad_norms"], rtol=2e-5)
    logits, _ = first_batch(built, jax.device_get(state.params))
    np.testing.assert_allclose(logits, EXPECTED["logits_after_training"], atol=2e-4)
