"""What every kind of facts comes down to: doses, statements and questions. F: facts, N: languages."""

import dataclasses
import itertools
import math
import os
import string
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.languages.generated import SYLLABLES
from compart_jax.languages.splitting import WORD


@dataclasses.dataclass(frozen=True)
class Question:
    """`prompt + completion` is a whole text. The first completion is the right one, and there may be no other."""

    fact: int
    language: int
    prompt: str
    completions: tuple[str, ...]

    def spelled(self, spell: Callable[[str], str]) -> "Question":
        """In other words, which may stand in another order. The prompt is what the texts still start with."""
        texts = [spell(self.prompt + completion) for completion in self.completions]
        prompt = spell(self.prompt)
        if not all(text.startswith(prompt) for text in texts):
            if any(len(WORD.findall(completion)) > 1 for completion in self.completions):
                raise UserError(
                    f"The generated language would move words of an answer into the prompt '{self.prompt[:60]}'. "
                    "With it, use answers of one word."
                )
            prompt = os.path.commonprefix(texts).rpartition(" ")[0]
        return Question(self.fact, self.language, prompt, tuple(text[len(prompt) :] for text in texts))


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

    def understood(self) -> Iterator[str]:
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
