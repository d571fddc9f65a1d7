import json

import numpy as np
import pytest

from compart_jax.data import corpus as corpora
from compart_jax.data import order
from compart_jax.errors import UserError
from compart_jax.io import shards
from tests import support


def describe(folder, **fields):
    manifest = {"format_version": 1, "train_tokens": 4096, "val_tokens": 512, "vocab_size": 64, "fingerprint": "f"}
    (folder / shards.MANIFEST).write_text(json.dumps(manifest | fields))


def test_both_header_formats_give_the_same_tokens(tmp_path):
    ids = np.arange(500) % 61
    for magic, dtype in ((20240520, "<u2"), (20251013, "<u4")):
        (tmp_path / dtype[1:]).mkdir()
        for name in ("medieval_train_0.bin", "pretrain_val_0.bin"):
            header = np.array([magic, 1, len(ids)] + [0] * 253, "<i4")
            (tmp_path / dtype[1:] / name).write_bytes(header.tobytes() + ids.astype(dtype).tobytes())
        (tmp_path / dtype[1:] / "._medieval_train_0.bin").write_bytes(b"resource fork")
    narrow, wide = corpora.open_corpus(tmp_path / "u2"), corpora.open_corpus(tmp_path / "u4")
    assert narrow.fingerprint == wide.fingerprint
    for stream in (narrow.train, narrow.val, wide.train, wide.val):
        np.testing.assert_array_equal(stream.read(0, len(stream)), ids)


def test_validation_rows_are_consecutive_windows(tmp_path):
    source = support.build("c8", {"data.path": support.counting_corpus(tmp_path)}).data.sources[0]
    np.testing.assert_array_equal(source.validation(4), np.arange(128).reshape(4, 32))
    assert len(source.validation(1000)) == 200 // 32


def test_the_order_covers_a_corpus_of_many_windows():
    rows = 3 * 128 * 4 + 7
    found = order.RowOrder(0, "train", rows, length=2**14).rows_at(np.arange(2 * rows)).reshape(2, rows)
    np.testing.assert_array_equal(np.sort(found), [np.arange(rows)] * 2)
    assert found[0, :50].max() - found[0, :50].min() > rows / 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shard: shard.unlink(), r"no \*train\*.bin shard"),
        (lambda shard: shard.write_bytes(b""), "train_000.bin is empty"),
        (lambda shard: shard.write_bytes(shards.header(np.dtype("<u2"), 0)), "train_000.bin is empty"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:500]), "train_000.bin is truncated"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:-2]), "truncated: it holds 4,095 of 4,096"),
        (lambda shard: shard.write_bytes(b"text" * 999), "not a token shard"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[:-2] + b"\x40\0"), "train_000.bin holds id 64"),
        (lambda shard: shards.write_shard(shard, np.arange(5), 64), "fewer than model.context"),
        (lambda shard: describe(shard.parent, train_tokens=9000), "a shard is missing"),
        (lambda shard: describe(shard.parent, format_version=2), "Upgrade compart_jax"),
        (lambda shard: (shard.parent / shards.UNFINISHED).touch(), "only partly prepared"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(tmp_path, damage, message):
    damage(support.write_corpus(tmp_path) / "train_000.bin")
    with pytest.raises(UserError, match=message):
        support.build("c8", {"data.path": tmp_path, "data.vocab_size": 64})


def test_an_id_beyond_the_checked_sample_is_refused_when_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(corpora, "_CHECKED_TOKENS", 100)
    built = support.build("c8", {"data.path": support.counting_corpus(tmp_path), "data.vocab_size": 300})
    with pytest.raises(UserError, match="data.vocab_size is 300"):
        support.batches_of(built).at(0)


def test_the_vocabulary_size_comes_from_the_manifest_the_config_or_the_ids(tmp_path):
    def size(**overrides):
        return support.build("c8", {"data.path": tmp_path} | overrides).vocab.base_size

    support.write_corpus(tmp_path)
    assert (size(), size(**{"data.vocab_size": 100})) == (64, 100)
    describe(tmp_path, vocab_size=80)
    assert size() == size(**{"data.vocab_size": 100}) == 80


def test_two_corpora_must_share_a_tokenizer(tmp_path):
    for name in "ab":
        describe(support.write_corpus(tmp_path / name), tokenizer_fingerprint=name)
    with pytest.raises(UserError, match="different tokenizers"):
        support.build("multilingual", {"data.sources": (tmp_path / "a", tmp_path / "b")})


def test_noise_has_the_corpus_s_frequencies_or_none(tmp_path):
    shards.write_shard(tmp_path / "train.bin", np.tile([0, 0, 0, 2], 100), 4)
    shards.write_shard(tmp_path / "val.bin", np.full(64, 3), 4)
    built = support.build("c8", {"data.path": tmp_path, "compartments": 2, "data.sources": "unigram,uniform"})
    for source, shares in zip(built.data.sources, ([0.75, 0, 0.25, 0], [0.25] * 4), strict=True):
        rows = source.rows("train", np.arange(2000))
        np.testing.assert_allclose(np.bincount(rows.ravel(), minlength=4) / rows.size, shares, atol=0.01)
        assert abs(np.corrcoef(rows[:, 1:].ravel(), rows[:, :-1].ravel())[0, 1]) < 0.02
        assert not np.array_equal(source.validation(5), rows[:5])
