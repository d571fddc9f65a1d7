import jax
import numpy as np
import pytest

from compart_jax.training import plugins
from compart_jax.training.step import Step
from tests import support

TABLES = ("embedding", "head")


def test_the_tables_and_their_moments_start_afresh_and_the_layers_go_on(tmp_path):
    shape = {"data.path": support.write_corpus(tmp_path), "model.size": "1-32", "model.context": 8, "compartments": 2}
    built = support.build("c8_active_forgetting", shape | {"active_forgetting.every": 7})
    update, batches = Step(built, plugins.interventions(built)), support.batches_of(built)
    state, seen = update.initial_state(), []
    for step in range(15):
        seen.append(jax.device_get(state))
        state, _ = update(state, batches.at(step), step)
    seen.append(jax.device_get(state))

    def kept(step, read):
        return np.corrcoef(read(seen[step].params).ravel(), read(seen[step + 1].params).ravel())[0, 1] > 0.5

    for name in TABLES:
        assert [step for step in range(15) if not kept(step, lambda params: params[name])] == [7, 14]  # noqa: B023
        assert abs(np.corrcoef(seen[8].params[name].ravel(), seen[15].params[name].ravel())[0, 1]) < 0.1
        # After one step from zero, the moments are 0.1 g and 0.001 g^2.
        np.testing.assert_allclose(seen[8].adam.mu[name] ** 2, 10 * seen[8].adam.nu[name], rtol=1e-3, atol=1e-20)
    assert all(kept(step, lambda params: params["block_0"]["qkv"]["kernel"]) for step in range(15))

    # The first update after a reset is as large as the run's first: a sixth of the rate, in warm-up.
    forgetting = plugins.interventions(built)["active_forgetting"]
    fresh = built.decoder.init(jax.random.key(forgetting.inputs(7)["seed"]))["head"]
    assert np.abs(seen[8].params["head"] - fresh).max() == pytest.approx(2e-3 / 6, rel=1e-2)


def test_resets_can_end(tmp_path):
    keys = {"data.path": support.write_corpus(tmp_path), "active_forgetting.until": 25}
    forgetting = plugins.interventions(support.build("c8_active_forgetting", keys))["active_forgetting"]
    assert [step for step in range(50) if forgetting.changes_state_at(step)] == [10, 20]
