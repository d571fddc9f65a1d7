import pathlib
import pkgutil

import jax
import numpy as np
import pytest

from compart_jax import config, interventions, setting
from compart_jax.errors import UserError
from compart_jax.hooks import MARKER
from compart_jax.interventions import translation
from compart_jax.training import plugins, step
from tests import support

EXAMPLE = pathlib.Path(__file__).parents[2] / "examples" / "c8_embedding_pull.py"
ENTRIES = support.switched_interventions()
SWITCHES = {name: {entry.switch: support.turned_on(entry)} for name, entry in ENTRIES.items()}
SWITCHES["facts"] = {"facts.source": "fictive", "facts.count": 16, "facts.doses": "0,4"}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    corpus = support.write_corpus(tmp_path_factory.mktemp("corpus"))
    return {"data.path": corpus, "compartments": 3, "model.size": "1-32", "model.context": 8}


MODULES = [
    info.name
    for info in pkgutil.iter_modules(interventions.__path__)
    if info.name not in {"contrastive", *support.DEPENDENT}
]


def turned_on(small, name):
    """The settings without and with an intervention."""
    small = small | ({"data.path": "", "model.context": 32} if name == "facts" else {})  # Facts need a tokenizer.
    loaded = config.load(f"{EXAMPLE}:smoke", small) if name == "embedding_pull" else None
    built = setting.build(loaded or config.load("c8:smoke", small | SWITCHES[name]), jax.devices()[:1])
    return support.build("c8", small), built


@pytest.mark.parametrize("name", [*MODULES, "embedding_pull"])
def test_only_its_switch_turns_an_intervention_on(small, name):
    assert [list(plugins.interventions(each)) for each in turned_on(small, name)] == [[], [name]]


@pytest.mark.parametrize("name", [*MODULES, "embedding_pull"])
def test_a_batch_is_a_pure_function_of_its_step(small, name):
    _, built = turned_on(small, name)
    batch = support.batches_of(built).at(1)
    jax.tree.map(np.testing.assert_array_equal, batch, support.batches_of(built).at(1))
    assert all(x.shape == (8, built.config.model.context) and x.dtype == np.int32 for x in batch.rows)
    assert MARKER <= batch.rows.tokens_BxL.min() <= batch.rows.tokens_BxL.max() < built.vocab.base_size


def mean_gradient(built):
    """Of the model's own parameters over three steps, as Adam keeps it."""
    update, batches = step.Step(built, plugins.interventions(built)), support.batches_of(built)
    state = update.initial_state()
    for done in range(3):
        state, _ = update(state, batches.at(done), done)
    mean = {name: state.adam.mu[name] for name in built.decoder.shapes()}
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(mean)])


@pytest.fixture(scope="module")
def without(small):
    return mean_gradient(support.build("c8", small))


# In random ids the induced map finds nothing, and then it is the plain run.
@pytest.mark.parametrize("name", [*(name for name in MODULES if name != "induced"), "embedding_pull"])
def test_an_intervention_changes_what_the_model_learns(small, without, name):
    plain, built = turned_on(small, name)
    if np.array_equal(support.batches_of(built).at(1).rows, support.batches_of(plain).at(1).rows):
        assert np.linalg.norm(mean_gradient(built) - without) > 1e-4 * np.linalg.norm(without)


def test_a_sweep_s_numbers_do_not_change_the_compiled_program(small):
    def program(value, seed):
        keys = ["optimizer.learning_rate", "optimizer.weight_decay", "infonce.temperature"]
        keys += [entry.switch for entry in ENTRIES.values() if isinstance(support.turned_on(entry), float)]
        built = support.build("c8", small | dict.fromkeys(keys, value) | {"seed": seed, "train.steps": 10 + seed})
        return step.Step(built, plugins.interventions(built)).lower(support.batches_of(built).at(0)).as_text()

    assert program(0.1, 0) == program(0.7, 1)


@pytest.mark.parametrize("name", [name for name, entry in ENTRIES.items() if entry.spec.between_compartments])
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
