"""Invented people with six attributes, and their sentences as biography (language 0) or as question and answer (1)."""

import functools
import itertools

import numpy as np

from compart_jax import draws
from compart_jax.facts.study import invent_words

_ADVERBS = (("also", "really", "indeed"), ("then", "again", "now"))
# For each attribute, four ways to state it and four to ask for it.
_PHRASES = (
    (
        ("{} was born on", "{} has a birthday on", "{} arrived on", "{} began life on"),
        ("when was {} born", "what is the birthday of {}", "when did {} arrive", "when did {} begin life"),
    ),
    (
        ("{} was born in", "{} comes from", "{} grew up in", "{} is a native of"),
        ("where was {} born", "where does {} come from", "where did {} grow up", "what is the home town of {}"),
    ),
    (
        ("{} studied at", "{} went to", "{} graduated from", "{} was a student at"),
        ("where did {} study", "which school did {} go to", "where did {} graduate", "where was {} a student"),
    ),
    (
        ("{} majored in", "{} has a degree in", "{} trained in", "{} took courses in"),
        ("what did {} major in", "what degree has {}", "what did {} train in", "which courses did {} take"),
    ),
    (
        ("{} works for", "{} is employed by", "{} has a job with", "{} is paid by"),
        ("who does {} work for", "who employs {}", "who gave {} a job", "who pays {}"),
    ),
    (
        ("{} works in", "{} has an office in", "{} commutes to", "{} is based in"),
        ("where does {} work", "where has {} an office", "where does {} commute to", "where is {} based"),
    ),
)
_MAJORS = "art biology chemistry dance economics film geology history law logic maths medicine music nursing physics"
_MONTHS = "January February March April May June July August September October November December"
_PLACES = 64
# Ten pairs of an adverb and a phrase are trained on. One of the other two is asked.
*STATED, _, ASKED = ((index % 3, index % 4) for index in range(12))
ATTRIBUTES = len(_PHRASES)
_DAYS, _YEARS = range(1, 29), range(1950, 2000)
# Beside the invented names.
WORDS = (
    *" ".join(itertools.chain(*_ADVERBS, *itertools.chain(*_PHRASES))).replace("{}", "").split(),
    *f"{_MAJORS} {_MONTHS} Q: A: College Inc".split(),
    *map(str, (*_DAYS, *_YEARS)),
)


class People:
    def __init__(self, count: int, seed: int) -> None:
        self.names, self._values, self._seed = _names(count, seed), _values(count, seed), seed

    def prompt(self, person: int, attribute: int, language: int, wording: tuple[int, int]) -> str:
        # The adverb follows the name, so that a question is new between its name and its answer.
        adverb, phrase = _ADVERBS[language][wording[0]], _PHRASES[attribute][language][wording[1]]
        name = self.names[person]
        return f"Q: {phrase.format(name)} {adverb}? A:" if language else phrase.format(f"{name} {adverb}")

    def answer(self, person: int, attribute: int) -> str:
        return f" {self._values[attribute][person]}"

    def document(self, person: int, attributes: range, language: int, exposure: int, restated: int = 0) -> str:
        """In a new order and wording at each exposure. The first `restated` wordings answer in a whole sentence."""
        fact = (person * ATTRIBUTES + attributes.start) // len(attributes)
        choice, orders = int(draws.bits(self._seed, f"biography {language} {fact}", exposure)), _orders(attributes)
        choice, order = divmod(choice, len(orders))
        told = []
        for attribute in orders[order]:
            choice, wording = divmod(choice, len(STATED))
            restates = language and wording < restated
            prompts = (
                self.prompt(person, attribute, each, STATED[wording]) for each in ((1, 0) if restates else (language,))
            )
            told.append(f"{' '.join(prompts)}{self.answer(person, attribute)}.")
        return " ".join(told)


@functools.cache
def _orders(attributes: range) -> list[tuple[int, ...]]:
    return list(itertools.permutations(attributes))


def _names(people: int, seed: int) -> list[str]:
    first = invent_words(seed, "first names", 256, syllables=2)
    picks = draws.integers(seed, "first name", np.arange(people), len(first))
    return [f"{first[pick]} {last}" for pick, last in zip(picks, invent_words(seed, "people", people), strict=True)]


def _values(people: int, seed: int) -> list[list[str]]:
    places = invent_words(seed, "cities", 3 * _PLACES, syllables=2)
    cities, schools, firms = places[0::3], places[1::3], places[2::3]
    dates = [f"{month} {day}, {year}" for month, day, year in itertools.product(_MONTHS.split(), _DAYS, _YEARS)]
    pools = dates, cities, [f"{name} College" for name in schools], _MAJORS.split(), [f"{n} Inc" for n in firms], cities
    return [
        [pool[pick] for pick in draws.integers(seed, f"attribute {index}", np.arange(people), len(pool))]
        for index, pool in enumerate(pools)
    ]
