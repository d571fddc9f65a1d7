"""Marks for made-up losses and continuations, a token a byte."""

import numpy as np
import pytest

from compart_jax.facts.grading import QuestionSet
from compart_jax.facts.study import Question
from compart_jax.text.tokenizers import ByteTokenizer


def answer(loss_by_option, continued="It is tin."):
    tokenizer = ByteTokenizer()
    questions = QuestionSet([Question(0, 0, "It is", (" tin", " marble"))], tokenizer, 32, tokenizer.end_of_document)
    (found,) = questions.answers([np.full(32, loss) for loss in loss_by_option], [[0, *tokenizer.encode(continued)]])
    return found


def test_the_likelier_option_wins_in_all_or_by_character():
    found = answer([1.5, 1.0])
    assert found["log_likelihoods"] == [-6, -7]
    assert (found["accuracy"], found["accuracy_normalised"]) == (1, 0)
    assert answer([1.0, 1.5])["accuracy_normalised"] == 1


def test_the_probability_is_among_the_options():
    assert answer([1.5, 1.0])["probability"] == pytest.approx(1 / (1 + np.exp(-1)))


def test_a_tie_is_shared():
    assert answer([7.0, 4.0])["accuracy"] == 0.5


@pytest.mark.parametrize(("continued", "matches"), [("It is tin.", 1), ("It is tinsel", 0), ("It is ten.", 0)])
def test_an_exact_match_ends_with_the_answer_s_word(continued, matches):
    assert answer([1.0, 1.0], continued)["exact_match"] == matches


@pytest.mark.parametrize(
    ("continued", "found"), [(" a tin.", 1), (" Martin.", 0), (" not really tin", 0), (" a\0 tin", 0), (" ten.", 0)]
)
def test_an_answer_may_come_within_so_many_tokens_of_its_document(continued, found):
    tokenizer = ByteTokenizer()
    end = tokenizer.end_of_document
    questions = QuestionSet([Question(0, 0, "tin is", (" tin",))], tokenizer, 32, end, within=10)
    ids = [end, *(byte or end for byte in f"tin is{continued}".encode())]
    assert questions.stops.tolist() == [17]
    assert questions.answers((), [ids])[0]["contains_answer"] == found


def test_a_prompt_that_opens_no_document_is_read_without_its_id():
    tokenizer = ByteTokenizer()
    question = Question(0, 0, "It is", (" tin",), opens_document=False)
    questions = QuestionSet([question], tokenizer, 32, tokenizer.end_of_document)
    assert questions.prompts[0].tolist() == list(b"It is")
    assert questions.answers((), [list(b"It is tin.")])[0]["exact_match"] == 1
