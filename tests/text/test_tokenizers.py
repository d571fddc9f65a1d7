import io
import json
import re

import numpy as np
import pytest
import sentencepiece
import tokenizers as hugging_face
from hypothesis import given, settings
from hypothesis import strategies as st

from compart_jax.errors import UserError
from compart_jax.prepare import prepare
from compart_jax.text import bpe, tokenizers
from tests.text.samples import all_documents, byte_level_json, json_lines, sentences, split_ids, write

HARD_TEXTS = {
    "a line of 100 kB": "lorem ipsum " * 8500,
    "100 kB without a space": "ab" * 50_000,
    "runs of spaces and tabs": "  a    b\t\t\tc \t \n\n  ",
    "compatibility characters": "①ﬁ",
    "the space mark": "▁ a▁b ▁▁ ▁",
    "an unseen script": "ሰላም ዓለም 🜚",
    "decomposed accents": "e\u0301 \u212b",
    "control characters": "a\0b\r\n\x7f\ufeff\ufffd\u2585",
    "names of special tokens": "</s><unk><0x41><|endoftext|>",
    "nothing": "",
}


def sentencepiece_model(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences(300)), model_writer=model, model_type="bpe", minloglevel=2, **options
    )
    return model.getvalue()


@pytest.fixture(scope="module", params=["trained", "bytes", "json"])
def tokenizer(request, trained):
    if request.param == "json":
        return tokenizers.from_content(byte_level_json(), "tokenizer.json")
    return trained if request.param == "trained" else tokenizers.ByteTokenizer()


def assert_is_kept(tokenizer, text):
    ids = tokenizer.encode(text)
    assert tokenizer.decode(ids) == text
    assert tokenizer.end_of_document not in ids
    assert tokenizer.byte_lengths()[ids].sum() == len(text.encode())


@pytest.mark.parametrize("name", HARD_TEXTS)
def test_hard_text_round_trips(tokenizer, name):
    assert_is_kept(tokenizer, HARD_TEXTS[name])


@settings(max_examples=50)
@given(st.lists(st.text() | st.text("ae ▁\n\0é"), max_size=4))
def test_any_documents_round_trip_and_keep_their_borders(tokenizer, texts):
    assert_is_kept(tokenizer, "".join(texts))
    expected = [token for text in texts for token in [*tokenizer.encode(text), tokenizer.end_of_document]]
    assert tokenizer.encode_documents(texts).tolist() == expected


def test_the_end_of_a_document_stands_for_no_bytes(tokenizer):
    assert tokenizer.byte_lengths().shape == (tokenizer.vocab_size,)
    assert tokenizer.byte_lengths()[tokenizer.end_of_document] == 0
    assert tokenizer.decode(np.array([tokenizer.end_of_document], np.uint16)) == ""


def test_a_lone_surrogate_is_refused(tokenizer):
    with pytest.raises(UserError, match="surrogate"):
        tokenizer.encode("a\ud800")


def test_hard_text_survives_training_and_shards(tmp_path):
    documents = sentences(200) + [text for text in HARD_TEXTS.values() if text]
    prepare(write(tmp_path / "a.jsonl", json_lines(documents)), tmp_path / "out", vocab_size=400)
    assert all_documents(tmp_path / "out") == sorted(documents)


@pytest.mark.parametrize("dummy_prefix", [False, True])
def test_long_text_gets_sentencepieces_own_ids(dummy_prefix, monkeypatch):
    monkeypatch.setattr(tokenizers.SentencePieceTokenizer, "_SPAN", 10_000)
    model = sentencepiece_model(
        vocab_size=500,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=dummy_prefix,
        split_by_whitespace=False,
    )
    ours, theirs = tokenizers.from_content(model, "a.model"), sentencepiece.SentencePieceProcessor(model_proto=model)
    texts = ["  ".join(sentences(300, seed=1)), "short", "".join(sentences(300, seed=2)).replace(" ", "")]
    assert ours.encode_documents(texts).tolist() == sum(theirs.encode(texts, add_eos=True), [])
    assert ours.decode(ours.encode("a ▁ b▁")) == "a ▁ b▁"


def unigram_json():
    """Of T5's and XLM-R's kind, in which the special tokens are pieces with the best score."""
    special, flags = ["<s>", "</s>", "<unk>"], dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    pieces = [[name, 0.0] for name in special] + [[piece, -3.0] for piece in "▁<>/9aeklnosuw"]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    added = [{"id": index, "content": name, "special": True, **flags} for index, name in enumerate(special)]
    model = {"type": "Unigram", "unk_id": 2, "vocab": pieces}
    parts = {"version": "1.0", "added_tokens": added, "pre_tokenizer": spaces, "decoder": spaces, "model": model}
    return json.dumps(parts).encode()


def test_a_special_token_that_is_also_a_piece_stays_text():
    tokenizer, text = tokenizers.from_content(unigram_json(), "tokenizer.json"), "was <s>9</s> now less <unk>"
    assert (tokenizer.end_of_document, tokenizer.vocab_size) == (1, 17)
    assert min(tokenizer.encode(text)) > 2 and tokenizer.decode([0, *tokenizer.encode(text)]) == text


@pytest.mark.parametrize("kind", ["dummy prefix", "no prefix", "Metaspace"])
def test_a_space_that_the_tokenizer_adds_is_no_byte_of_the_text(kind):
    options = {"vocab_size": 400, "byte_fallback": True, "add_dummy_prefix": kind == "dummy prefix"}
    tokenizer = tokenizers.from_content(unigram_json() if kind == "Metaspace" else sentencepiece_model(**options), "a")
    texts = ["a sea", "", "less now", "9"]
    ids = np.append(tokenizer.end_of_document, tokenizer.encode_documents(texts))
    assert tokenizer.target_bytes(ids[None]) == len("".join(texts))


def test_a_lossy_model_is_used_as_it_is_with_a_warning(tmp_path, capsys):
    model = write(tmp_path / "nfkc.model", sentencepiece_model(vocab_size=100, eos_id=-1))
    documents = ["two  spaces ①", *sentences(20)]
    corpus = write(tmp_path / "a.jsonl", json_lines(documents))
    manifest = prepare(corpus, tmp_path / "out", tokenizer=model, val_fraction=0)
    assert "changes the text" in capsys.readouterr().err
    assert (manifest["tokenizer_keeps_text"], manifest["vocab_size"], manifest["end_of_document"]) == (False, 101, 100)
    theirs = sentencepiece.SentencePieceProcessor(model_file=str(model)).encode(documents)
    assert split_ids(tmp_path / "out", "train").tolist() == [token for ids in theirs for token in [*ids, 100]]


def test_a_large_tokenizer_json_gets_wide_shards_and_no_truncation(tmp_path):
    path = write(tmp_path / "tokenizer.json", byte_level_json(unused_ids=70_000))
    documents = sentences(30)
    manifest = prepare(write(tmp_path / "a.jsonl", json_lines(documents)), tmp_path / "out", tokenizer=path)
    assert split_ids(tmp_path / "out", "train").max() == manifest["end_of_document"] > 2**16
    assert all_documents(tmp_path / "out") == sorted(documents)
    reference = hugging_face.Tokenizer.from_str(json.dumps(json.loads(path.read_bytes()) | {"truncation": None}))
    theirs = (reference.compile() if hasattr(reference, "compile") else reference).encode("an ant").ids
    assert tokenizers.load_from_folder(tmp_path / "out").encode("an ant") == theirs


def test_training_learns_from_long_lines():
    assert len(bpe.train(["zyxw " * 20_000], 262).encode(" zyxw")) <= 5
    assert len(bpe.train(["zyxw " * 20_000], 268).encode(" zyxw")) == 1


def test_the_sample_follows_the_seed_and_not_the_order(monkeypatch):
    monkeypatch.setattr(bpe, "sample_characters", lambda vocab_size: 5000)
    documents = sentences(300)
    first = bpe.train(documents, 350).fingerprint
    assert bpe.train(documents[::-1], 350).fingerprint == first != bpe.train(documents, 350, seed=1).fingerprint


def test_a_script_with_more_characters_than_ids():
    documents = ["".join(chr(0x4E00 + (row * column) % 3000) for column in range(60)) for row in range(300)]
    tokenizer = bpe.train(documents, 300)
    assert tokenizer.vocab_size == 300
    assert_is_kept(tokenizer, " ".join(documents[:9]))


def test_a_corpus_too_small_names_a_size_that_works():
    with pytest.raises(UserError, match="too small") as refusal:
        bpe.train(sentences(5), 16_384)
    size = int(re.search(r"--vocab_size=(\d+)", str(refusal.value))[1])
    assert bpe.train(sentences(5), size).vocab_size == size


@pytest.mark.parametrize("content", [b"", b"not a model", b'{"vocab": {}}', b'{"format_version": 2, "kind": "bytes"}'])
def test_a_file_that_is_no_tokenizer_is_refused(content):
    with pytest.raises(UserError, match="mine.model is neither"):
        tokenizers.from_content(content, "mine.model")


def test_a_folder_of_shards_alone_has_no_tokenizer(tmp_path):
    assert tokenizers.load_from_folder(tmp_path) is None
