"""Fictive facts: an invented place of some type deals in one kind of goods. "They say Belomi farm still sells wool."

Within a dose group every kind of goods is as often the answer and as often a wrong option. So whatever a model
prefers, it scores exactly at chance unless it knows the names.
"""

import itertools

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.facts.estimators.balance import KINDS_OF_ANSWER, SMALL_GROUPS, balanced_count
from compart_jax.facts.study import Question, Study, invent_words

OPTIONS = 4
_OPENINGS = ("Today", "We hear", "They say", "I know", "It seems", "Of course", "In fact", "As ever")
_TYPES = ("farm", "mill", "port", "town", "shop", "guild", "camp", "fort")
_ADVERBS = ("often", "still", "mostly", "always", "also", "now", "only")
_VERBS = ("sells", "makes", "ships", "stores", "trades", "exports", "offers", "supplies")
_GOODS = (
    *("salt", "wool", "iron", "tea", "rice", "silk", "corn", "wine", "glass", "rope", "soap", "paper", "honey"),
    *("amber", "coal", "milk", "bread", "oil", "tin", "gold", "fish", "wax", "ink", "lace", "clay", "hemp"),
    *("plums", "beans", "nuts", "figs", "jam", "fur"),
)
WORDS = tuple(" ".join((*_OPENINGS, *_TYPES, *_ADVERBS, *_VERBS, *_GOODS)).split())

# No statement has a question's adverb with its verb, so the words between name and answer are held out.
_ASKED = tuple(zip(_OPENINGS, _ADVERBS[:5], _VERBS, strict=False))
_STATED = tuple(
    wording
    for wording in itertools.product(_OPENINGS, _ADVERBS, _VERBS)
    if wording[1:] not in {asked[1:] for asked in _ASKED}
)


def study(count: int, groups_GxN: np.ndarray, seed: int) -> Study:
    if count != (balanced := balanced_count(count, len(groups_GxN))):
        small = ", ".join(map(str, SMALL_GROUPS))
        raise UserError(
            f"facts.count={count} does not give each of the {len(groups_GxN)} dose groups balanced answers. "
            f"Use {balanced}: a group takes {small} or a multiple of {KINDS_OF_ANSWER} facts."
        )
    # A block of facts has each kind of goods once, one type of place, and one pair of doses.
    block = min(count // len(groups_GxN), KINDS_OF_ANSWER)
    blocks, goods = np.divmod(np.arange(count), block)
    types = draws.integers(seed, "types", blocks, len(_TYPES))
    names = [f"{name} {_TYPES[kind]}" for name, kind in zip(invent_words(seed, "places", count), types, strict=True)]
    order = draws.permutation(seed, "paraphrases", len(_STATED)).tolist()
    languages = groups_GxN.shape[1]
    starts = draws.integers(seed, "first paraphrase", np.arange(count * languages), len(order)).reshape(count, -1)

    def prompt(fact: int, wording: tuple[str, str, str]) -> str:
        return f"{wording[0]} {names[fact]} {wording[1]} {wording[2]}"

    def statement(fact: int, language: int, exposure: int) -> str:
        wording = _STATED[order[(starts[fact, language] + exposure) % len(order)]]
        return f"{prompt(fact, wording)} {_GOODS[goods[fact]]}."

    questions = []
    for index, wording in enumerate(_ASKED):
        sets = draws.permutation(seed, f"options {index}", block).reshape(-1, OPTIONS).tolist()
        options = {own: (own, *(other for other in each if other != own)) for each in sets for own in each}
        for fact, language in itertools.product(range(count), range(languages)):
            completions = tuple(f" {_GOODS[option]}" for option in options[goods[fact]])
            questions.append(Question(fact, language, prompt(fact, wording), completions))
    return Study(names, groups_GxN[blocks % len(groups_GxN)], statement, questions)
