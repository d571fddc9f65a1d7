"""Takes the translations out of a line of a dictionary, and leaves the editor's remarks behind."""

import html
import re

_BRACKETED = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}|\([^()]*\)")
_PRONUNCIATION = re.compile(r"(?<!\S)/[^/]*/")
_UNCLOSED = re.compile(r"[(\[{].*")
# Stand-ins for an object, as in "abandon sb./sth.", and the anchor of a link to Wiktionary.
_NOT_SAID = re.compile(r"(?<=[ /])(sb|sth|sg|sy|swhere)\b\.?(['`’]s)?|^(sb|sth)\.|(?<=\w)#\w+")


def without_remarks(text: str) -> str:
    """Without what stands in brackets of any kind, which may nest, and without a pronunciation between slashes."""
    text, found = _PRONUNCIATION.sub("", text), 1
    while found:
        text, found = _BRACKETED.subn("", text)
    return _UNCLOSED.sub("", text).strip()


def translations(line: str) -> list[str]:
    """Those that commas or semicolons separate. A verb loses its "to"."""
    line = without_remarks(re.sub(r"&\w+;", lambda found: html.unescape(found[0]), line) if "&" in line else line)
    parts = (_NOT_SAID.sub("", part.strip()).strip() for part in re.split(r";|,(?!\d{3}\b)", line))
    return [part.removeprefix("to ") for part in parts if part]
