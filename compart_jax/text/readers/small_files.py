"""Files that are read whole, in any form that `prepare` reads: facts, doses and dictionaries."""

import collections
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

_MOST_BYTES = 2**30


def content(path: storage.PathLike) -> bytes:
    """The file's bytes, decompressed."""
    try:
        with decoding.decompressed(io.BytesIO(storage.as_path(path).read_bytes())) as file:
            found = file.read(_MOST_BYTES + 1)
    except FileNotFoundError:
        raise UserError(f"There is no file at {path}.") from None
    except decoding.READ_ERRORS as error:
        raise UserError(f"{path} cannot be read: {error}.") from None
    if len(found) > _MOST_BYTES:
        raise UserError(f"{path} is larger than the limit of {_MOST_BYTES // 2**30} GiB for such a file.")
    return found


def fingerprint(value: object) -> str:
    """Of what was read, so that it does not depend on how the file was saved."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def lines(path: storage.PathLike) -> list[str]:
    file = _open(path)
    found = []
    for number, line in file.lines():
        if broken := file.undecodable(line, number):
            raise _refusal(broken)
        found.append(line)
    return found


def records(path: storage.PathLike, column: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record of a JSON or CSV file, and where it stands. Names are in lower case, and empty fields are left out.

    The pattern `column` matches a column that every such file has. It tells the header from a title above it.
    """
    file = _open(path)
    rows: Iterator[tuple[int, Any]]
    if re.match(r'\s*(\[\s*)?\{\s*"', file.head):
        header, rows = None, json_files.values(file)
    else:
        cells = re.split(r'\s*["\n,;\t|]\s*', file.head.strip())
        headings = [cell for cell in cells[:1000] if re.fullmatch(column, _name(cell))]
        header, rows = tables.named_rows(file, headings[0] if headings else column)
        names = collections.Counter(_name(name) for name in header if name.strip())
        if not any(re.fullmatch(column, name) for name in names):
            wanted = column.replace(".+", "NAME")
            raise UserError(f"{path} has no column '{wanted}'. Its columns are: {', '.join(names)[:200] or 'none'}.")
        if max(names.values()) > 1:
            raise UserError(f"{path} has two columns called '{names.most_common(1)[0][0]}'. Rename one.")
    row: Any
    for number, row in rows:
        if isinstance(row, Broken):
            raise _refusal(row)
        if header is None and not isinstance(row, dict):
            raise UserError(f"{file.where(number)}: the record is no JSON object.")
        fields = row.items() if header is None else zip(header, row, strict=False)
        if record := {_name(name): value for name, value in fields if value is not None and str(value).strip()}:
            yield file.where(number), record


def _open(path: storage.PathLike) -> TextFile:
    return TextFile(str(path), io.BytesIO(content(path)), None)


def _name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().casefold())


def _refusal(broken: Broken) -> UserError:
    cure = "Save the file as UTF-8" if "encoding" in broken.cure else "Correct it"
    return UserError(f"{broken.where}: {broken.problem}. {cure}.")
