"""Reversible transliteration into Latin letters. Only letters are used, so that a word stays one word."""

import re
from collections.abc import Iterable

# Buckwalter's table, with letters where it has punctuation.
_ARABIC = dict(
    zip(
        "ءآأؤإئابةتثجحخدذرزسشصضطظعغفقكلمنهوىي"
        + "\u064b\u064c\u064d\u064e\u064f\u0650\u0651\u0652\u0670\u0640"
        + "ٱپچڤگ",
        "CMOWIQAbptvjHxdVrzscSDTZEgfqklmnhwYy" + "FNKauiXoeU" + "LPJBG",
        strict=True,
    )
)
# No code starts with h or ends with y, so a word splits into codes in one way only.
_CYRILLIC_CODES = "a b v g d e yo zh z i j k l m n o p r s t u f kh c ch sh shh qh yh q eh yu ya ih yi ye gh uh"
_CYRILLIC = dict(zip("абвгдеёжзийклмнопрстуфхцчшщъыьэюяіїєґў", _CYRILLIC_CODES.split(), strict=True))


class Script:
    def __init__(self, codes: dict[str, str]) -> None:
        self._codes = codes
        self._letters = {code: letter for letter, code in codes.items()}
        self._code = re.compile("|".join(sorted(self._letters, key=len, reverse=True)) or "(?!)")

    def to_latin(self, word: str) -> str | None:
        """None unless the whole word is in this script."""
        codes = [self._codes.get(letter, "") for letter in word]
        return "".join(codes) if word and all(codes) else None

    def from_latin(self, word: str) -> str | None:
        """None unless `to_latin` gives this word."""
        original = "".join(self._letters[code] for code in self._code.findall(word))
        return original if self.to_latin(original) == word else None


ARABIC = Script(_ARABIC)
CYRILLIC = Script(_CYRILLIC | {letter.upper(): code.capitalize() for letter, code in _CYRILLIC.items()})
NONE = Script({})


def script_of(words: Iterable[str]) -> Script:
    """The script that most of the words are in, if there is a table for it."""
    words = list(words)
    counts = {script: sum(script.to_latin(word) is not None for word in words) for script in (ARABIC, CYRILLIC)}
    return next((script for script, count in counts.items() if 2 * count > len(words)), NONE)
