"""The layout of Mueller's English-Russian dictionary, which is Debian's only large one for Russian."""

import re

from compart_jax.languages import glosses

_SENSE = re.compile(r"^\s+(?:_[IVX]+|\d+[.)])", re.MULTILINE)
_LABEL = re.compile(r"_[\w-]+[.:]?")  # A part of speech, a field or a style, as in "_n." and "_тех.".
_EXAMPLE = re.compile(r"[A-Za-z].*", re.DOTALL)  # All that follows English words translates those.


def is_its_layout(body: bytes) -> bool:
    """It marks the commonest part of speech after the pronunciation, in a way that no other does."""
    return body.count(b"] _n.") > len(body) / 2000


def translations(lines: list[str]) -> list[str]:
    senses = (glosses.without_remarks(" ".join(sense.split())) for sense in _SENSE.split("\n".join(lines)))
    return [each for sense in senses for each in glosses.translations(_EXAMPLE.sub("", _LABEL.sub("", sense)))]
