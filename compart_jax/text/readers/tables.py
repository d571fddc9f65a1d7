"""CSV and TSV as spreadsheets and scripts save them: any usual separator, and perhaps a title above the header."""

import collections
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator

from compart_jax.text.readers import reading
from compart_jax.text.readers.decoding import TextFile
from compart_jax.text.readers.reading import Broken, Items, Reading

_MAX_TITLE_ROWS = 30
_ROWS_TO_JUDGE_BY = 200
_NUMBER_OR_DATE = re.compile(r"[-+\d\s.,:/%eET]*")
_HEADING = re.compile(r"[\w /#%():-]{1,40}")
_COLUMN_NAME = re.compile(r"[A-Za-z_]\w{0,30}", re.ASCII)

# The number of a row's first line, and its cells or what is wrong with it.
_Row = tuple[int, list[str] | Broken]


@dataclasses.dataclass(frozen=True)
class _Dialect:
    """The arguments of `csv.reader`."""

    delimiter: str
    quotechar: str | None = '"'
    skipinitialspace: bool = False


_UNQUOTED_TSV = _Dialect("\t", quotechar=None)
_DIALECTS = (*map(_Dialect, ",;\t|"), _UNQUOTED_TSV)


@dataclasses.dataclass(frozen=True)
class _Layout:
    dialect: _Dialect
    header_line: int
    header: list[str]
    sample: list[list[str]]  # The first rows that fit the header.
    merit: tuple[float, ...]


def read(file: TextFile, options: Reading) -> Items:
    layout = _best_layout(file, options)
    if layout is None:
        for number, line in file.lines():
            if line.strip():
                yield file.undecodable(line, number) or Broken(file.where(number), "no header row comes before it")
        return
    column = layout.header.index(reading.choose_field(file.name, layout.header, _textual_columns(layout), options))
    for number, row in _body(file, layout):
        yield row if isinstance(row, Broken) else reading.as_item(row[column], file.name, "line", number)


def named_rows(file: TextFile, column: str) -> tuple[list[str], Iterator[_Row]]:
    """The header that has this column, or else the likeliest, and the rows under it."""
    layout = _best_layout(file, Reading(text_field=column))
    return (layout.header, _body(file, layout)) if layout else ([], iter(()))


def _best_layout(file: TextFile, options: Reading) -> _Layout | None:
    # The limit is the process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * reading.MAX_DOCUMENT_CHARACTERS))
    return max(_layouts(file, options), key=lambda layout: layout.merit, default=None)


def _body(file: TextFile, layout: _Layout) -> Iterator[_Row]:
    header, lines = layout.header, itertools.islice(file.lines(), layout.header_line - 1, None)
    for number, row in itertools.islice(_rows(file, lines, layout.dialect), 1, None):
        if not isinstance(row, Broken) and not _fits(row, header):
            row = Broken(file.where(number), f"the row has {len(row)} fields, and the header has {len(header)}")
        if row != header or len(header) == 1:  # Files joined with `cat` repeat their header.
            yield number, row


def _fits(row: list[str], header: list[str]) -> bool:
    """Empty cells at the end of either do not count."""
    if len(row) >= len(header):
        return not any(row[len(header) :]) if len(header) > 1 else len(row) == 1
    return not any(header[len(row) :])


def _textual_columns(layout: _Layout) -> list[str]:
    """The columns that are not numbers. None if the header may be data, which would be lost."""
    columns = [
        name
        for name, *cells in zip(layout.header, *layout.sample, strict=False)
        if not all(_NUMBER_OR_DATE.fullmatch(cell[:100]) for cell in cells)
    ]
    is_header = all(_COLUMN_NAME.fullmatch(name) for name in layout.header if name)
    return columns if len(columns) > 1 or is_header else []


def _is_data(row: list[str], above: list[list[str]]) -> bool:
    """Whether a row with a cell such as "text" is only data under another header, as where that is a label."""
    has_values = any(cell and (_NUMBER_OR_DATE.fullmatch(cell) or not _HEADING.fullmatch(cell)) for cell in row)
    return has_values and any(len(other) == len(row) > 1 and all(other[1:]) for other in above)


def _dialects(lines: list[str], options: Reading) -> Iterator[_Dialect]:
    for dialect in [_UNQUOTED_TSV] if options.format == "unquoted_tsv" else _DIALECTS:
        # Spaces are dropped only if every separator of the likely header has one, as in "id, text".
        splits = (line.split(dialect.delimiter) for line in lines[:_MAX_TITLE_ROWS] if dialect.delimiter in line)
        named = (cells for cells in splits if reading.fields_named_as_text(map(_unquoted, cells), options.text_field))
        cells = next(named, [])
        is_spaced = bool(cells) and all(cell.startswith(" ") for cell in cells[1:])
        yield dataclasses.replace(dialect, skipinitialspace=is_spaced)


def _unquoted(cell: str) -> str:
    return cell.strip().strip('"')


def _layouts(file: TextFile, options: Reading) -> Iterator[_Layout]:
    """Each way to read the file's start. The best names a text column and has the most rows that fit its header."""
    lines = file.head.split("\n")
    numbered = list(enumerate(lines if file.head_is_whole else lines[:-1], 1))
    for dialect in _dialects(lines, options):
        parsed = _rows(file, numbered, dialect, cut_short=not file.head_is_whole, check_encoding=False)
        rows = list(itertools.islice(parsed, _ROWS_TO_JUDGE_BY))
        for index, (number, header) in enumerate(rows[:_MAX_TITLE_ROWS]):
            if isinstance(header, Broken) or not any(header):
                continue
            below = [row for _, row in rows[index + 1 :]]
            sample = [row for row in below if isinstance(row, list) and _fits(row, header)]
            fit = len(sample) / len(below) if below else 1.0
            above = [row for _, row in rows[:index] if isinstance(row, list)]
            named = bool(reading.fields_named_as_text(header, options.text_field)) and not _is_data(header, above)
            is_table = sum(map(bool, header)) > 1 and fit > 0.5 and (named or len(sample) >= index)
            # Of equals the first wins, so a row of data is never preferred to the header above it.
            merit = (named, is_table, -index, fit, len(header))
            yield _Layout(dialect, number, header, sample, merit)


def _rows(
    file: TextFile,
    lines: Iterable[tuple[int, str]],
    dialect: _Dialect,
    cut_short: bool = False,
    check_encoding: bool = True,
) -> Iterator[_Row]:
    """The rows that are not blank. `cut_short` says that `lines` may end inside one."""
    lines = iter(lines)
    again: collections.deque[tuple[int, str]] = collections.deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        size = 0
        while numbered := (again.popleft() if again else next(lines, None)):
            size = len(numbered[1]) + (size + 1 if taken else 0)
            taken.append(numbered)
            if size > reading.MAX_DOCUMENT_CHARACTERS or len(taken) > reading.MAX_DOCUMENT_LINES:
                raise reading.too_long(f"{file.where(taken[0][0])} (is a quote left open?)")
            yield numbered[1] + "\n"

    while True:
        fed = feed()
        try:
            for row in csv.reader(fed, strict=True, **vars(dialect)):
                number, text = taken[0][0], "\n".join(line for _, line in taken)
                taken.clear()
                if text.strip():
                    yield number, (check_encoding and file.undecodable(text, number)) or row
            return
        except csv.Error as error:
            if cut_short and "end of data" in str(error):
                return
            cure = "Correct it, or pass --format=unquoted_tsv" if dialect.delimiter == "\t" else "Correct it"
            yield taken[0][0], Broken(file.where(taken[0][0]), f"the quotes do not match ({error})", cure)
            # An open quote swallows the rows after it, so those are read again.
            again.extendleft(reversed(taken[1:]))
            taken.clear()
