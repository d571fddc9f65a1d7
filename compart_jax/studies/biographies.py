"""Invented people with six attributes, told as biographies (language 0) or as questions and answers (language 1)."""

import dataclasses
import itertools

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.facts.biographies import FORMATS, OPENED, POPULATIONS
from compart_jax.facts.people import ASKED, ATTRIBUTES, STATED, People
from compart_jax.hooks import ConfigDict, Design, Key, Question, Spec, Study

_KEYS = {
    "formats": Key(
        "split",
        "`split` by population, or one choice for all who are seen.",
        choices=("split", "biography", "qa", "both"),
        label="formats {}",
        in_label="varies",
    ),
    "sentences": Key(6, "Attributes in one document: 1, 2, 3 or 6."),
    "overlap": Key(True, "Four equal populations, one in both formats. False: two, and an eighth more unseen."),
    "other_text": Key(True, "False trains on the people alone, whose documents then repeat for the whole run."),
    "stream": Key(
        False,
        "Those documents form one shuffled stream of both formats, which sequences cut anywhere.",
        only_with={"other_text": False},
    ),
    "restated": Key(
        0, "Of the ten ways to answer, so many restate the biography's sentence.", least=0, most=10, label="{} restated"
    ),
    "opened": Key(
        True, "Prompts follow the id that opens a document. False asks without it, and with it as a control."
    ),
    "prompts": Key("held_out", "The wording of the questions.", choices=("held_out", "trained")),
    "answer_within": Key(0, "The answer may come anywhere in this many decoded tokens. With 0 it comes first."),
}
SPEC = Spec(_KEYS, only_with={"facts.source": "biographies"}, binds_answers=True)

# People who are never seen are the control, for which the paper's design has no population.
_SEEN_TO_UNSEEN = 8
# Bounds the time and memory that packing split formats takes. At paper scale it leaves each person 100 biographies.
_MOST_PACKED = 1_500_000


def study(design: Design, settings: ConfigDict) -> Study:
    """A fact is `sentences` attributes of one person, which make one document in a new order each time."""
    design.require_one_language("Name")
    if design.groups_GxN.shape != (4, 2) or design.groups_GxN[0].any():
        raise UserError("Biographies take facts.languages=2, facts.bridges=true and one dose, as in facts.doses=0,100.")
    count, dose, seed = design.config.facts.count, int(design.groups_GxN.max()), design.seed
    sentences, seen = settings.sentences, _seen(count, settings.formats, settings.overlap)
    if sentences < 1 or ATTRIBUTES % sentences:
        raise UserError(f"biographies.sentences must be 1, 2, 3 or 6, not {sentences}.")
    if settings.restated and not settings.answer_within:
        raise UserError("A restated answer does not come first. Set biographies.restated=0, or answer_within=24.")
    people, parts = People(len(seen), seed), ATTRIBUTES // sentences

    def statement(fact: int, language: int, exposure: int) -> str:
        person, first = divmod(fact * sentences, ATTRIBUTES)
        return people.document(person, range(first, first + sentences), language, exposure, settings.restated)

    wordings = draws.integers(seed, "asked wordings", np.arange(len(seen) * ATTRIBUTES), len(STATED))
    questions = []
    for place, language in itertools.product(range(len(wordings)), range(len(FORMATS))):
        person, attribute = divmod(place, ATTRIBUTES)
        prompt = people.prompt(
            person, attribute, language, STATED[wordings[place]] if settings.prompts == "trained" else ASKED
        )
        questions.append(Question(place // sentences, language, prompt, (people.answer(person, attribute),)))
    if not settings.opened:
        unopened = [dataclasses.replace(each, opens_document=False) for each in questions]
        questions = unopened + [dataclasses.replace(each, kind=OPENED) for each in questions]
    facts = [f"{name}, part {part + 1}" if parts > 1 else name for name in people.names for part in range(parts)]
    doses = np.repeat(dose * seen.astype(np.int64), parts, axis=0)
    # In proportion, so that a person has as many different documents in every condition.
    most_packed = _MOST_PACKED * int(seen.sum()) / len(seen)
    alone = not settings.other_text
    reading = {"answer_within": settings.answer_within, "alone": alone, "streams": alone and settings.stream}
    return Study(facts, doses, statement, questions, most_packed=most_packed, **reading)


def _seen(count: int, formats: str, overlap: bool) -> np.ndarray:
    """For each person and format, 1 if training shows the person in it."""
    populations = [seen for seen in POPULATIONS.values() if overlap or sum(seen) == 1]
    if count % len(populations):
        raise UserError(f"facts.count={count} does not divide into {len(populations)} equal populations.")
    seen = np.resize(populations, (count, len(FORMATS)))
    if not overlap:
        seen = np.pad(seen, ((0, -(-count // _SEEN_TO_UNSEEN)), (0, 0)))
    if formats == "split":
        return seen
    return seen.any(axis=1, keepdims=True) * np.array([formats in (name, "both") for name in FORMATS])
