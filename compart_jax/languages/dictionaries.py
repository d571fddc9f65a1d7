"""Reads a bilingual dictionary: two columns of text as MUSE has, or dictd as FreeDict has."""

import csv
import os
import re
from collections.abc import Iterator

from compart_jax.errors import UserError
from compart_jax.io import storage
from compart_jax.languages.splitting import WORD
from compart_jax.text.readers import small_files

_DICTD_NAME = re.compile(r"(.*)\.(index|dict|dict\.dz)", re.IGNORECASE)
_DICTD_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_REMARK = re.compile(r"<[^>]*>|\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|(?<!\S)/[^/]*/|^\d+\.\s")
_NO_TRANSLATION = re.compile(r'\s+(\w+:|")')


def read(path: storage.PathLike) -> dict[str, str]:
    """One translation for each headword: its first that is one word, or else its first with the words joined.

    Headwords of several words are left out.
    """
    dictd = _DICTD_NAME.fullmatch(os.fspath(path))
    is_dictd = dictd and (dictd[2].lower() != "dict" or storage.as_path(f"{dictd[1]}.index").exists())
    single: dict[str, str] = {}
    joined: dict[str, str] = {}
    for headword, translation in _dictd_pairs(dictd[1]) if dictd and is_dictd else _column_pairs(path):
        if WORD.fullmatch(headword) and (words := WORD.findall(translation)):
            joined.setdefault(headword, "".join(words))
            if len(words) == 1:
                single.setdefault(headword, words[0])
    if not joined:
        raise UserError(f"{path} holds no entry for a single word. A line is a word, then its translation.")
    return joined | single


def _column_pairs(path: storage.PathLike) -> Iterator[tuple[str, str]]:
    numbered = [
        (number, line.strip())
        for number, line in enumerate(small_files.lines(path), 1)
        if WORD.search(line) and not line.startswith(("#", "sep="))
    ]
    start = [line for _, line in numbered[:200]]
    separator = next((each for each in "\t;,|" if 2 * sum(each in line for line in start) > len(start)), " ")
    started = False
    for number, line in numbered:
        cells = line.split(None, 1) if separator == " " else _cells(line, separator)
        # What stands above the first pair is a title.
        if len(cells) < 2 and started:
            raise UserError(f"{path}, line {number}: '{line[:60]}' is not a word and its translation. Correct it.")
        if len(cells) >= 2:
            started = True
            yield cells[0], cells[1]


def _cells(line: str, separator: str) -> list[str]:
    cells = line.split(separator)
    if line.count('"') % 2 == 0:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()]


def _dictd_pairs(stem: str) -> Iterator[tuple[str, str]]:
    index = small_files.lines(f"{stem}.index")
    body = small_files.content(f"{stem}.dict" if storage.as_path(f"{stem}.dict").exists() else f"{stem}.dict.dz")
    for number, line in enumerate(index, 1):
        if not line or line.startswith(("00database", "00-database")):
            continue
        try:
            start, size = (_dictd_number(digits) for digits in line.split("\t")[1:3])
            first, *rest = body[start : start + size].decode().split("\n")
        except ValueError:
            raise UserError(f"{stem}.index, line {number}, points to no UTF-8 entry. Install it again.") from None
        headword = _REMARK.sub("", first).strip()
        for sense in rest:
            if not _NO_TRANSLATION.match(sense):
                for translation in re.split("[,;]", _REMARK.sub("", sense)):
                    yield headword, translation.strip().removeprefix("to ")


def _dictd_number(digits: str) -> int:
    return sum(_DICTD_DIGITS.index(digit) << 6 * place for place, digit in enumerate(reversed(digits)))
