"""What a word is in any script, and when two spellings are the same word."""

import bisect
import collections
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator


def _ranges(codes: Iterable[int]) -> str:
    runs = ([code for _, code in run] for _, run in itertools.groupby(enumerate(codes), lambda at: at[1] - at[0]))
    return "".join(f"{chr(run[0])}-{chr(run[-1])}" for run in runs)


# Python's \w leaves out the marks that Arabic, Indic and Thai words are written with.
_MARKS = _ranges(c for c in range(0x300, 0x1F000) if unicodedata.category(chr(c))[0] == "M" and c >> 4 != 0xFE0)
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"  # They choose a glyph.
_JOINERS = "\u00ad\u200c\u200d\u2060"  # Invisible, as inside many Persian and Sinhala words.
_LETTER = rf"(?:[^\W_]|[{_MARKS}])"
WORD = re.compile(rf"{_LETTER}+(?:[{_SELECTORS}]+{_LETTER}*|[{_JOINERS}]+{_LETTER}+)*")

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters: no space stands between their words.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U000323af"
)
_HAS_UNSPACED = re.compile(f"[{UNSPACED}]")
_BORDER = rf"(?:(?<=[{UNSPACED}])(?={{0}}{_LETTER})|(?<={_LETTER})(?={{0}}[{UNSPACED}]))"
_GAP = re.compile(_BORDER.format(" +") + " ")
# Never inside a syllable: after a vowel that is written first or a stacking sign, or before one that is written last.
_MAY_CUT = re.compile(rf"(?<![เ-ไເ-ໄ\u1039\u17d2]){_BORDER.format('')}(?![{_MARKS}ะาำๅະາຳーｰﾞﾟ])")

_OTHER_FORMS = re.compile("[\ufb00-\uffef\u0e33\u0eb3\u00a0\u202f\u3000]+")  # Full width, ligatures, shaped Arabic.
_INVISIBLE = re.compile(f"[{_SELECTORS}{_JOINERS}\u200b\u200e\u200f\ufeff\u0640]")
# Writers may leave these out: the vowels of Arabic, Hebrew and Syriac, and the stress on a Cyrillic letter.
_OPTIONAL = re.compile(
    "[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc"
    "\u06df-\u06e4\u06e7\u06e8\u06ea-\u06ed\u0730-\u074a]|(?<=[\u0400-\u04ff])[\u0300\u0301]"
)
_VOWELS = re.compile("[\u05b0-\u05bb\u064e-\u0650\u0652]")


def count_words(texts: Iterable[str]) -> collections.Counter[str]:
    return collections.Counter(word for text in texts for word in WORD.findall(text))


def composed(text: str) -> str:
    """One spelling for texts that Unicode calls equivalent, such as é in one character and in two."""
    return unicodedata.normalize("NFC", text)


def compact(text: str) -> str:
    """Composed where that joins characters. A text that only orders its marks otherwise keeps its tokens."""
    return min(text, composed(text), key=len)


def plain(text: str) -> str:
    """The same for all texts that look alike: of any width, with any ligatures and invisible characters."""
    if text.isascii():
        return text
    return composed(_INVISIBLE.sub("", _OTHER_FORMS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)))


def bare(text: str) -> str:
    """Also without case and optional marks. Marks that tell words apart, as Indic vowel signs do, stay."""
    return text.lower() if text.isascii() else composed(_OPTIONAL.sub("", plain(text)).replace("İ", "i").lower())


def marks_agree(first: str, second: str) -> bool:
    """Whether two spellings of a `bare` form are one word: they agree in any vowel or stress that both write."""
    marks = [_optional_marks(plain(word)) for word in (first, second)]
    stresses = [{at for at, mark in each if mark == "\u0301"} for each in marks]
    if all(stresses) and not stresses[0] & stresses[1]:
        return False
    # The last letter's vowel is a case ending.
    vowels = [{at: mark for at, mark in each if _VOWELS.match(mark) and at < len(bare(first))} for each in marks]
    return all(vowels[1].get(at, mark) == mark for at, mark in vowels[0].items())


def _optional_marks(word: str) -> list[tuple[int, str]]:
    """Each with the number of letters before it."""
    return [(found.start() - earlier, found[0]) for earlier, found in enumerate(_OPTIONAL.finditer(word))]


@functools.lru_cache(2**16)
def _bare_syllable(syllable: str) -> str:
    return bare(syllable)


class Segmenter:
    """Puts spaces between the words of scripts that write none, by the longest headword that fits, and takes them out.

    It does nothing unless a fair share of the headwords are in such a script.
    """

    def __init__(self, headwords: Iterable[str]) -> None:
        headwords = list(headwords)
        unspaced = sorted(bare(word) for word in headwords if _HAS_UNSPACED.search(word))
        self._headwords = unspaced if 20 * len(unspaced) >= len(headwords) else []

    def spaced(self, text: str) -> str:
        if not self._headwords:
            return text
        # A space that the text has between such words is doubled, so that `joined` can tell it from a new one.
        return WORD.sub(lambda found: " ".join(self.words(found[0])), _GAP.sub("  ", text))

    def joined(self, text: str) -> str:
        return _GAP.sub("", text) if self._headwords else text

    def words(self, run: str) -> Iterator[str]:
        """Those of a run of letters. What lies between headwords stays in one piece."""
        syllables = _MAY_CUT.split(run) if self._headwords else [run]
        at = unknown = 0
        while at < len(syllables):
            length = self._longest(syllables, at) or int(not _HAS_UNSPACED.search(syllables[at]))
            if length:
                yield from filter(None, ("".join(syllables[unknown:at]), "".join(syllables[at : at + length])))
                unknown = at + length
            at += length or 1
        yield from filter(None, ["".join(syllables[unknown:])])

    def _longest(self, syllables: list[str], start: int) -> int:
        longest, word = 0, ""
        for at in range(start, len(syllables)):
            word += _bare_syllable(syllables[at])
            index = bisect.bisect_left(self._headwords, word)
            if index == len(self._headwords) or not self._headwords[index].startswith(word):
                break
            if self._headwords[index] == word:
                longest = at + 1 - start
        return longest
