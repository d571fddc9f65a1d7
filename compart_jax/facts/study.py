"""What every kind of facts comes down to: doses, statements and questions. F: facts, N: languages."""

import collections
import dataclasses
import itertools
import math
import os
import string
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.io.records import FORMAT_VERSION, Record
from compart_jax.languages.generated import SYLLABLES
from compart_jax.languages.splitting import WORD

# The kind of question that asks for a fact as it was stated. CLeq and RankC count no other.
RECALL = "recall"


@dataclasses.dataclass(frozen=True)
class Question:
    """`prompt + completion` is a whole text. The first completion is the right one, and there may be no other."""

    fact: int
    language: int
    prompt: str
    completions: tuple[str, ...]
    # These stay out of its repr, which is the fingerprint of a file of facts.
    kind: str = dataclasses.field(default=RECALL, repr=False)
    further_facts: tuple[int, ...] = dataclasses.field(default=(), repr=False)  # That its answer also rests on.
    opens_document: bool = dataclasses.field(default=True, repr=False)  # Its prompt follows the id that opens one.

    def presented(self, present: Callable[[str], str]) -> "Question":
        """In other words, which may stand in another order. The prompt is what the texts still start with."""
        texts = [present(self.prompt + completion) for completion in self.completions]
        prompt = present(self.prompt)
        if not all(text.startswith(prompt) for text in texts):
            if len(texts) == 1 and len(WORD.findall(self.completions[0])) > 1:
                raise UserError(
                    f"The presentation would move words of an answer into the prompt '{self.prompt[:60]}'. "
                    "Give the question wrong options, or an answer of one word."
                )
            prompt = os.path.commonprefix(texts).rpartition(" ")[0]
        if len(set(texts)) < len(set(self.completions)):
            raise UserError(f"The presentation makes two options of '{self.prompt[:60]}' the same. Keep them apart.")
        return dataclasses.replace(self, prompt=prompt, completions=tuple(text[len(prompt) :] for text in texts))


class NewFact(NamedTuple):
    """A fact that no run has seen, in one language. `_of_other` has another name in the same words.

    Each has a wrong completion too, which shows where the answer starts once a presentation has moved it.
    """

    stated: Question
    stated_of_other: Question
    asked: Question
    asked_of_other: Question


@dataclasses.dataclass(frozen=True)
class Study:
    names: Sequence[str]  # Of the facts.
    doses_FxN: np.ndarray
    statement: Callable[[int, int, int], str]  # Of a fact, in a language, at its n-th exposure.
    questions: Sequence[Question]
    fingerprint: str | None = None  # Of a user's file.
    # The most exposures to word and pack. Above it, the same rows are shown several times.
    most_packed: float = math.inf
    counts: str = ""  # What was read from a user's file.
    answer_within: int = 0  # If above 0, an answer is also looked for anywhere in this many decoded tokens.
    alone: bool = False  # Its statements are all that the model reads, over and over.
    streams: bool = False  # They then form one stream of all languages, which sequences cut anywhere.
    words: Callable[[int], Sequence[str]] = lambda language: ()  # Those of a language, for a dictionary to look up.
    grade: Callable[[Question, Record], dict[str, float]] = lambda question, answer: {}  # Further scores.
    # From a count and a seed, facts with names that it does not have, by fact and language.
    invent: Callable[[int, int], list[list[NewFact]]] | None = None

    def presented(self, by_language: Sequence[Callable[[str], str]]) -> "Study":
        def invent(count: int, seed: int) -> list[list[NewFact]]:
            facts = self.invent(count, seed) if self.invent else []
            return [[NewFact(*(q.presented(by_language[q.language]) for q in new)) for new in fact] for fact in facts]

        questions = [question.presented(by_language[question.language]) for question in self.questions]
        asked = collections.defaultdict(list)
        for pair in zip(self.questions, questions, strict=True):
            asked[pair[0].fact, pair[0].language].append([each.prompt + each.completions[0] for each in pair])

        def statement(fact: int, language: int, exposure: int) -> str:
            text = by_language[language](original := self.statement(fact, language, exposure))
            for before, after in asked[fact, language]:
                if after in text and before not in original:
                    raise UserError(
                        f"As language {language_name(language)} is presented, the statement '{original[:80]}' holds "
                        f"the question '{before[:80]}': both read '{after[:80]}'. Reword one, or change less."
                    )
            return text

        return dataclasses.replace(
            self, statement=statement, questions=questions, invent=invent if self.invent else None
        )

    def record(self, question: Question, answer: Record) -> Record:
        """A line of answers.jsonl."""
        doses, *further = self.doses_FxN[[question.fact, *question.further_facts]].tolist()
        about = {"format_version": FORMAT_VERSION, "fact": self.names[question.fact], "doses": doses}
        about |= {"kind": question.kind} | ({"further_doses": further} if further else {})
        return about | answer | {name: float(score) for name, score in self.grade(question, answer).items()}

    def lines(self) -> Iterator[str]:
        """For a user's file: the counts, and in each language a statement and a question as the model sees them."""
        if not self.counts:
            return
        yield self.counts
        for language in range(self.doses_FxN.shape[1]):
            question = next(each for each in self.questions if each.language == language)
            yield f"{language_name(language)} reads {self.statement(question.fact, language, 0)[:200]!r}"
            right, *wrong = question.completions
            asked = f"{language_name(language)} is asked {question.prompt[:200]!r} + {right!r}"
            yield asked + (f", not {', '.join(map(repr, wrong[:3]))}{', ...' * (len(wrong) > 3)}" if wrong else "")


@dataclasses.dataclass(frozen=True)
class Design:
    """What `study(design, config)` is given."""

    config: ConfigDict  # The whole of it, resolved.
    groups_GxN: np.ndarray  # The dose groups.
    seed: int
    has_one_language: bool  # Before any presentation.
    so_far: Study | None = None

    @property
    def study(self) -> Study:
        """The one that `facts.source` names, for a file with a switch to add to."""
        assert self.so_far
        return self.so_far

    def require_one_language(self, cure: str) -> None:
        if not self.has_one_language:
            raise UserError(
                f"facts.source={self.config.facts.source} is in English, and data.sources has another language. "
                f"{cure} a file with facts in both."
            )


def language_name(language: int) -> str:
    return string.ascii_uppercase[language]


def dose_groups(doses: Sequence[int], languages: int) -> np.ndarray:
    """Every combination of a dose for each language, one a row."""
    return np.array(list(itertools.product(doses, repeat=languages)), np.int64)


def invent_words(seed: int, purpose: str, count: int, syllables: int = 3) -> list[str]:
    """Distinct capitalised words of equal length, so that none is the start of another."""
    possible = len(SYLLABLES) ** syllables
    if count > possible:
        raise UserError(f"facts.count is too large: there are names for {possible:,}.")
    digits = np.unravel_index(draws.permutation(seed, purpose, possible)[:count], [len(SYLLABLES)] * syllables)
    return ["".join(SYLLABLES[digit] for digit in word).capitalize() for word in zip(*digits, strict=True)]
