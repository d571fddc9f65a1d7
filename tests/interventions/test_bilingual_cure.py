"""The lexicon, the tie and the bridges, on invented prose in two spellings with facts in English and German."""

import dataclasses
import json

import numpy as np
import pytest

from compart_jax import config, trained
from compart_jax.data import compartments, matched_words
from compart_jax.errors import UserError
from compart_jax.export import export
from compart_jax.facts import templates
from compart_jax.languages.bridging import Bridging
from compart_jax.languages.splitting import WORD
from compart_jax.prepare import prepare
from compart_jax.train import resume, train
from compart_jax.training import input_pipeline, plugins
from tests import support
from tests.languages import prose

GOODS = set(zip(templates.read("en").goods, templates.read("de").goods, strict=True))


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_languages")
    for name, lines in (("en", prose.sentences(600)), ("de", [x[-2::-1] + "." for x in prose.sentences(600, seed=1)])):
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n")
    prepare([folder / "en.txt", folder / "de.txt"], folder / "joint", vocab_size=400, quiet=True)
    for name in ("en", "de"):
        prepare(folder / f"{name}.txt", folder / name, tokenizer=str(folder / "joint/tokenizer.model"), quiet=True)
    facts = {"facts.source": "fictive", "facts.written_in": ("en", "de"), "facts.count": 512, "facts.doses": (0, 8)}
    sizes = {"train.steps": 50, "train.batch_size": 256, "lexicon.words": 64}
    return facts | sizes | {"data.sources": (str(folder / "en"), str(folder / "de"))}


@pytest.fixture(scope="module")
def built(keys):
    return support.build("bilingual_cure", keys)


def pairs_of(setting):
    return {each.words for each in setting.data.matched.matches}


def test_the_goods_are_matched_although_only_statements_have_them(built):
    assert len(GOODS & pairs_of(built)) >= 28


def test_the_shuffled_lexicon_has_the_same_words_with_other_partners(built, keys):
    own, shuffled = pairs_of(built), pairs_of(support.build("bilingual_cure", keys | {"lexicon.shuffled": True}))
    assert [{*side} for side in zip(*own, strict=True)] == [{*side} for side in zip(*shuffled, strict=True)]
    assert not shuffled & GOODS


def test_no_question_is_read(built):
    unasked = dataclasses.replace(built.data.study, questions=())
    assert matched_words.find(built.config, built.data.languages, unasked) == built.data.matched


def test_a_dictionary_adds_what_the_text_leaves_open(built, keys, tmp_path):
    (tmp_path / "de-en.tsv").write_text("verkauft\tsells\nlagert\tstores\nliefert\tsupplies\n")
    given = pairs_of(support.build("bilingual_cure", keys | {"lexicon.dictionary": str(tmp_path / "de-en.tsv")}))
    assert {("sells", "verkauft"), ("stores", "lagert"), ("supplies", "liefert")} & (given - pairs_of(built))


def test_a_matched_word_is_one_token(built):
    assert all(built.data.tokenizer.word_id(word) for pair in pairs_of(built) for word in pair)


def test_both_corpora_keep_their_text(built):
    for source, language in zip(built.data.sources, built.data.languages.values(), strict=True):
        original = language.corpus.tokenizer.decode(language.corpus.val.read(0, 400))
        assert original.startswith(built.data.tokenizer.decode(source.validation(1)[0]))


def test_v_does_not_depend_on_what_was_matched(built):
    assert built.data.vocab_size == built.data.tokenizer.vocab_size == 400 + 2 * 64


def test_a_stored_config_opens_the_same_data(built):
    assert compartments.open_data(built.config).record == built.data.record


@pytest.fixture(scope="module")
def bridges(built):
    return Bridging(built.data.matched.documents, sorted(pairs_of(built))).documents(40, 4, 0.5, seed=0)


def test_a_made_up_subject_has_matching_goods_in_the_two_languages(built, bridges):
    real = {word for own in built.data.matched.documents for text in own for word in WORD.findall(text)}
    words = [[WORD.findall(text) for text in own] for own in bridges]
    assert len(words[0]) == 160
    for english, german in zip(*words, strict=True):
        assert len({*english} - real) == 1 and {*english} - real == {*german} - real
        assert (english[-1], german[-1]) in GOODS


def test_no_bridge_names_a_real_subject(built, bridges):
    names = {name.split()[0] for name in built.data.study.names}
    assert names.isdisjoint(word for own in bridges for text in own for word in WORD.findall(text))


def test_bridges_end_and_leave_the_facts_alone(built, keys):
    plain, parts = (
        support.batches_of(support.build("bilingual_cure", keys | {"bridges.ratio": 0})),
        plugins.interventions(built),
    )
    parts["bridges"].set_up_run()
    bridged, names = input_pipeline.Batches(built, parts), {name.split()[0] for name in built.data.study.names}
    early = [each.at(9).rows.tokens_BxL for each in (plain, bridged)]
    told = [[x for row in own for x in WORD.findall(built.data.tokenizer.decode(row)) if x in names] for own in early]
    assert told[0] == told[1] != [] and (early[0] != early[1]).any()
    np.testing.assert_array_equal(plain.at(30).rows, bridged.at(30).rows)


def test_code_switching_takes_the_lexicon(built, keys):
    assert built.data.word_swaps("code_switching.dictionary").translate("the wool", 0).endswith("Wolle")


@pytest.fixture(scope="module")
def run(keys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cured")
    (folder / "words.tsv").write_text("".join(f"{word[::-1]}\t{word}\n" for word in prose.SUBJECTS[0]))
    own = {"data.sources": keys["data.sources"], "lexicon.dictionary": str(folder / "words.tsv")}
    train(config.load("bilingual_cure:smoke", own | {"word_tying.share": 1}), folder / "run", quiet=True)
    return folder / "run"


@pytest.mark.slow
def test_an_export_keeps_the_whole_tokens(run, tmp_path):
    model, exported = trained.load(run), trained.load(export(run, tmp_path / "exported"))
    text = " ".join(prose.SUBJECTS[0][:8])
    assert model.encode(text).max() >= 400
    np.testing.assert_array_equal(exported.encode(text), model.encode(text))
    np.testing.assert_allclose(exported.score(text), model.score(text), atol=1e-4)


@pytest.mark.slow
def test_trained_rows_of_sure_matches_differ_by_one_vector(run):
    assert resume(run, quiet=True)
    model, stored = trained.load(run), json.loads((run / "lexicon.json").read_text())["matches"]
    sure = [each["words"] for each in stored if each["tied"] and each["confidence"] == 1]
    rows = np.asarray(model.params["embedding"])[[[model.tokenizer.word_id(x) for x in pair] for pair in sure]]
    gaps = rows[:, 1] - rows[:, 0]
    assert len(sure) > 30 and abs(gaps).max() > 1e-3
    np.testing.assert_allclose(gaps, np.broadcast_to(gaps[0], gaps.shape), atol=1e-6)


def test_texts_that_cannot_be_matched_give_the_plain_run(keys):
    keys = keys | {"facts.source": "", "facts.written_in": (), "lexicon.tokens": 200}
    off = dict.fromkeys(("lexicon.words", "word_tying.share", "bridges.ratio"), 0)
    cured, plain = (support.build("bilingual_cure", keys | own) for own in ({}, off))
    assert "could not be matched" in cured.data.notes[0]
    assert cured.data.record == plain.data.record and not plugins.interventions(cured)


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"lexicon.words": 0, "bridges.ratio": 0}, "word_tying.share ties"),
        ({"lexicon.words": 0, "word_tying.share": 0}, "bridges.ratio tells"),
        ({"data.sources": ("corpus", "uniform")}, "needs the words of two compartments"),
    ],
)
def test_a_recipe_without_words_is_refused(changes, cause):
    with pytest.raises(UserError, match=cause):
        support.build("bilingual_cure", changes)
