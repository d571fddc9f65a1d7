import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compart_jax.facts import wording
from tests.languages.words import WORDS, spellings


@pytest.mark.parametrize("script", WORDS)
@settings(max_examples=30)
@given(data=st.data())
def test_the_checks_know_a_text_in_any_spelling_and_no_other(script, data):
    first, second, other = data.draw(st.permutations(WORDS[script]))[:3]
    space = data.draw(st.sampled_from([" ", "  ", "\u00a0", "\n"]))
    respelt = data.draw(spellings(first)) + space + data.draw(spellings(second))
    assert wording.contains(f"({respelt}).", f"{first} {second}")
    assert not wording.contains(f"({respelt}).", f"{first} {other}")
    assert not wording.contains(f"({respelt}).", f"{other} {second}")
    assert wording.repeated([f"{first} {second}", f"{first} {other}", respelt]) == respelt
    assert wording.repeated([data.draw(spellings(word)) for word in WORDS[script]]) is None


def test_a_prompt_inside_other_words_is_not_contained():
    assert not wording.contains("Milo is here", "Ilo is") and not wording.contains("वह कमा", "वह कम")
    assert wording.contains("伊洛的河是内尔", "洛的河是") and wording.contains("DIE STRASSE IST", "die Straße")
    assert wording.contains("Ilo parle l’italien", "Ilo parle l'")
    assert wording.repeated(["عَلَم", "عِلْم"]) is None


@pytest.mark.parametrize(
    ("answer", "following", "expected"),
    [("l'italien", "ne", True), ("कम", "ा", True), ("ป", "่า", True), ("1990", "年", False), ("山", "水", False)],
)
def test_an_answer_that_goes_on_is_no_exact_match(answer, following, expected):
    assert wording.goes_on(answer, following) == expected and not wording.goes_on(answer, ".")
