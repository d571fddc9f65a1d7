"""Fictive facts: an invented place of some type deals in one kind of goods. "They say Belomi farm still sells wool."

Within a dose group every kind of goods is as often the answer and as often a wrong option. So whatever a model
prefers, it scores exactly at chance unless it knows the names.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.facts.estimators.balance import KINDS_OF_ANSWER, SMALL_GROUPS, balanced_count
from compart_jax.facts.study import NewFact, Question, Study, invent_words
from compart_jax.facts.templates import Template, read
from compart_jax.languages.generated import SYLLABLES

OPTIONS = 4
ENGLISH = read("en")
_Places = Callable[[int, int], list[str]]  # From a seed, at most so many distinct names.

# A wording is an opening, an adverb and a verb, by index.
# No statement has a question's adverb with its verb, so the words between name and answer are held out.
_ASKED = tuple((index, index, index) for index in range(5))
STATED = tuple(
    (opening, adverb, verb)
    for opening, adverb, verb in np.ndindex(len(ENGLISH.openings), len(ENGLISH.adverbs), len(ENGLISH.verbs))
    if (adverb, verb) not in {asked[1:] for asked in _ASKED}
)


def usual_places(seed: int, most: int) -> list[str]:
    return invent_words(seed, "places", min(most, len(SYLLABLES) ** 3))


def study(
    count: int,
    groups_GxN: np.ndarray,
    seed: int,
    written_in: Sequence[str] = (),
    latin_names: bool = False,
    background: tuple[int, int] = (0, 0),
) -> Study:
    """`written_in` has a code or a file of templates for each language. Without it, all are English."""
    templates = _templates(written_in or ["en"] * groups_GxN.shape[1], latin_names)
    return from_templates(count, groups_GxN, seed, templates, background=background)


def invent(count: int, seed: int, written_in: Sequence[str], latin_names: bool = False) -> list[list[NewFact]]:
    """By fact and language, for a model that has seen no fictive facts."""
    return _invent(_templates(written_in, latin_names), usual_places, [], count, seed)


def from_templates(
    count: int,
    groups_GxN: np.ndarray,
    seed: int,
    templates: Sequence[Template],
    draw_places: _Places = usual_places,
    background: tuple[int, int] = (0, 0),
) -> Study:
    """`background` is the number of unasked facts that each language has alone, and their dose."""
    if count != (balanced := balanced_count(count, len(groups_GxN))):
        small = ", ".join(map(str, SMALL_GROUPS))
        raise UserError(
            f"facts.count={count} does not give each of the {len(groups_GxN)} dose groups balanced answers. "
            f"Use {balanced}: a group takes {small} or a multiple of {KINDS_OF_ANSWER} facts."
        )
    # A block of facts has each kind of goods once, one type of place, and one pair of doses.
    block = min(count // len(groups_GxN), KINDS_OF_ANSWER)
    blocks, goods = np.divmod(np.arange(count), block)
    types = draws.integers(seed, "types", blocks, len(ENGLISH.types))
    doses, languages = groups_GxN[blocks % len(groups_GxN)], groups_GxN.shape[1]
    unasked = np.arange(background[0] * languages)
    goods = np.append(goods, np.tile(np.arange(background[0]) % block, languages))
    types = np.append(types, draws.integers(seed, "background types", unasked, len(ENGLISH.types)))
    doses = np.vstack([doses, np.repeat(background[1] * np.eye(languages, dtype=np.int64), background[0], axis=0)])
    places = _distinct_places(draw_places(seed, 4 * len(doses)), len(doses), templates)
    has_type = "{type}" in templates[0].form
    names = [f"{place} {ENGLISH.types[kind]}" if has_type else place for place, kind in zip(places, types, strict=True)]
    written = [list(map(template.write_name, places)) for template in templates]
    order = draws.permutation(seed, "paraphrases", len(STATED)).tolist()
    starts = draws.integers(seed, "first paraphrase", np.arange(doses.size), len(order)).reshape(doses.shape)

    def prompt(fact: int, language: int, wording: tuple[int, int, int]) -> str:
        return templates[language].prompt(written[language][fact], types[fact], wording)

    def statement(fact: int, language: int, exposure: int) -> str:
        wording = STATED[order[(starts[fact, language] + exposure) % len(order)]]
        return f"{prompt(fact, language, wording)} {templates[language].goods[goods[fact]]}{templates[language].end}"

    questions = []
    for index, wording in enumerate(_ASKED):
        sets = draws.permutation(seed, f"options {index}", block).reshape(-1, OPTIONS).tolist()
        options = {own: (own, *(other for other in each if other != own)) for each in sets for own in each}
        for fact, language in itertools.product(range(count), range(languages)):
            completions = tuple(f" {templates[language].goods[option]}" for option in options[goods[fact]])
            questions.append(Question(fact, language, prompt(fact, language, wording), completions))
    more = functools.partial(_invent, templates, draw_places, places)
    return Study(names, doses, statement, questions, words=lambda language: templates[language].words, invent=more)


def _invent(
    templates: Sequence[Template], draw_places: _Places, taken: list[str], count: int, seed: int
) -> list[list[NewFact]]:
    needed = len(taken) + 2 * count
    drawn = draw_places(draws.derive_seed(seed, "new places"), 4 * needed)
    places = _distinct_places([*taken, *drawn], needed, templates)[len(taken) :]
    sizes = len(ENGLISH.types), len(ENGLISH.goods), len(STATED), len(_ASKED)
    picks = [draws.integers(seed, f"new facts {part}", np.arange(count), size) for part, size in enumerate(sizes)]

    def new_fact(fact: int, language: int) -> NewFact:
        template, (kind, goods, stated, asked) = templates[language], (each[fact] for each in picks)
        prompts = (
            template.prompt(template.write_name(place), kind, wording)
            for wording in (STATED[stated], _ASKED[asked])
            for place in places[2 * fact : 2 * fact + 2]
        )
        options = f" {template.goods[goods]}", f" {template.goods[goods - 1]}"
        return NewFact(*(Question(fact, language, prompt, options) for prompt in prompts))

    return [[new_fact(fact, language) for language in range(len(templates))] for fact in range(count)]


def _templates(codes: Sequence[str], latin_names: bool) -> list[Template]:
    return [read(str(name)).with_latin_names() if latin_names else read(str(name)) for name in codes]


def _distinct_places(places: list[str], count: int, templates: Sequence[Template]) -> list[str]:
    """Arabic has fewer letters for vowels, so it would write some names alike."""
    for template in templates:
        first_of: dict[str, str] = {}
        for place in places:
            first_of.setdefault(template.write_name(place), place)
        places = list(first_of.values())
    if len(places) < count:
        raise UserError(
            f"facts.count is too large: there are {len(places):,} distinct names, and {count:,} are needed."
        )
    return places[:count]
