from unittest import mock

import numpy as np
import pytest

from compart_jax.languages import ciphers
from tests.languages.chains import chain

SIZE = 100
CIPHER = np.random.default_rng(5).permutation(SIZE)


def matched(text, reference, **options):
    counted = ciphers.Neighbours(CIPHER[text], SIZE, **options)
    found = ciphers.match(counted, ciphers.Neighbours(reference, SIZE, **options))
    is_tied = found.partners_V != ciphers.FREE
    shares = counted.counts_V / text.size
    return found, shares[is_tied].sum(), shares[is_tied & (found.partners_V != np.argsort(CIPHER))].sum()


@pytest.mark.parametrize("sequences", [(2000, 2000), (500, 8000)], ids=["equal", "unequal"])
@pytest.mark.parametrize("width", [512, 48], ids=["all at once", "from the most frequent"])
def test_it_finds_a_cipher_between_two_samples_of_one_source(sequences, width):
    with mock.patch.object(ciphers, "_WIDTH", width):
        found, tied, wrong = matched(chain(SIZE, sequences[0], seed=1), chain(SIZE, sequences[1], seed=2))
    assert tied > 0.97 and wrong < 0.002
    partners = found.partners_V[found.partners_V != ciphers.FREE]
    assert len(set(partners)) == len(partners)


def test_it_ties_nothing_to_noise_or_to_another_language():
    text, random = chain(SIZE, 2000), np.random.default_rng(0)
    unigram = random.permutation(text.ravel()).reshape(text.shape)
    for other in (random.integers(SIZE, size=text.shape), unigram, chain(SIZE, 2000, language=1)):
        assert matched(other, text)[1] == matched(text, other)[1] == 0


def test_halves_that_agree_on_a_wrong_map_tie_nothing():
    """Halves of an endless text are equal, and so agree on anything."""
    found, tied, _ = matched(*(np.tile(chain(SIZE, 1000, language), (2, 1)) for language in (0, 1)))
    assert found.agreement == 1 and tied == 0


def test_ids_that_a_half_lacks_or_that_are_past_the_limit_stay_free():
    text = chain(SIZE, 2000, seed=1)
    text[:1000][text[:1000] == 7] = 8
    assert matched(text, chain(SIZE, 2000, seed=2))[0].partners_V[CIPHER[7]] == ciphers.FREE
    found = matched(chain(SIZE, 2000, seed=1), chain(SIZE, 2000, seed=2), most_ids=60)[0]
    assert 40 < (found.partners_V != ciphers.FREE).sum() <= 60


@pytest.mark.parametrize("text", [np.zeros((0, 32), int), np.zeros((8, 32), int), chain(SIZE, 1)])
def test_next_to_no_text_gives_no_map(text):
    found = ciphers.match(ciphers.Neighbours(text, SIZE), ciphers.Neighbours(chain(SIZE, 100), SIZE))
    assert (found.partners_V == ciphers.FREE).all()
