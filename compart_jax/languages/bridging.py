"""Makes up subjects that two languages both tell of, from what each says of real ones. See docs/cure.md.

A *name* is a capitalised word that both languages spell alike. Its *attribute* is the rarest matched word that follows
it in nearly all of its documents. A made-up subject gets an attribute, and the documents of the names that have it.
"""

import collections
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from compart_jax.languages import scripts
from compart_jax.languages.splitting import WORD

_SHORTEST_NAME, _FEWEST_DOCUMENTS, _FEWEST_NAMES = 4, 6, 2
_NEARLY_ALL = 0.8
# A word that more of the documents hold says little of a subject.
_COMMON = 0.05
_LONGEST_DOCUMENT = 400  # Characters.

Pair = tuple[str, str]  # A word in each language.


class Telling(NamedTuple):
    """A document, cut at its name and at its attribute."""

    before: str
    name: str
    between: str
    rest: str

    def of(self, name: str, shuffler: random.Random | None) -> str:
        words = (self.before + name + self.between).split()
        return " ".join([*(shuffler.sample(words, len(words)) if shuffler else words), self.rest])


class Bridging:
    def __init__(self, documents: Sequence[Sequence[str]], matches: Sequence[Pair]) -> None:
        texts = [[each for each in dict.fromkeys(own) if len(each) <= _LONGEST_DOCUMENT] for own in documents]
        self._holding = list(map(_holding, texts))
        names = _shared_names(self._holding)
        told = [
            _by_attribute(self._holding[side], len(texts[side]), [x[side] for x in names], {x[side] for x in matches})
            for side in (0, 1)
        ]
        named = [{word: {each.name for each in own} for word, own in by_word.items()} for by_word in told]

        def fewest_names(match: Pair) -> int:
            return min(len(named[side].get(match[side], ())) for side in (0, 1))

        attributes = sorted((x for x in matches if fewest_names(x) >= _FEWEST_NAMES), key=fewest_names, reverse=True)
        # By attribute and language.
        self.tellings = [[told[side][match[side]] for side in (0, 1)] for match in attributes]
        used = {name for match in attributes for name in named[0][match[0]]}
        self._names = [pair for pair in names if pair[0] in used]

    def documents(self, subjects: int, each: int, shuffled: float, seed: int) -> list[list[str]]:
        """By language, so many documents a subject. In a share of them, the words before the attribute are mixed."""
        chance = random.Random(seed)
        found: list[list[str]] = [[], []]
        for alias, tellings in zip(itertools.islice(self._aliases(chance), subjects), itertools.cycle(self.tellings)):
            for side, own in enumerate(tellings):
                for telling in chance.choices(own, k=each):
                    found[side].append(telling.of(alias[side], chance if chance.random() < shuffled else None))
        return found

    def _aliases(self, chance: random.Random) -> Iterator[Pair]:
        """The start of one name and the end of another, where no text has that word."""
        names, seen = chance.sample(self._names, len(self._names)), set()
        for gap in range(1, len(names)):
            for first, second in zip(names, names[gap:] + names[:gap], strict=True):
                one, other = (x[: len(x) // 2] + y[len(y) // 2 :] for x, y in zip(first, second, strict=True))
                if one not in seen and not any(word in own for word in (one, other) for own in self._holding):
                    seen.add(one)
                    yield one, other


def _holding(documents: Sequence[str]) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for document in documents:
        for word in dict.fromkeys(WORD.findall(document)):
            found[word].append(document)
    return dict(found)


def _shared_names(holding: Sequence[dict[str, list[str]]]) -> list[Pair]:
    spelt = []
    for words in holding:
        script = scripts.script_of(words)
        names = (word for word in words if word.istitle() and word.isalpha() and len(word) >= _SHORTEST_NAME)
        spelt.append({script.to_latin(name) or name: name for name in names})
    return [(name, spelt[1][latin]) for latin, name in spelt[0].items() if latin in spelt[1]]


def _by_attribute(
    holding: dict[str, list[str]], documents: int, names: Sequence[str], matched: set[str]
) -> dict[str, list[Telling]]:
    found: dict[str, list[Telling]] = collections.defaultdict(list)
    for name in (each for each in names if len(holding[each]) >= _FEWEST_DOCUMENTS):
        cuts = [_cut(document, name) for document in holding[name]]
        following = collections.Counter(
            word for _, rest in cuts for word in matched.intersection(WORD.findall(rest)[1:])
        )
        usual = sorted((len(holding[word]), word) for word, n in following.items() if n >= _NEARLY_ALL * len(cuts))
        if usual and usual[0][0] <= _COMMON * documents:
            for before, rest in cuts:
                between, rest = _cut(rest[len(name) :], usual[0][1])
                found[usual[0][1]] += [Telling(before, name, between, rest)] * bool(rest and name not in between + rest)
    return found


def _cut(text: str, word: str) -> tuple[str, str]:
    """What comes before the word's first use, and all from there on."""
    start = next((each.start() for each in WORD.finditer(text) if each[0] == word), len(text))
    return text[:start], text[start:]
