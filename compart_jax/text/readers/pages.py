"""WikiExtractor's output, in which each page stands between a line `<doc ...>` and a line `</doc>`."""

import re
from xml.sax import saxutils

from compart_jax.text.readers import reading
from compart_jax.text.readers.decoding import TextFile
from compart_jax.text.readers.reading import Broken, Items

_OPENING = re.compile(r"\s*<doc( .*)?>\s*")


def looks_like_pages(head: str) -> bool:
    return bool(_OPENING.fullmatch(head.lstrip().partition("\n")[0]))


def read(file: TextFile) -> Items:
    lines: list[str] = []
    first = size = 0  # `first` is the line of the open page's tag.
    for number, line in file.lines():
        if _OPENING.fullmatch(line):
            if first:
                yield _unclosed(file, first)
            lines, first, size = [], number, 0
        elif not first:
            if line.strip():
                yield Broken(file.where(number), "the line is in no <doc> page", "Pass --format=text")
        elif line.strip() == "</doc>":
            text = "\n".join(lines)
            # WikiExtractor writes &, < and > as entities.
            yield file.undecodable(text, first + 1) or saxutils.unescape(text).strip() or None
            first = 0
        else:
            lines.append(line)
            size += len(line) + 1
            if size > reading.MAX_DOCUMENT_CHARACTERS or len(lines) > reading.MAX_DOCUMENT_LINES:
                raise reading.too_long(file.where(first))
    if first:
        yield _unclosed(file, first)


def _unclosed(file: TextFile, line: int) -> Broken:
    return Broken(file.where(line), "the page has no </doc>", "Extract the file again")
