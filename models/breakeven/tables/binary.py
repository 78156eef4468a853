"""Parquet and Arrow. pyarrow reads them, because polars ends the whole process on some damaged files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa

from breakeven.errors import InvalidInput, TooLarge
from breakeven.tables.options import UNPACKED_MULTIPLE, ReadOptions

_FLAT = ("null", "boolean", "integer", "floating", "decimal128", "string", "large_string", "date", "time", "timestamp")
_BATCH_ROWS = 2**16


def read_binary(data: bytes, options: ReadOptions) -> tuple[list[str], pl.DataFrame]:
    """The columns' names, and a frame whose own names are their places."""
    with _damage_reported(data):
        schema, batches = _batches(data, options)
        return schema.names, _frame(_within_limits(batches, options), schema)


def read_parquet_in_parts(data: bytes, options: ReadOptions) -> tuple[int, Iterator[tuple[list[str], pl.DataFrame]]]:
    """The number of rows, and what `read_binary` gives, a batch of rows at a time."""
    from pyarrow import parquet

    def parts() -> Iterator[tuple[list[str], pl.DataFrame]]:
        with _damage_reported(data):
            schema, batches = _batches(data, options)
            for batch in _within_limits(batches, options):
                yield schema.names, _frame([batch], schema)

    with _damage_reported(data):
        return parquet.read_metadata(pa.BufferReader(data)).num_rows, parts()


def _frame(batches: Iterable[Any], schema: Any) -> pl.DataFrame:
    table = pa.Table.from_batches(batches, schema)
    table.validate(full=True)
    return pl.DataFrame({str(place): _series(column) for place, column in enumerate(table.columns)})


@contextmanager
def _damage_reported(data: bytes) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        kind, reason = "Parquet" if data.startswith(b"PAR1") else "Arrow", str(error).partition("\n")[0][:200]
        raise InvalidInput(
            "unreadable_file", f"The {kind} file is damaged or cut short: {reason}. Send it again."
        ) from None


def _series(column: Any) -> pl.Series:
    """Validation passes over what lies under a null, and polars reads it. So views and dictionaries are rebuilt."""
    kind = column.type
    if pa.types.is_dictionary(kind) and column.num_chunks:
        return pl.concat(
            _series(pa.chunked_array([each.dictionary])).gather(pl.Series(each.indices)) for each in column.chunks
        )
    if pa.types.is_string_view(kind) or pa.types.is_dictionary(kind):
        column = column.cast(pa.large_string())
    elif not any(getattr(pa.types, f"is_{name}")(kind) for name in _FLAT):
        return pl.repeat(None, len(column), dtype=pl.Binary, eager=True)  # an error only if the column is read
    return pl.Series(column)


def _batches(data: bytes, options: ReadOptions) -> tuple[Any, Iterable[Any]]:
    if data.startswith(b"PAR1"):
        from pyarrow import parquet

        file = parquet.ParquetFile(pa.BufferReader(data))
        options.check_shape(file.metadata.num_rows, file.metadata.num_columns)
        return file.schema_arrow, file.iter_batches(_BATCH_ROWS, use_threads=False)
    settings = pa.ipc.IpcReadOptions(use_threads=False)
    if data.startswith(b"ARROW1"):
        file = pa.ipc.open_file(data, options=settings)
        return file.schema, map(file.get_batch, range(file.num_record_batches))
    stream = pa.ipc.open_stream(data, options=settings)
    return stream.schema, stream


def _within_limits(batches: Iterable[Any], options: ReadOptions) -> Iterable[Any]:
    rows, room = 0, UNPACKED_MULTIPLE * options.max_bytes
    for batch in batches:
        rows, room = rows + batch.num_rows, room - batch.get_total_buffer_size()
        options.check_shape(rows, batch.num_columns)
        if room < 0:
            raise TooLarge(
                "too_large",
                f"The file unpacks to more than {UNPACKED_MULTIPLE * options.max_bytes:,} bytes. Send less.",
            )
        yield batch
