import numpy as np
import pytest
import scipy.stats

from compart_jax import config, setting
from compart_jax.data.markov import PROBABILITIES, MarkovChain
from compart_jax.errors import UserError
from tests import support


def built(**overrides):
    return setting.build(config.load("c8:toy", {key.replace("__", "."): x for key, x in overrides.items()}))


def test_the_floor_is_the_entropy_that_counting_finds():
    chain = MarkovChain(8, 16, seed=3)
    text = chain.rows("train", np.arange(20_000))
    counts = np.zeros((8, 8, 8))
    np.add.at(counts, (text[:, :-2], text[:, 1:-1], text[:, 2:]), 1)
    assert ((counts > 0).sum(-1) == 4).all()
    counted = np.average(scipy.stats.entropy(counts, axis=-1), weights=counts.sum(-1))
    assert counted == pytest.approx(scipy.stats.entropy(PROBABILITIES), abs=0.005)
    assert chain.loss(text) == pytest.approx((np.log(8) + 14 * counted) / 15, abs=0.002)


def test_a_sequence_depends_on_its_index_alone():
    first = MarkovChain(32, 16, seed=0)
    assert (first.rows("train", np.array([5, 9]))[1] == first.rows("train", np.array([9]))).all()


def test_the_seed_changes_the_training_text():
    first, second = MarkovChain(32, 16, seed=0), MarkovChain(32, 16, seed=1)
    assert (first.rows("train", np.arange(9)) != second.rows("train", np.arange(9))).mean() > 0.9


def test_the_seed_leaves_validation_alone():
    first, second = MarkovChain(32, 16, seed=0), MarkovChain(32, 16, seed=1)
    assert (first.validation(9) == second.validation(9)).all()


def test_toy_scale_records_the_chain_s_floor():
    data = built().data
    assert (data.vocab_size, data.tokenizer) == (20, None)
    assert data.record["entropy_floor"] == pytest.approx((np.log(20) + 14 * 1.1318) / 15, abs=0.02)


@pytest.mark.parametrize(("documents", "distinct"), [("any", 32), ("disjoint", 32), ("identical", 4)])
def test_compartments_read_what_the_config_says(documents, distinct):
    tokens = support.batches_of(built(data__documents=documents)).at(2).rows.tokens_BxL
    assert len(np.unique(tokens, axis=0)) == distinct


def test_noise_can_stand_beside_the_chain():
    assert built(compartments=2, data__sources="corpus,unigram").data.record["sources"][1] == "unigram"


def test_what_needs_words_is_refused():
    with pytest.raises(UserError, match="has no words"):
        built(facts__source="fictive")
    with pytest.raises(UserError, match="has no words"):
        setting.build(config.load("bio_qa:toy", {"data.builtin": "markov"}))
