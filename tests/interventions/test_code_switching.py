import numpy as np
import pytest

from tests import support


def test_words_switch_at_their_probability_to_any_one_other_compartment(tmp_path):
    keys = {"data.path": support.write_corpus(tmp_path), "compartments": 3, "data.weights": "1,0,0"}
    keys |= {"train.batch_size": 400, "code_switching.ratio": 1, "code_switching.probability": 0.3}
    compartments = support.batches_of(support.build("c8", keys)).at(0).rows.compartments_BxL
    assert np.bincount(compartments.ravel()) / compartments.size == pytest.approx([0.7, 0.15, 0.15], abs=0.03)
    assert max(len(set(row)) for row in compartments) == 2
