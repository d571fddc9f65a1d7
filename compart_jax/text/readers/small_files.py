"""Files that are read whole, in any form that `prepare` reads: facts, doses and dictionaries."""

import collections
import functools
import hashlib
import io
import re
from collections.abc import Iterator
from typing import Any

from compart_jax.errors import UserError
from compart_jax.io import storage
from compart_jax.text.readers import decoding, json_files, tables
from compart_jax.text.readers.decoding import TextFile
from compart_jax.text.readers.reading import Broken

MAX_BYTES = 2**29
MAX_LINES = 5_000_000


def content(path: storage.PathLike) -> bytes:
    """The file's bytes, decompressed."""
    try:
        with storage.as_path(path).open("rb") as raw, decoding.decompressed(raw) as file:
            found = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise UserError(f"There is no file at {path}.") from None
    except decoding.READ_ERRORS as error:
        raise UserError(f"{path} cannot be read: {error}.") from None
    if len(found) > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB for such a file.")
    return found


def fingerprint(value: object) -> str:
    """Of what was read, so that it does not depend on how the file was saved."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def open_text(path: storage.PathLike, aligned: bool = False) -> TextFile:
    found = content(path)
    if found.startswith(b"```"):  # Copied from a README with its fence.
        found = re.sub(rb"(?m)^```\w*(?=\r?$)", b"", found)
    if max(found.count(b"\n"), found.count(b"\r")) > MAX_LINES:
        raise UserError(f"{path} is longer than the limit of {MAX_LINES:,} lines for such a file.")
    return TextFile(str(path), io.BytesIO(found), aligned=aligned)


def lines(path: storage.PathLike, aligned: bool = False) -> list[str]:
    file = open_text(path, aligned)
    return [_whole(file.undecodable(line, number) or line) for number, line in file.lines()]


def records(path: storage.PathLike, column: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record of a JSON or CSV file, and where it stands. Names are in lower case, and empty fields are left out.

    The pattern `column` matches a column that every such file has. It tells the header from a title above it.
    """
    file = open_text(path)
    is_json = re.match(r'\s*(//.*\s*)*(\[\s*)?\{\s*"', file.head)
    for number, fields in _objects(file) if is_json else _rows(file, column):
        # pandas leaves NaN where a field is empty.
        filled = ((name, value) for name, value in fields if value is not None and value == value)
        if record := {_name(name): value for name, value in filled if str(value).strip()}:
            yield file.where(number), record


def _objects(file: TextFile) -> Iterator[tuple[int, Any]]:
    for number, value in json_files.values(file):
        if not isinstance(record := _whole(value), dict):
            raise UserError(f"{file.where(number)}: the record is no JSON object.")
        yield number, record.items()


def _rows(file: TextFile, column: str) -> Iterator[tuple[int, Any]]:
    table = tables.find(file, lambda cell: re.fullmatch(column, _name(cell)))
    names = collections.Counter(_name(name) for name in (table.header if table else ()) if name.strip())
    if table is None or not any(re.fullmatch(column, name) for name in names):
        wanted, found = column.replace(".+", "NAME"), ", ".join(names)[:200] or "none"
        raise UserError(f"{file.name} has no column '{wanted}'. Its columns are: {found}.")
    if max(names.values()) > 1:
        raise UserError(f"{file.name} has two columns called '{names.most_common(1)[0][0]}'. Rename one.")
    return ((number, zip(table.header, _whole(row), strict=False)) for number, row in table.rows())


@functools.lru_cache(2**10)
def _name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().casefold())


def _whole(found: Any) -> Any:
    """Nothing is skipped in these files, and the flags of `prepare` are no cure."""
    if isinstance(found, Broken):
        cure = "Save the file as UTF-8" if "encoding" in found.cure else "Correct it"
        raise UserError(f"{found.where}: {found.problem}. {cure}.")
    return found
