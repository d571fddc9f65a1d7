"""A user's facts: a JSON Lines or CSV file of statements and questions. docs/facts.md gives its columns."""

import ast
import collections
import contextlib
import re
import unicodedata
from typing import Any

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.facts.study import Question, Study, language_name
from compart_jax.text.readers import small_files

_DISTRACTOR = re.compile(r"distractors?_?\d*")


def study(path: str, groups_GxN: np.ndarray, seed: int) -> Study:
    """Facts are dealt to the dose groups in a seeded order."""
    languages = groups_GxN.shape[1]
    facts: dict[str, int] = {}
    statements: dict[tuple[int, int], list[str]] = collections.defaultdict(list)
    asked: list[tuple[str, Question]] = []
    for where, record in small_files.records(path, "fact"):
        if "fact" not in record or not record.keys() & {"text", "prompt"}:
            raise UserError(f"{where}: a record needs a fact, and a text or a prompt with its answer.")
        fact = facts.setdefault(str(record["fact"]).strip(), len(facts))
        for language in _languages(where, record, languages):
            if "text" in record:
                texts = _texts(where, record["text"])
                statements[fact, language] += [text.strip() for text in texts]
            if "prompt" in record:
                asked.append((where, _question(where, record, fact, language)))
    if len(facts) < len(groups_GxN):
        raise UserError(
            f"{path} has {len(facts)} facts, fewer than the {len(groups_GxN)} dose groups. Use fewer facts.doses."
        )
    names, questions = list(facts), [question for _, question in asked]
    _check_complete(path, names, languages, "text", set(statements))
    _check_complete(path, names, languages, "prompt", {(each.fact, each.language) for each in questions})
    for where, question in asked:
        # In any language, since two may have the same ids.
        told = (text for language in range(languages) for text in statements[question.fact, language])
        if any(question.prompt.casefold() in text.casefold() for text in told):
            raise UserError(f"{where}: a text of this fact contains the prompt. Word the question otherwise.")

    def statement(fact: int, language: int, exposure: int) -> str:
        texts = statements[fact, language]
        return texts[exposure % len(texts)]

    doses = groups_GxN[draws.permutation(seed, "dose groups", len(names)) % len(groups_GxN)]
    return Study(names, doses, statement, questions, small_files.fingerprint([dict(statements), questions]))


def _languages(where: str, record: dict[str, Any], count: int) -> list[int]:
    if "language" not in record:
        return list(range(count))
    known = {name: index for index in range(count) for name in (str(index), f"{index}.0", language_name(index))}
    if (name := str(record["language"]).strip().upper()) not in known:
        choices = ", ".join(map(language_name, range(count)))
        raise UserError(f"{where}: the language '{record['language']}' is none of {choices}, or their numbers from 0.")
    return [known[name]]


def _texts(where: str, value: Any) -> list[str]:
    if isinstance(value, str) and re.fullmatch(r"""\s*\[\s*['"].*\]\s*""", value, re.DOTALL):
        # A list in a CSV cell, as pandas writes one.
        with contextlib.suppress(ValueError, SyntaxError, RecursionError):
            value = ast.literal_eval(value.strip())
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str | int | float) and str(each).strip() for each in values):
        raise UserError(f"{where}: {str(value)[:60]} is no text, and no list of texts.")
    return [str(each).encode(errors="replace").decode() for each in values]


def _question(where: str, record: dict[str, Any], fact: int, language: int) -> Question:
    prompts, options = _texts(where, record["prompt"]), _texts(where, record.get("answer", []))
    if len(prompts) != 1 or len(options) != 1:
        raise UserError(f"{where}: a question needs one prompt and one answer.")
    listed = record.get("distractors")
    if isinstance(listed, str) and _texts(where, listed) == [listed] and re.search(r"[,;|\n]", listed):
        raise UserError(
            f"{where}: the distractors '{listed[:60]}' may be one or several. "
            'Write a list such as ["a", "b"], or use the columns distractor_1, distractor_2 and so on.'
        )
    options += [text for key in record if _DISTRACTOR.fullmatch(key) for text in _texts(where, record[key])]
    prompt, options = prompts[0].strip(), [option.strip() for option in options]
    if len(set(options)) < len(options):
        raise UserError(f"{where}: an option is given twice.")
    # Chinese and Japanese put no space between words.
    is_unspaced = unicodedata.name(prompt[-1], "").startswith(("CJK", "HIRAGANA", "KATAKANA", "FULLWIDTH"))
    return Question(fact, language, prompt, tuple(("" if is_unspaced else " ") + option for option in options))


def _check_complete(path: str, names: list[str], languages: int, column: str, given: set[tuple[int, int]]) -> None:
    for fact, language in np.ndindex(len(names), languages):
        if (fact, language) not in given:
            raise UserError(f"{path}: fact '{names[fact]}' has no {column} in language {language_name(language)}.")
