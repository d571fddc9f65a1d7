"""How a user's question is worded: its markers, the space before its answer, and whether a statement gives it away."""

import re
import unicodedata
from collections.abc import Iterable

from compart_jax.errors import UserError
from compart_jax.languages.splitting import UNSPACED, bare, marks_agree

# As LAMA, mLAMA, CounterFact, BMLAMA and KLAR write them.
_SUBJECT = re.compile(r"\{0?\}|\[X\]|[<\[]subj(ect)?[>\]]|\{\{? ?(x|s|subj(ect)?) ?\}\}?|%s\b", re.IGNORECASE)
_BLANK = re.compile(
    r"\[Y\]|[<\[](mask|blank|answer|obj(ect)?)[>\]]|\{\{? ?(y|o|mask|answer|obj(ect)?) ?\}\}?|<extra_id_0>"
    r"|(?<![A-Za-z0-9_])[_＿]{2,}(?![A-Za-z0-9_])",
    re.IGNORECASE,
)
_OTHER_MARKER = re.compile(r"\{\{? ?[A-Za-z_]\w* ?\}|\{\d\}|<extra_id_\d+>|<mask_?\d+>")
_ELLIPSIS = re.compile(r"(\.\.\.|…+)$")
_UNSPACED = re.compile(f"[{UNSPACED}]")
# East Asian punctuation brings its own space. The rest lean on the next word, as in "al-Nil" and "$5".
_NO_SPACE_AFTER = re.compile(
    rf"([{UNSPACED}\u3001-\u303f\uff01-\uff65][\ufe00-\ufe0f\U000e0100-\U000e01ef]?|[(\[„‚¿¡]|\w[-‐־ـ/]|(^|\s)[$£¥#@])$"
)
# An apostrophe that stands for a vowel, as in "l'" and "qu'", and not the one of "the Smiths'" or "un po'".
_ELISION = re.compile(r"(\bs|qu|[bcdfghjklmnpqrtvwxzç])['’]$", re.IGNORECASE)
_OPENED = re.compile(r"(^|[\s(:])['‘‚][^'’]*['’]$")
_QUOTES = str.maketrans("‘’ʼ“”„‐‑–", "'''\"\"\"---")


def fill(where: str, text: str, subject: str | None, answer: str | None = None) -> str:
    """The text with the subject, and with the answer if one is given, in place of their markers."""
    if subject is None and (found := _SUBJECT.search(text)):
        raise UserError(f"{where}: '{found[0]}' stands for a subject, and the fact has none. Add the field subject.")
    text = _SUBJECT.sub(lambda _: subject or "", text)
    return _BLANK.sub(lambda _: answer, text) if answer else text


def check_filled(where: str, text: str) -> str:
    if found := _BLANK.search(text) or _OTHER_MARKER.search(text):
        raise UserError(f"{where}: the marker '{found[0]}' would be taken as text. Write out what it stands for.")
    return text


def prompt_and_space(where: str, prompt: str, options: list[str], statements: Iterable[str]) -> tuple[str, str]:
    """The prompt up to its answer, and the space, if any, that stands between them."""
    if blank := _BLANK.search(prompt):
        before, after = prompt[: blank.start()], prompt[blank.end() :]
        if re.search(r"\w", after) or not before.strip():
            raise UserError(
                f"{where}: the answer ('{blank[0]}') must come last in the prompt, since the model reads from left "
                "to right. Word the question otherwise."
            )
        return check_filled(where, before.rstrip()), " " * before[-1].isspace()
    prompt = check_filled(where, _ELLIPSIS.sub("", prompt).rstrip() or prompt)
    return prompt, "" if _takes_no_space(prompt, options, statements) else " "


def _takes_no_space(prompt: str, options: list[str], statements: Iterable[str]) -> bool:
    if _NO_SPACE_AFTER.search(prompt) or _ELISION.search(prompt) and not _OPENED.search(prompt):
        return True
    if prompt[-1] == "«":  # French has a space here, and most languages do not.
        return not any(re.search(r"«\s", text) for text in statements)
    if prompt[-1] in "\"'“‘”»" and (len(prompt) == 1 or prompt[-2].isspace() or prompt[-2] in "(:"):
        return prompt[-1] != "»" or "«" not in prompt
    if prompt[-1] in '"“‘' and _UNSPACED.match(prompt[-2:]):
        return True
    return bool(_UNSPACED.search(prompt.split()[-1])) and any(_UNSPACED.match(option) for option in options)


def _as_read(text: str) -> str:
    return " ".join(bare(text).translate(_QUOTES).split())


def repeated(texts: Iterable[str]) -> str | None:
    """The first text that a reader would call the same as an earlier one."""
    earlier: dict[str, list[str]] = {}
    for text in texts:
        alike = earlier.setdefault(_as_read(text), [])
        if any(marks_agree(text, other) for other in alike):
            return text
        alike.append(text)
    return None


def goes_on(text: str, following: str) -> bool:
    """Whether the last word of `text` continues into `following`. A script without spaces shows that only by a mark."""
    if not (text and following) or not _is_in_word(text[-1]) or not _is_in_word(following[0]):
        return False
    return unicodedata.category(following[0])[0] == "M" or not _UNSPACED.search(text[-1] + following[0])


def _is_in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


def contains(statement: str, prompt: str) -> bool:
    """Whether the statement has the prompt's words in a row, however they are spelt."""
    in_capitals = statement.isupper() or prompt.isupper()  # Which write ß as SS.
    statement, prompt = (_as_read(text).casefold() if in_capitals else _as_read(text) for text in (statement, prompt))
    at = statement.find(prompt)
    while at >= 0:
        if not goes_on(statement[:at][-1:], prompt) and not goes_on(prompt, statement[at + len(prompt) :][:1]):
            return True
        at = statement.find(prompt, at + 1)
    return False
