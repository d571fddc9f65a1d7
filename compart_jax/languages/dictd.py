"""Dictionaries in dictd's format, with entries laid out in the ways that FreeDict's are."""

import re
from collections.abc import Iterator

from compart_jax.errors import UserError
from compart_jax.io import storage
from compart_jax.languages import glosses, mueller
from compart_jax.text.readers import small_files

_DIGITS = {digit: at for at, digit in enumerate("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")}
_AFFIX = re.compile(r"<(suf|pre|in|inter)fix>")
_LISTED = re.compile(r"(\w+(, \w+)+)(( /[^/]*/)+)")  # "arusi, harusi /arusi/ /harusi/"
_SENSE = re.compile(r"\s?(\d+)\.(?:\s+|$)")
_ASIDE = re.compile(r'\s+(\w+( also)?:|")')  # A note, a synonym or an example.
# A sense with several definitions ends in the number of the second: "near 2."
_NUMBERS = re.compile(r"(^|\s)\d+\.(\s|$)")
_INFLECTION = re.compile(r"^\s*[\w ]+ of \{[^}]*\}:|\bSee also:.*")  # "Plural of {kiuno}: waist"
# An abbreviation is printed without a space after its translation, and is known by its pronunciation.
_ABBREVIATION = re.compile(r"((?<=[>\]])[^,<>\[\]]*|(?<=[a-z])[A-Z][^\s,]*),  /[^/]*/")
_UNREADABLE = re.compile(r"(^|(?<=,))[^,<>\[\]]*,  /[^/]*/")
# JMdict's translations follow a note on usage without a space.
_USAGE = re.compile(
    r"\s+Note: (word usually written using kan(a|ji) alone|yojijukugo|abbreviation|archaism|colloquialism|derogatory"
    r"|(obscure|obsolete|poetical|jocular, humorous) term|onomatopoeic or mimetic word|idiomatic expression|proverb"
    r"|(honorific or respectful|polite|humble) \(\w+\) language|(familiar|children's|(fe)?male term or) language"
    r"|vulgar expression or word|(manga |male )?slang|sensitive|rare|quotation)"
)


def entries(stem: str) -> Iterator[tuple[list[str], list[str]]]:
    """The headwords and the translations of each entry, in the order of the index."""
    index = small_files.lines(f"{stem}.index")
    body = small_files.content(f"{stem}.dict" if storage.as_path(f"{stem}.dict").exists() else f"{stem}.dict.dz")
    seen = set()
    translations = mueller.translations if mueller.is_its_layout(body) else _translations
    for number, line in enumerate(index, 1):
        if not line.strip() or line.startswith(("00database", "00-database")):
            continue
        try:
            start, size = map(_number, line.split("\t")[1:3])
            if start + size > len(body):
                raise ValueError
            first, *rest = body[start : start + size].decode().split("\n")
        except (ValueError, KeyError):
            raise UserError(f"{stem}.index, line {number}, points to no UTF-8 entry. Install it again.") from None
        if start not in seen:
            seen.add(start)
            yield _headwords(first), translations(rest)


def _headwords(line: str) -> list[str]:
    """Several spellings each have their own pronunciation. Any other comma is part of a phrase."""
    spellings = re.split(r"(?<=/), (?![^()]*\))", re.sub("</?su[bp]>", "", line))
    if (listed := _LISTED.match(line)) and listed[1].count(",") + 1 == listed[3].count(" /"):
        spellings = listed[1].split(", ")
    return [("-" if _AFFIX.search(line) else "") + glosses.without_remarks(spelling) for spelling in spellings]


def _translations(lines: list[str]) -> list[str]:
    """A sense's first line with more than remarks holds them. What follows is its definition, often not in English."""
    found: list[str] = []
    sense, is_open = 0, True
    for line in lines:
        numbered = _SENSE.match(line)
        is_further_definition = line.startswith(" ") and numbered and numbered.end() == len(line)
        if numbered and int(numbered[1]) == sense + 1 and (sense or not found) and not is_further_definition:
            sense, is_open, line = sense + 1, True, line[numbered.end() :]
        elif is_open and (usage := _USAGE.match(line)):
            line = line[usage.end() :]
        elif _ASIDE.match(line) or not (is_open or line.startswith(";")):
            is_open = is_open and not line.lstrip().startswith('"')  # What follows an example translates that.
            continue
        if ",  /" in line:
            line = _UNREADABLE.sub("", _ABBREVIATION.sub("", line))
        said = glosses.translations(_NUMBERS.sub(";", _INFLECTION.sub("", line) if ":" in line else line))
        found += said
        is_open = is_open and not said
    return found


def _number(digits: str) -> int:
    number = 0
    for digit in digits:
        number = 64 * number + _DIGITS[digit]
    return number
