"""Many steps in a call are the same steps."""

import jax
import numpy as np

from compart_jax.hooks import Intervention
from compart_jax.training.input_pipeline import Batches
from compart_jax.training.many_steps import ManySteps
from compart_jax.training.step import Step
from tests import support


class Changing(Intervention):
    """Changes the state before step 2, and the shape of its input at step 5."""

    def inputs(self, step):
        return np.full(1 + (step >= 5), step, np.float32)

    def changes_state_at(self, step):
        return step == 2

    def change_state(self, state, inputs):
        return state._replace(params=state.params | {"embedding": state.params["embedding"] * (1 + inputs[0])})

    def loss(self, view):
        return 0.0, {"given": view.inputs.sum()}


def test_calls_end_where_they_must_and_agree_with_single_steps(tmp_path):
    tiny = {"data.path": support.write_corpus(tmp_path), "model.size": "1-32", "model.context": 8}
    built = support.build("baseline", tiny, device_count=2)
    interventions = {"changing": Changing(built)}
    update, batches = Step(built, interventions), list(map(Batches(built, interventions).at, range(7)))
    many = ManySteps(built, update)

    def train(*starts):
        state, calls = update.initial_state(), []
        for start, stop in zip(starts, (*starts[1:], 7), strict=True):
            state, made = many(state, batches[start:stop], start)
            calls += made
        logged = {key: np.concatenate([each[key][: len(steps)] for steps, each in calls]) for key in calls[0][1]}
        return jax.device_get(state.params), logged, [steps for steps, _ in calls]

    params, logged, steps = train(0)
    assert steps == [range(2), range(2, 5), range(5, 7)]
    assert logged["given"].tolist() == [0, 1, 2, 3, 4, 10, 12]
    np.testing.assert_equal(train(0, 1, 4)[:2], (params, logged))

    many.most = 1
    state, losses = update.initial_state(), []
    for step, batch in enumerate(batches[:5]):
        state, ((_, scalars),) = many(state, [batch], step)
        losses.append(scalars["train_loss"])
    np.testing.assert_allclose(logged["train_loss"][:5], losses, rtol=1e-5)


def test_a_large_step_has_a_call_to_itself(tmp_path):
    built = support.build("baseline", {"data.path": support.write_corpus(tmp_path), "train.batch_size": 4096})
    assert ManySteps(built, Step(built, {})).most == 1
