"""What a word is: a run of letters, digits and combining marks."""

import collections
import re
import unicodedata
from collections.abc import Iterable

# Python's \w leaves out the marks that Arabic and Indic words are written with.
_MARKS = "".join(chr(code) for code in range(0x300, 0x3100) if unicodedata.category(chr(code)).startswith("M"))
WORD = re.compile(rf"(?:[^\W_]|[{_MARKS}])+")
_WITHOUT_MARKS = dict.fromkeys(map(ord, _MARKS))


def count_words(texts: Iterable[str]) -> collections.Counter[str]:
    return collections.Counter(word for text in texts for word in WORD.findall(text))


def bare(word: str) -> str:
    """The word without its case and its vowel marks, as a dictionary may spell it otherwise than a text."""
    return unicodedata.normalize("NFC", word).translate(_WITHOUT_MARKS).lower()
