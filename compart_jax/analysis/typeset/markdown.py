"""Sets a table in GitHub's Markdown."""

import re
from collections.abc import Iterable

from compart_jax.analysis.typeset.cells import Cell, PrintedTable

_MARKUP = re.compile(r"[\\`*_\[\]<>|&$~#@]|:(?=//|\w+:)|(?<=www)\.")


def escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def render(table: PrintedTable) -> str:
    headings, rows, footnotes = table.with_footnotes()
    alignments = [":--" if index < table.text_columns else "--:" for index in range(len(headings))]
    lines = [f"**{escape(table.title)}.** {escape(table.caption)}", "", _row(map(_cell, headings)), _row(alignments)]
    lines += [_row(map(_cell, row)) for row in rows]
    notes = " ".join(f"<sup>{letter}</sup> {escape(note).rstrip('.')}." for letter, note in footnotes.items())
    return "\n".join([*lines, *(["", notes] if notes else [])]) + "\n"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(cell: Cell) -> str:
    text = escape(cell.value + (f" ({cell.interval})" if cell.interval else ""))
    return text + (f"<sup>{','.join(cell.notes)}</sup>" if cell.notes else "")
