"""Numbers as spreadsheets save them. A whole column gets one reading, or else a row is named."""

import functools
import math
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from compart_jax.errors import UserError


class TableCell(NamedTuple):
    where: str
    column: str
    value: Any


_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
# By decimal mark. The other mark may group thousands.
_NUMBER = {
    mark: re.compile(rf"\+?([1-9]\d{{0,2}}(\{other}\d{{3}})+|\d*)(\{mark}\d*)?([eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}


def _text(cell: Any) -> str:
    return _SPACED_THOUSANDS.sub("", unicodedata.normalize("NFKC", str(cell)).strip())


@functools.lru_cache(2**12)
def _number(text: str, mark: str) -> float:
    """NaN if it is no number of 0 or more with this decimal mark."""
    if not (_NUMBER[mark].fullmatch(text) and re.match(r"\+?[.,]?\d", text)):
        return math.nan
    number = float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    return number if math.isfinite(number) else math.nan


def _refuse(cells: list[TableCell], chosen: np.ndarray, problem: str) -> None:
    if chosen.any():
        where, column, value = cells[chosen.argmax()]
        raise UserError(f"{where}: {column} is '{str(value).strip()[:40]}', {problem}.")


def doses(cells: list[TableCell], has_decimal_comma: bool) -> np.ndarray:
    """`has_decimal_comma` says how the file writes its accuracies. A number in JSON has only one reading."""
    texts = [(_text(cell.value), isinstance(cell.value, str)) for cell in cells]
    by_point, by_comma = (np.array([_number(t, mark if is_text else ".") for t, is_text in texts]) for mark in ".,")
    no_point, no_comma = np.isnan(by_point), np.isnan(by_comma)
    _refuse(cells, no_point & no_comma, "not a number of 0 or more. Correct it, or remove the row")
    if no_point.any() and no_comma.any():
        _refuse(cells, min(no_point, no_comma, key=sum), "and other doses have another decimal mark. Write digits only")
    chosen = by_comma if no_point.any() or (has_decimal_comma and not no_comma.any()) else by_point
    # "1,000" and "1.000" have two readings. As decimals they need another dose that shows the mark, and no sign that
    # whole numbers go without it. As thousands, a point needs more than one row to go by.
    doubtful = chosen < np.maximum(by_point, by_comma)
    if no_point.any() or no_comma.any():
        doubtful &= (chosen % 1 == 0) & any(text.isdecimal() and text.strip("0") for text, _ in texts)
    elif has_decimal_comma and len({cell.where for cell in cells}) == 1:
        doubtful = by_point != by_comma
    _refuse(cells, doubtful, "where the mark may or may not part thousands. Write digits only")
    return chosen


def accuracies(cells: list[TableCell], in_per_cent: bool) -> np.ndarray:
    """As fractions. Numbers without % are all fractions, or all per cent."""
    texts = [{"true": "100%", "false": "0"}.get(text := _text(cell.value).lower(), text) for cell in cells]
    marked = np.array([text.endswith("%") for text in texts])
    values = np.array([_number(text.rstrip("% ").replace(",", "."), ".") for text in texts])
    _refuse(cells, ~(values <= 100), "not a fraction or a percentage. Correct it, or remove the row")
    small, large = ~marked & (values > 0) & (values <= 1), ~marked & (values > 1)
    # Among per cent, a few values may be under 1 if as many lie just above it.
    if not in_per_cent and large.any() and small.sum() > min((large & (values <= 10)).sum(), large.sum() / 2):
        rarer, usual = (large, "fractions") if large.sum() <= small.sum() else (small, "per cent")
        _refuse(cells, rarer, f"and other rows hold {usual}. Correct it, or end the column's name in (%)")
    return np.where(marked | in_per_cent | large.any(), values / 100, values)
