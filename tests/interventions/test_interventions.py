import pathlib
import pkgutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from compart_jax import config, interventions, setting
from compart_jax.errors import UserError
from compart_jax.hooks import MARKER, StepView
from compart_jax.interventions import translation
from compart_jax.training import plugins, step
from tests import support

EXAMPLE = pathlib.Path(__file__).parents[2] / "examples" / "c8_embedding_pull.py"
SWITCHES = {
    "active_forgetting": {"active_forgetting.every": 2},
    "curriculum": {"curriculum.steps": 5},
    "adversarial": {"adversarial.weight": 0.5},
    "alignment": {"alignment.weight": 0.5},
    "code_switching": {"code_switching.ratio": 0.5},
    "soft_mapping": {"soft_mapping.share": 0.5},
    "facts": {"facts.source": "fictive", "facts.count": 16, "facts.doses": "0,4"},
    "duplication": {"init.duplicate": True},
    "infonce": {"infonce.weight": 0.5},
    "translation": {"translation.ratio": 0.5},
}


@pytest.fixture
def small(tmp_path):
    return {"data.path": support.write_corpus(tmp_path), "compartments": 3, "model.size": "1-32", "model.context": 8}


MODULES = [info.name for info in pkgutil.iter_modules(interventions.__path__) if info.name != "contrastive"]


@pytest.mark.parametrize("name", [*MODULES, "embedding_pull"])
def test_the_contract(small, name):
    """An intervention is off by default, changes something when on, keeps shapes, and is a pure function."""
    small |= {"data.path": "", "model.context": 32} if name == "facts" else {}  # Facts need a tokenizer.
    plain = support.build("c8", small)
    loaded = config.load(f"{EXAMPLE}:smoke", small) if name == "embedding_pull" else None
    built = setting.build(loaded or config.load("c8:smoke", small | SWITCHES[name]), jax.devices()[:1])
    assert (list(plugins.interventions(plain)), list(plugins.interventions(built))) == ([], [name])

    batch, unchanged = support.batches_of(built).at(3), support.batches_of(plain).at(3)
    jax.tree.map(np.testing.assert_array_equal, batch, support.batches_of(built).at(3))
    assert all(x.shape == (8, small["model.context"]) and x.dtype == np.int32 for x in batch.rows)
    assert MARKER <= batch.rows.tokens_BxL.min() <= batch.rows.tokens_BxL.max() < built.vocab.base_size

    def program(setting, batch):
        update = step.Step(setting, plugins.interventions(setting))
        shapes = {key: value for key, value in update.abstract_state.params.items() if key != "interventions"}
        assert jax.tree.map(jnp.shape, shapes) == jax.tree.map(jnp.shape, plain.decoder.shapes())
        return update.lower(batch).as_text()

    changes_init = type(plugins.interventions(built)[name]).initialize is not plugins.Intervention.initialize
    changes_rows = not np.array_equal(batch.rows, unchanged.rows)
    assert program(built, batch) != program(plain, unchanged) or changes_init or changes_rows


def test_a_sweep_s_numbers_do_not_change_the_compiled_program(small):
    def program(value, seed):
        keys = ["optimizer.learning_rate", "optimizer.weight_decay", "infonce.weight", "infonce.temperature"]
        keys += ["translation.ratio", "adversarial.weight", "soft_mapping.share", "alignment.weight"]
        built = support.build("c8", small | dict.fromkeys(keys, value) | {"seed": seed, "train.steps": 10 + seed})
        return step.Step(built, plugins.interventions(built)).lower(support.batches_of(built).at(0)).as_text()

    assert program(0.1, 0) == program(0.7, 1)


@pytest.mark.parametrize("name", ["adversarial", "infonce", "translation"])
def test_one_compartment_is_refused(name):
    with pytest.raises(UserError, match="needs two compartments"):
        support.build("baseline", SWITCHES[name])


@pytest.mark.parametrize("name", ["infonce", "translation"])
def test_different_sources_have_no_common_text(small, name):
    with pytest.raises(UserError, match="data.sources must be the same"):
        plugins.interventions(support.build("c8", small | SWITCHES[name] | {"data.sources": "corpus,corpus,uniform"}))


def test_translation_rows_are_the_paper_s(tmp_path):
    shape = {"data.path": support.counting_corpus(tmp_path), "model.context": 64, "train.batch_size": 2000}
    tokens, compartments = support.batches_of(support.build("c8", shape | {"translation.ratio": 0.25})).at(0).rows
    translated = tokens[:, 0] == MARKER
    assert translated.mean() == pytest.approx(0.25, abs=0.03)
    assert (np.diff(tokens[~translated]) == 1).all()
    tokens, compartments = tokens[translated], compartments[translated]
    assert (tokens[:, :32] == tokens[:, 32:]).all() and (np.diff(tokens[:, 1:32]) == 1).all()
    assert (np.flatnonzero(np.diff(compartments).any(axis=0)) == [31]).all()
    assert (compartments[:, 0] != compartments[:, 32]).all()
    assert len(np.unique(compartments[:, [0, 32]], axis=0)) == 8 * 7


def test_interleaved_translation_goes_chunk_by_chunk():
    shown, in_b = translation.layout(14, "interleaved", 4)
    assert shown.tolist() == [MARKER, 0, 1, 2, 3, 0, 1, 2, 3, 4, 5, 4, 5, MARKER]
    assert "".join("ab"[int(x)] for x in in_b) == "aaaaabbbbaabbb"


def test_duplication_makes_compartments_equal_under_a_permutation(small):
    built = support.build("c8_init_duplication", small | {"vocab.permute": True})
    params = jax.device_get(step.Step(built, plugins.interventions(built)).initial_state().params)
    ids = np.asarray(built.vocab.encode(np.arange(64), np.arange(3)[:, None]))
    for copies in (params["embedding"][ids], params["head"][ids], params["compartment_vectors"]):
        assert (copies == copies[0]).all() and copies.std() == pytest.approx(0.02, rel=0.3)


def test_the_adversary_descends_and_the_model_ascends(small):
    built = support.build("c8", small | SWITCHES["adversarial"])
    adversary, rows = plugins.interventions(built)["adversarial"], support.batches_of(built).at(0).rows
    own, hidden = adversary.parameters(jax.random.key(0)), jax.random.normal(jax.random.key(1), (8, 8, 32))

    @jax.jit
    @jax.value_and_grad
    def loss(both, strength=0.5):
        return adversary.loss(StepView({}, built.vocab, rows, [both[1]], both[0], strength))[0]

    before, (own_grad, hidden_grad) = loss((own, hidden))
    assert loss((jax.tree.map(lambda x, grad: x - 0.01 * grad, own, own_grad), hidden))[0] < before
    assert loss((own, hidden - hidden_grad))[0] > before
    np.testing.assert_allclose(loss((own, hidden), 1.0)[1][1], 2 * hidden_grad, atol=1e-7)
