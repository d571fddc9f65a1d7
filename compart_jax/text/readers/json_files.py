"""JSON Lines, JSON arrays and indented objects in a row, none of them loaded whole."""

import itertools
import json
import re
from collections.abc import Iterator

from compart_jax.errors import UserError
from compart_jax.text.readers import reading
from compart_jax.text.readers.decoding import TextFile
from compart_jax.text.readers.reading import Broken, Items, Reading

_DECODER = json.JSONDecoder()
_RECORDS_TO_CHOOSE_BY = 32
_SPANS_LINES = re.compile(r"\s*(\[|\{[ \t]*\n)")
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def looks_like_json(head: str) -> bool:
    """Whether a file of another name begins with a JSON object on a line, or an array of objects."""
    if re.match(r'\s*\[\s*\{\s*"', head):
        return True
    first, line_end, _ = head.lstrip().partition("\n")
    try:
        return isinstance(json.loads(first), dict)
    except (ValueError, RecursionError):
        return not line_end and first.startswith('{"')


def values(file: TextFile) -> Iterator[tuple[int, object]]:
    """Each record, or what is wrong with it, with the number of its first line."""
    return _Scanner(file).records() if _SPANS_LINES.match(file.head) else _lines(file)


def read(file: TextFile, options: Reading) -> Items:
    records = values(file)
    first = list(itertools.islice(records, _RECORDS_TO_CHOOSE_BY))
    field = None
    for number, record in itertools.chain(first, records):
        if isinstance(record, Broken):
            yield record
        elif not isinstance(record, dict):
            yield reading.as_item(record, file.name, "line", number)
        else:
            if field is None:
                objects = [other for _, other in first if isinstance(other, dict)]
                field = _choose_field(file.name, [*objects, record], options)
            if field in record:
                yield reading.as_item(record[field], file.name, "line", number)
            else:
                yield Broken(file.where(number), f"the record has no field {field!r}")


def _choose_field(name: str, objects: list[dict[str, object]], options: Reading) -> str:
    fields = list(dict.fromkeys(key for record in objects for key in record))
    textual = [field for field in fields if any(isinstance(record.get(field), str) for record in objects)]
    # Beside a list or an object, which may hold the real text, a lone string is more likely an id or a title.
    nested = any(isinstance(value, list | dict) for record in objects for value in record.values())
    return reading.choose_field(name, fields, [] if nested and len(textual) == 1 else textual, options)


def _lines(file: TextFile) -> Iterator[tuple[int, object]]:
    for number, line in file.lines():
        # Files joined with `cat` keep their byte-order marks.
        line = line.removeprefix("\ufeff").strip()
        if not line:
            continue
        try:
            record, end = _DECODER.raw_decode(line)
            if end < len(line):
                raise ValueError("more follows the record")
        except (ValueError, RecursionError) as error:
            record = Broken(file.where(number), _describe(error))
        yield number, record if line.isascii() else file.undecodable(line, number) or record


def _describe(error: Exception) -> str:
    return f"not valid JSON ({error.msg.removesuffix(' at') if isinstance(error, json.JSONDecodeError) else error})"


class _Scanner:
    """Feeds the standard decoder one value at a time. Streaming parsers give no line numbers and bound no string."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._buffer, self._at, self._line = "", 0, 1

    def records(self) -> Iterator[tuple[int, object]]:
        while character := self._next_character():
            if character != "[":
                yield self._value()
                continue
            self._at += 1
            while self._next_character() != "]":
                yield self._value()
                if self._next_character() not in (",", "]"):
                    raise self._refusal(self._line, "not valid JSON (Expecting ',' or ']')")
                self._at += self._next_character() == ","
            self._at += 1

    def _move_to(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        held = len(self._buffer) - self._at
        if held > reading.MAX_DOCUMENT_CHARACTERS:
            raise reading.too_long(self._file.where(self._line))
        more = self._file.read(min(max(2**16, 3 * held), reading.MAX_DOCUMENT_CHARACTERS + 1 - held))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _next_character(self) -> str:
        """Moves to the next character that is not a space. It is empty at the file's end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._move_to(len(self._buffer))
            if not self._read_more():
                return ""
        self._move_to(found.start())
        return found.group()

    def _value(self) -> tuple[int, object]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                if not (self._may_be_cut(error.pos) or error.msg.startswith("Unterminated")) or not self._read_more():
                    line = self._line + self._buffer.count("\n", self._at, error.pos)
                    raise self._refusal(line, _describe(error)) from None
            except (ValueError, RecursionError) as error:
                raise self._refusal(self._line, _describe(error)) from None
            else:
                if not (isinstance(value, int | float) and self._may_be_cut(end) and self._read_more()):
                    line, text = self._line, self._buffer[self._at : end]
                    self._move_to(end)
                    return line, self._file.undecodable(text, line) or value

    def _may_be_cut(self, position: int) -> bool:
        """Whether the buffer's end may have cut a number, a keyword or an escape that starts at `position`."""
        return len(self._buffer) - position < 16

    def _refusal(self, line: int, problem: str) -> UserError:
        return UserError(
            f"{self._file.where(line)}: {problem}. Correct it: only in JSON Lines can a broken record be skipped."
        )
