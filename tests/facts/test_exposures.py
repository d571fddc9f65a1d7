"""What the batches really hold."""

import collections
import re
from unittest import mock

import numpy as np
import pytest

from compart_jax import config, setting
from compart_jax.errors import UserError
from compart_jax.facts import fictive, packing
from compart_jax.facts.study import Design, dose_groups
from compart_jax.hooks import MARKER
from compart_jax.studies import biographies
from compart_jax.training import plugins
from tests import support

MIXED = {"translation.ratio": 0.5, "code_switching.ratio": 1.0}


def documents(built):
    """Each document that training sees in one compartment, with that compartment and its step."""
    tokenizer, batches = built.data.tokenizer, support.batches_of(built)
    for step in range(built.config.train.steps):
        for tokens, compartments in zip(*batches.at(step).rows, strict=True):
            for part in np.split(np.arange(len(tokens)), np.flatnonzero(tokens == tokenizer.end_of_document)):
                if len(set(compartments[part])) == 1:
                    text = tokenizer.decode(tokens[part][tokens[part] != MARKER])
                    yield text, compartments[part[0]], step


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("clone_facts", {}),
        ("clone_facts", MIXED),
        ("clone_facts", {"facts.background": 3, "facts.background_dose": 5}),
        ("clone_facts", {"facts.bridges": False, "facts.count": 20}),
        ("clone_facts", {"compartments": 3, "facts.languages": 3, "facts.doses": "0,2", "facts.count": 32}),
        ("word_translation", {}),
        ("word_translation", {"word_translation.quality": 0}),
    ],
)
def test_each_fact_is_seen_whole_and_exactly_as_often_as_its_dose(corpus, name, overrides):
    built = support.build(name, corpus | overrides)
    study, seen = built.data.study, list(documents(built))
    counts = np.zeros_like(study.doses_FxN)
    for fact, entity in enumerate(study.names):
        for text, compartment, _ in (each for each in seen if entity.split()[0] in each[0]):
            counts[fact, compartment] += 1
            questions = [q for q in study.questions if (q.fact, q.language) == (fact, compartment)]
            assert not questions or text.endswith(questions[0].completions[0] + ".")
    np.testing.assert_array_equal(counts, study.doses_FxN)
    assert not any(question.prompt in text for question in study.questions for text, _, _ in seen)


def test_background_facts_are_in_one_language_each():
    study = fictive.study(64, dose_groups((0, 1), 2), seed=0, background=(3, 7))
    assert study.doses_FxN[64:].tolist() == [[7, 0]] * 3 + [[0, 7]] * 3 and len(set(study.names)) == 70


def test_background_facts_change_no_question():
    plain, more = (fictive.study(64, dose_groups((0, 1), 2), seed=0, background=(count, 7)) for count in (0, 3))
    assert plain.questions == more.questions


def test_without_bridges_no_fact_is_in_both_languages(corpus):
    study = support.build("clone_facts", corpus | {"facts.bridges": False, "facts.count": 20}).data.study
    assert np.unique(study.doses_FxN, axis=0).tolist() == [[0, 0], [0, 1], [0, 3], [1, 0], [3, 0]]


def test_doses_are_spread_over_training_also_where_rows_repeat(corpus):
    settings = corpus | {"facts.doses": "0,12", "facts.count": 16, "train.steps": 40}
    for most in (1000, 50):
        built = support.build("clone_facts", settings)
        with mock.patch.dict(vars(built.data.study), most_packed=most):
            seen = list(documents(built))
        for entity, doses in zip(built.data.study.names, built.data.study.doses_FxN, strict=True):
            quarters = np.bincount([step // 10 for text, own, step in seen if entity in text and own == 0], minlength=4)
            assert quarters.sum() == doses[0] and (abs(quarters - doses[0] / 4) <= 1).all()


def test_hosts_and_resuming_change_no_row(corpus):
    whole = support.batches_of(support.build("clone_facts", corpus | MIXED))
    again = support.batches_of(support.build("clone_facts", corpus | MIXED))
    for step in (13, 2):
        halves = [again.at(step, numbers).rows for numbers in np.arange(8).reshape(2, 4)]
        np.testing.assert_array_equal(np.concatenate(halves, axis=1), whole.at(step).rows)


AMID_TEXT = {"biographies.overlap": True, "biographies.other_text": True, "facts.doses": (0, 1)}


def study_of(dose, **settings):
    keys = {f"biographies.{key}": value for key, value in settings.items()}
    loaded = config.load("baseline:smoke", keys | {"facts.count": 4})
    return biographies.study(Design(loaded, dose_groups((0, dose), 2), 0, True), loaded.biographies)


def test_the_uncut_study_repeats_ten_documents_of_each_person_in_one_format_and_nothing_else(corpus):
    uncut = {"biographies.stream": False, "biographies.sentences": 2, "model.context": 256, "train.steps": 60}
    built = support.build("bio_qa", corpus | uncut)
    study, tokenizer, batches = built.data.study, built.data.tokenizer, support.batches_of(built)
    assert study.doses_FxN[::3].tolist() == [[10, 0], [0, 10]] * 4 + [[0, 0]]
    expected = collections.Counter(
        (study.statement(fact, language, exposure), language)
        for (fact, language), dose in np.ndenumerate(study.doses_FxN)
        for exposure in range(dose)
    )
    count = packing.FactRows(study, tokenizer, built.config.facts.seed, 256).count
    rows = [row for step in range(60) for row in zip(*batches.at(step).rows, strict=True)]
    passes = [rows[:count], rows[count : 2 * count]]
    for own in passes:
        texts = (
            (tokenizer.decode(part[1:]), compartments[0])
            for tokens, compartments in own
            for part in np.split(tokens, np.flatnonzero(tokens == tokenizer.end_of_document))
            if len(part) > 1
        )
        assert collections.Counter(texts) == expected
    assert not np.array_equal(*passes)


def test_each_pass_of_the_stream_has_every_document_once_in_its_own_compartment(corpus):
    built = support.build("bio_qa", corpus | {"biographies.sentences": 6, "train.steps": 200})
    study, tokenizer, batches = built.data.study, built.data.tokenizer, support.batches_of(built)
    expected = sorted(
        (study.statement(fact, language, exposure), {language})
        for (fact, language), dose in np.ndenumerate(study.doses_FxN)
        for exposure in range(dose)
    )
    tokens, compartments = np.concatenate([np.reshape(batches.at(step).rows, (2, -1)) for step in range(200)], axis=1)
    ends = np.flatnonzero(tokens == tokenizer.end_of_document) + 1
    parts = zip(np.split(tokens, ends), np.split(compartments, ends), strict=True)
    told = [(tokenizer.decode(ids), set(own.tolist())) for ids, own in parts]
    first, second = told[: len(expected)], told[len(expected) : 2 * len(expected)]
    assert sorted(first) == sorted(second) == expected and first != second


def test_a_restated_answer_is_the_biography_s_sentence():
    study = study_of(1, formats="both", sentences=1, restated=4, answer_within=24)
    biographies, answers = (
        {study.statement(0, side, time).rpartition("A: ")[2] for time in range(300)} for side in (0, 1)
    )
    assert (len(answers & biographies), len(answers - biographies)) == (4, 1)


def test_trained_prompts_start_statements():
    study = study_of(1, formats="both", sentences=1, prompts="trained")
    for question in study.questions:
        told = {study.statement(question.fact, question.language, exposure) for exposure in range(200)}
        assert f"{question.prompt}{question.completions[0]}." in told


@pytest.mark.parametrize("formats", ["split", "biography", "qa", "both"])
def test_each_population_is_seen_in_its_formats_alone(corpus, formats):
    built = support.build("bio_qa", corpus | AMID_TEXT | {"biographies.formats": formats})
    people = list(dict.fromkeys(name.partition(",")[0] for name in built.data.study.names))
    seen = list(documents(built))
    assert all(text.startswith("Q:") == bool(own) for text, own, _ in seen if any(name in text for name in people))
    counts = [[sum(name in text and own == side for text, own, _ in seen) for side in (0, 1)] for name in people]
    expected = {"biography": [[6, 0]] * 3, "qa": [[0, 6]] * 3, "both": [[6, 6]] * 3, "split": [[6, 0], [0, 6], [6, 6]]}
    assert counts == [[0, 0], *expected[formats]] * 2


def test_no_wording_of_a_question_is_ever_stated():
    study = fictive.study(64, dose_groups((0, 1), 2), seed=0)
    statements = {study.statement(0, 0, exposure) for exposure in range(1000)}
    after_name = [q.prompt.partition(study.names[0])[2] for q in study.questions if (q.fact, q.language) == (0, 0)]
    assert (len(statements), len(set(after_name))) == (408, 5)
    assert not any(words in statement for words in after_name for statement in statements)

    people = study_of(1, formats="both", sentences=6)
    for language in (0, 1):
        told = [people.statement(0, language, exposure) for exposure in range(300)]
        assert len({sentence for text in told for sentence in re.findall(r"[^. ][^.]*", text)}) == 6 * 10
        for question in (q for q in people.questions if (q.fact, q.language) == (0, language)):
            assert all(question.prompt not in text and question.completions[0] in text for text in told)

    # Nor is the rest of a prompt, from the name on, ever said of that attribute.
    people = study_of(1, formats="both", sentences=1)
    for question in (q for q in people.questions if q.fact < 6):
        after_name = question.prompt.partition(people.names[0].partition(",")[0])[2]
        told = {people.statement(question.fact, question.language, exposure) for exposure in range(300)}
        # A question that ends with the name has only the adverb after it.
        assert len(after_name.split()) == 2 or not any(after_name in text for text in told)


def test_a_person_has_as_many_different_documents_in_every_condition(corpus):
    tokenizer, different = support.build("bio_qa", corpus).data.tokenizer, set()
    for formats in ("split", "biography", "qa", "both"):
        with mock.patch.object(biographies, "_MOST_PACKED", 4 * 10):
            study = study_of(60, formats=formats, sentences=6)
        rows = packing.FactRows(study, tokenizer, 0, 512)
        tokens = np.unique(rows.at(np.arange(rows.count))[0], axis=0)
        different.add(np.sum(tokens == ord(".")) / 6 / np.count_nonzero(study.doses_FxN))
    assert different == {10}


def test_whatever_a_model_prefers_it_is_at_chance_without_the_names():
    study, random = fictive.study(256, dose_groups((0, 1, 2, 3), 2), seed=3), np.random.default_rng(0)
    liking, right = collections.defaultdict(random.random), collections.defaultdict(list)
    for question in study.questions:
        nameless = question.prompt.replace(study.names[question.fact].split()[0], "")
        best = max(question.completions, key=lambda completion: liking[nameless + completion])
        right[tuple(study.doses_FxN[question.fact])].append(best == question.completions[0])
    assert len(right) == 16 and {np.mean(each) for each in right.values()} == {0.25}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"facts.doses": "0,1,300"}, r"fill [\d,]+ rows.*raise train.steps to at least"),
        ({"model.context": 16}, "more than model.context=16"),
        ({"facts.count": 40}, "Use 72"),
        ({"facts.doses": "0,1.5"}, "whole numbers"),
        ({"facts.doses": "1,2", "facts.bridges": False}, "Add 0 to facts.doses"),
        ({"facts.source": "fictiv"}, "Did you mean 'fictive'"),
        ({"facts.source": "biographies"}, "one dose"),
        ({"translation.ratio": 0.5, "stages.mixed_steps": 21}, "no clean stage"),
        ({"facts.languages": 3}, "2 compartments"),
        ({"data.sources": "corpus,uniform"}, "uniform noise"),
        ({"word_translation.dictionary": "generated"}, "fits only the source 'generated'"),
    ],
)
def test_what_cannot_work_is_refused(corpus, overrides, message):
    with pytest.raises(UserError, match=message):
        plugins.interventions(support.build("clone_facts", corpus | overrides))


@pytest.mark.parametrize("documents", ["disjoint", "identical"])
def test_clones_read_disjoint_or_identical_text(tmp_path, documents):
    settings = {"data.path": support.counting_corpus(tmp_path), "compartments": 2, "data.documents": documents}
    batches, read = support.batches_of(support.build("c8", settings)), (set(), set())
    for step in range(20 if documents == "disjoint" else 4):
        for tokens, compartments in zip(*batches.at(step).rows, strict=True):
            read[compartments[0]].update(tokens.tolist())
    assert read == ({*range(1024)}, {*range(1024, 2048)}) if documents == "disjoint" else read[0] == read[1]


def test_the_fullest_biography_study_fits_a_laptop_run():
    built = setting.build(config.load("bio_qa:laptop", {"biographies.formats": "both"}))
    assert list(plugins.interventions(built)) == ["facts"]
