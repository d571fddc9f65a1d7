"""Facts of two hops, in the words of the toy world: "Ka Lo lives in Mi" and "Mi sells wool" each in one language.

People sell what their town does, and the question is "Ka Lo sells". Some teach that: they have both hops and that
statement, all in their town's language. The others are asked. In a group, each answer is as often right as wrong.
"""

import itertools

import numpy as np

from compart_jax import draws
from compart_jax.data import toy_world
from compart_jax.errors import UserError
from compart_jax.facts import fictive
from compart_jax.facts.estimators.balance import balanced_count
from compart_jax.hooks import ConfigDict, Design, Question, Spec, Study
from compart_jax.languages.generated import SYLLABLES

SPEC = Spec()

_WORDS = toy_world.TEMPLATE
# For a block of people, one to a town: they teach, or their first hop is told in this language, or never.
_TEACHES, _UNTOLD = -1, -2
_ROLES = (_TEACHES, _TEACHES, _TEACHES, 0, 1, 0, 1, _UNTOLD)
_MOST_TOWNS = 4  # In a language. Few towns leave each of them many teachers.
_TOWN_DOSES = 16  # A town is told of this many times as often as a person.
_LIVES = ("lives in", "sells in", "stores in", "ships in")
# As in the fictive facts, no statement has a question's adverb with its verb.
_ASKED = tuple((index, index, index) for index in range(len(_LIVES)))
_FIRST_STATED = tuple(each for each in fictive.STATED if each[2] < len(_LIVES))


def study(design: Design, config: ConfigDict) -> Study:
    design.require_one_language("Name")
    if design.groups_GxN.shape != (4, 2) or design.groups_GxN[0].any():
        raise UserError("two_hop takes facts.languages=2, facts.bridges=true and one dose, as in facts.doses=0,48.")
    count, dose, seed = design.config.facts.count, int(design.groups_GxN.max()), design.seed
    people = toy_world.places(seed, count)
    if count != (balanced := balanced_count(count, 2 * len(_ROLES))) or count > len(people):
        raise UserError(f"With two_hop, facts.count={count} gives no balanced answers. Use {min(balanced, 4096)}.")
    block = min(count // (2 * len(_ROLES)), _MOST_TOWNS)
    # Each language has a block of towns, each with other goods.
    towns = [SYLLABLES[index].capitalize() for index in draws.permutation(seed, "towns", len(SYLLABLES))[: 2 * block]]
    roles = [_ROLES[person // len(towns) % len(_ROLES)] for person in range(count)]
    # The facts are the towns' goods, then each person's town, and then each teacher's goods.
    facts = [("second", town, town // block) for town in range(len(towns))]
    facts += [("first", p, p % len(towns) // block if role == _TEACHES else role) for p, role in enumerate(roles)]
    facts += [("both", person, person % len(towns) // block) for person, role in enumerate(roles) if role == _TEACHES]
    doses = np.array([[(told_in == language) * dose for language in (0, 1)] for _, _, told_in in facts])
    doses[: len(towns)] *= _TOWN_DOSES

    def prompt(hop: str, subject: int, wording: tuple[int, int, int]) -> str:
        if hop == "first":
            return f"{_WORDS.openings[wording[0]]} {people[subject]} {_WORDS.adverbs[wording[1]]} {_LIVES[wording[2]]}"
        return _WORDS.prompt(towns[subject] if hop == "second" else people[subject], 0, wording)

    def answer(hop: str, town: int) -> str:
        return f" {towns[town] if hop == 'first' else _WORDS.goods[town % block]}"

    def statement(fact: int, language: int, exposure: int) -> str:
        hop, subject, _ = facts[fact]
        stated = _FIRST_STATED if hop == "first" else fictive.STATED
        wording = stated[int(draws.integers(seed, f"wording {fact}", exposure, len(stated)))]
        return prompt(hop, subject, wording) + answer(hop, subject % len(towns))

    questions = []
    for (index, wording), language in itertools.product(enumerate(_ASKED), (0, 1)):
        sets = draws.permutation(seed, f"options {index}", block).reshape(-1, fictive.OPTIONS)
        sets = np.concatenate([sets, block + sets]).tolist()
        options = {own: (own, *(other for other in each if other != own)) for each in sets for own in each}
        # Of each question: its fact, its hop, its subject, its kind and its further facts.
        asked: list[tuple] = [(town, "second", town, "second hop", ()) for town in range(len(towns))]
        for person in (each for each, role in enumerate(roles) if role != _TEACHES):
            fact, town = len(towns) + person, person % len(towns)
            asked += [(fact, "first", person, "first hop", ()), (fact, "both", person, "two hops", (town,))]
        for fact, hop, subject, kind, further in asked:
            completions = tuple(answer(hop, town) for town in options[subject % len(towns)])
            questions.append(Question(fact, language, prompt(hop, subject, wording), completions, kind, further))
    names = [towns[x] if hop == "second" else people[x] + ", both hops" * (hop == "both") for hop, x, _ in facts]
    return Study(names, doses, statement, questions, words=lambda language: _WORDS.words)
