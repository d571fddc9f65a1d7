"""A table of a report, as text that the page, LaTeX and Markdown each set in their own way."""

import dataclasses
import string
from collections.abc import Sequence

UNDEFINED, BASELINE = "undefined", "baseline"


@dataclasses.dataclass(frozen=True)
class Cell:
    value: str = ""
    interval: str = ""
    notes: Sequence[str] = ()
    one_seed: bool = False  # It has a value, and no interval for that reason.


@dataclasses.dataclass(frozen=True)
class PrintedTable:
    name: str
    title: str
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1  # The first columns hold words, and the others numbers.

    def with_footnotes(self) -> tuple[list[Cell], list[list[Cell]], dict[str, str]]:
        """Headings and rows with letters for notes, and each letter's note. A whole column's goes to its heading."""
        letters: dict[str, str] = {}

        def notes_of(cell: Cell) -> list[str]:
            return [*cell.notes, *["one seed, so no interval"] * cell.one_seed]

        def marked(cell: Cell, notes: Sequence[str]) -> Cell:
            return Cell(cell.value, cell.interval, [letters.setdefault(note, _letter(len(letters))) for note in notes])

        filled = [
            [notes_of(cell) for cell in column if cell.value not in ("", BASELINE)]
            for column in zip(*self.rows, strict=True)
        ]
        common = [[note for note in own[0] if all(note in each for each in own)] if own else [] for own in filled]
        headings = [marked(Cell(heading), notes) for heading, notes in zip(self.headings, common, strict=True)]
        rows = [
            [
                marked(cell, [note for note in notes_of(cell) if note not in said])
                for cell, said in zip(row, common, strict=True)
            ]
            for row in self.rows
        ]
        return headings, rows, {letter: note for note, letter in letters.items()}


def _letter(index: int) -> str:
    """Letters, since a raised digit beside a number reads as a power."""
    return (_letter(index // 26 - 1) if index >= 26 else "") + string.ascii_lowercase[index % 26]
