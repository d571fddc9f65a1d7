"""Translation memories in TMX, one unit at a time."""

import functools
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from compart_jax.errors import UserError
from compart_jax.text.readers.decoding import TextFile

_BLOCK_CHARACTERS = 2**16
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the markup of the document that a segment came from, and none of its words.
_NATIVE_CODES = ("bpt", "ept", "it", "ph", "ut")


def looks_like_tmx(head: str) -> bool:
    return bool(re.match(r"\s*(<[?!][^>]*>\s*)*<tmx\b", head))


def declared_encoding(head: str) -> str | None:
    """One that is not Unicode's own. Those are told from the bytes, since editors leave the declaration stale."""
    found = re.match(r"""\s*<\?xml[^>]*encoding=["'](?!utf)([\w-]+)""", head, re.IGNORECASE)
    return found[1] if found else None


def units(file: TextFile) -> Iterator[dict[str, str]]:
    """Each unit's segments by language, with the header's source language first."""
    source, body = "", None
    for event, element in _events(file):
        name = _name(element)
        if event == "start":
            source = element.get("srclang", "").casefold() if name == "header" else source
            body = element if name == "body" else body
        elif name == "tu":
            segments: dict[str, str] = {}
            for variant in element.iterfind("{*}tuv"):
                language = variant.get(_LANGUAGE) or variant.get("lang") or ""
                segments.setdefault(language, "".join(map(_words, variant.iterfind("{*}seg"))))
            yield dict(sorted(segments.items(), key=lambda item: not item[0].casefold().startswith(source)))
            (element if body is None else body).clear()


def _events(file: TextFile) -> Iterator[tuple[str, ElementTree.Element]]:
    parser: ElementTree.XMLPullParser = ElementTree.XMLPullParser(("start", "end"))
    line = 1
    try:
        for block in iter(functools.partial(file.read, _BLOCK_CHARACTERS), ""):
            if broken := file.undecodable(block, line):
                raise UserError(f"{broken.where}: {broken.problem}. {broken.cure}.")
            parser.feed(block.lstrip() if line == 1 and looks_like_tmx(block) else block)
            line += block.count("\n")
            yield from parser.read_events()  # type: ignore[misc]
        parser.close()
        yield from parser.read_events()  # type: ignore[misc]
    except ElementTree.ParseError as error:
        raise UserError(f"{file.name} is not whole, well-formed XML ({error}). Export or download it again.") from None


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _words(element: ElementTree.Element) -> str:
    inner = (("" if _name(child) in _NATIVE_CODES else _words(child)) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(inner)
