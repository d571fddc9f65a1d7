import numpy as np
import pytest

from tests import support

TOY = {"data.builtin": "facts", "facts.source": ""}


@pytest.fixture(scope="module")
def documents():
    """The whole ones of a batch of the toy world, without shuffling and with it."""
    found = []
    for ratio in (0, 1):
        built = support.build("clone_facts", TOY | {"word_shuffling.ratio": ratio})
        tokenizer, rows = built.data.tokenizer, support.batches_of(built).at(0).rows.tokens_BxL
        parts = (np.split(row, np.flatnonzero(row == tokenizer.end_of_document))[1:-1] for row in rows)
        found.append([tokenizer.decode(ids).split() for own in parts for ids in own])
    return list(zip(*found, strict=True))


def test_most_documents_get_another_order_of_the_same_words(documents):
    assert all(sorted(plain) == sorted(shuffled) for plain, shuffled in documents)
    assert np.mean([plain != shuffled for plain, shuffled in documents]) > 0.8


def test_the_last_word_stays(documents):
    assert all(plain[-1] == shuffled[-1] for plain, shuffled in documents)


def test_a_name_stays_whole(documents):
    assert all(" ".join(filter(str.istitle, plain)) in " ".join(shuffled) for plain, shuffled in documents)
