"""Parquet, of which only the text column is read, a few rows at a time."""

from collections.abc import Callable
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from compart_jax.errors import UserError
from compart_jax.text.readers import reading
from compart_jax.text.readers.reading import Items, Reading

_BATCH_ROWS = 256
_BATCH_BYTES = 2**22


def read(name: str, file: IO[bytes], options: Reading, on_progress: Callable[[float], None]) -> Items:
    try:
        table = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        schema = table.schema_arrow
        textual = [field.name for field in schema if _holds_strings(field.type)]
        nested = any(pa.types.is_nested(field.type) for field in schema)
        column = reading.choose_field(name, schema.names, [] if nested and len(textual) == 1 else textual, options)
        done = 0
        for group in range(table.num_row_groups):
            rows = _batch_rows(name, table.metadata.row_group(group), column, done)
            for batch in table.iter_batches(rows, row_groups=[group], columns=[column], use_threads=False):
                values = batch.column(0)
                # As bytes, so that invalid UTF-8 is a broken row like any other.
                for value in (values.cast(pa.large_binary()) if column in textual else values).to_pylist():
                    done += 1
                    on_progress(done / table.metadata.num_rows)
                    yield reading.as_item(value, name, "row", done)
    except pa.ArrowException as error:
        raise UserError(f"{name} is not a whole Parquet file ({error}). Copy or download it again.") from None


def _holds_strings(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _batch_rows(name: str, group: pq.RowGroupMetaData, column: str, rows_before: int) -> int:
    """How many rows to take at once. A group whose average row is over the limit is refused unread."""
    chunks = (group.column(index) for index in range(group.num_columns))
    size = sum(chunk.total_uncompressed_size for chunk in chunks if chunk.path_in_schema == column)
    row_bytes = size // max(group.num_rows, 1)
    if row_bytes > 4 * reading.MAX_DOCUMENT_CHARACTERS:
        raise reading.too_long(f"{name}, rows {rows_before + 1} to {rows_before + group.num_rows}")
    return min(_BATCH_ROWS, 1 + _BATCH_BYTES // max(row_bytes, 1))
