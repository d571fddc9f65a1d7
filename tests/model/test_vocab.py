import hypothesis
import numpy as np
from hypothesis import strategies as st

from compart_jax import config
from compart_jax.model import vocab


def build(compartments, size, shared=(), **settings):
    overrides = {"compartments": compartments, "data.vocab_size": size}
    loaded = config.load("c8:smoke", overrides | {f"vocab.{k}": v for k, v in settings.items()})
    return vocab.build(loaded.vocab, loaded.compartments, loaded.data.vocab_size, shared)


def test_joint_ids_from_uint16_do_not_wrap():
    joint = build(8, 16_384).encode(np.array([0, 16_383], np.uint16), np.array([4, 7], np.uint8))
    assert joint.tolist() == [65_536, 131_071]


def test_the_marker_is_the_last_id_in_every_compartment():
    assert build(3, 10).encode(vocab.MARKER, np.arange(3)).tolist() == [30, 30, 30]
    assert build(3, 10).decode(30)[0] == vocab.MARKER


def test_without_offset_all_compartments_have_the_same_ids():
    shared = build(3, 10, offset=False)
    assert (shared.size, shared.encode(7, np.arange(3)).tolist()) == (11, [7, 7, 7])


@hypothesis.settings(max_examples=10)
@hypothesis.given(shared=st.sets(st.integers(0, 29), max_size=10), permute=st.booleans(), seed=st.integers(0, 99))
def test_decode_undoes_encode(shared, permute, seed):
    mapping = build(4, 30, sorted(shared), permute=permute, permutation_seed=seed)
    base, compartments = np.meshgrid(np.arange(30), np.arange(4))
    joint = np.asarray(mapping.encode(base, compartments))
    is_shared = np.isin(base, list(shared))
    np.testing.assert_array_equal(mapping.decode(joint), (base, np.where(is_shared, 0, compartments)))
    assert len(np.unique(joint)) == 4 * 30 - 3 * len(shared)
    assert np.array_equal(joint, np.where(is_shared, base, base + 30 * compartments)) != permute


def test_tokens_are_shared_by_probability_mass():
    counts = np.array([10, 50, 0, 30, 10])
    assert vocab.tokens_by_mass(counts, 0.5, "frequent") == [1]
    assert vocab.tokens_by_mass(counts, 0.51, "frequent") == [1, 3]
    assert vocab.tokens_by_mass(counts, 0.2, "rare") == [0, 2, 4]
    assert vocab.tokens_by_mass(counts, 1.0, "frequent") == [0, 1, 2, 3, 4]
