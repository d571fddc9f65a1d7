import jax
import numpy as np
import pytest

from compart_jax import analysis, config
from compart_jax.analysis import measures
from compart_jax.errors import UserError
from compart_jax.hooks import Rows, StepView
from compart_jax.io import records
from compart_jax.sweep import sweep
from compart_jax.train import train
from compart_jax.training import plugins
from tests import support


def test_the_rehearsal_loss_is_0_only_at_the_starting_weights():
    built = support.build("repair", {"induced.tie": False})
    rehearsal, rows = plugins.interventions(built)["rehearsal"], Rows(*np.zeros((2, 1, 4), np.int32))
    start, other = (jax.jit(built.decoder.init)(jax.random.key(seed)) for seed in (0, 1))
    view = StepView(start, built.vocab, rows, [], {}, rehearsal.inputs(0), rehearsal.initial_own_state(start))
    loss = jax.jit(lambda params: rehearsal.loss(view._replace(params=params))[0])
    assert abs(loss(start)) < 1e-5 < 1e-3 < loss(other)


def test_a_repair_shows_no_fact():
    assert "facts" not in plugins.interventions(support.build("repair"))


@pytest.mark.parametrize("keys, cause", [({}, "rehearsal.weight distils"), ({"rehearsal.weight": 0}, "facts.shown")])
def test_a_repair_needs_a_trained_run(keys, cause):
    with pytest.raises(UserError, match=cause):
        support.build("repair", keys | {"init.weights": ""})


@pytest.mark.slow
def test_a_repair_asks_only_the_facts_that_the_earlier_run_saw(tmp_path):
    train(config.load("clone_facts:smoke"), tmp_path / "before", quiet=True)
    start = {"init.weights": str(tmp_path / "before")}
    with pytest.raises(UserError, match="facts.seed"):
        train(config.load("repair:smoke", start | {"seed": 1}), tmp_path / "other", quiet=True)
    train(config.load("repair:smoke", start), tmp_path / "after", quiet=True)
    before, after = (records.read_summary(tmp_path / name)["facts"] for name in ("before", "after"))
    assert [each["doses"] for each in before] == [each["doses"] for each in after]


@pytest.mark.slow
def test_the_experiment_measures_the_gap_against_the_earlier_run(tmp_path, one_device):
    runs = sweep("repair:smoke", tmp_path, only=["repaired"], quiet=True)
    assert list(runs.state) == ["finished"] * 2, runs.failure.tolist()
    results = analysis.load(tmp_path)
    assert measures.of(results, results.conditions[-1], "gap_closed").status != "not measured"
