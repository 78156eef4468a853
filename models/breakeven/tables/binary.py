"""Reads Parquet and Arrow, with pyarrow: polars ends the whole process on some damaged files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Literal

import polars as pl
import pyarrow as pa

from breakeven.errors import InvalidInput, TooLarge
from breakeven.tables.options import UNPACKED_MULTIPLE, ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.spelling import key_of

_PARQUET_MAGIC = b"PAR1"
_ARROW_FILE_MAGIC = b"ARROW1"  # an Arrow stream has none

_BATCH_ROWS = 2**16
_BATCH_CELLS = 2**21

# The types of column that are passed to polars as they are.
_SCALAR_TYPE_TESTS = (
    pa.types.is_null,
    pa.types.is_boolean,
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal128,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_date,
    pa.types.is_time,
    pa.types.is_timestamp,
)


def read_binary(data: bytes, options: ReadOptions) -> RawTable:
    """Reads a whole Parquet file, Arrow file or Arrow stream."""
    with _reporting_damage("Parquet" if data.startswith(_PARQUET_MAGIC) else "Arrow"):
        schema, batches = _open_batches(pa.BufferReader(data), options)
        return table_from_batches(_enforce_limits(batches, options), schema)


def read_parquet_in_parts(data: bytes, options: ReadOptions) -> tuple[int, Iterator[RawTable]]:
    """A Parquet file's number of rows, and those rows a batch at a time."""
    from pyarrow import parquet

    def read_parts() -> Iterator[RawTable]:
        with _reporting_damage("Parquet"):
            schema, batches = _open_batches(pa.BufferReader(data), options)
            for batch in _enforce_limits(batches, options):
                yield table_from_batches([batch], schema)

    with _reporting_damage("Parquet"):
        rows = parquet.read_metadata(pa.BufferReader(data)).num_rows
    return rows, read_parts()


def read_arrow_in_parts(file: IO[bytes]) -> Iterator[RawTable]:
    """An Arrow file or stream, as one or more tables of like size: small batches are joined, and large ones cut."""
    with _reporting_damage("Arrow"):
        schema, batches = _open_batches(file, ReadOptions())
        pending: list[Any] = []
        pending_rows = 0
        for batch in batches:
            for start in range(0, batch.num_rows, _BATCH_ROWS):
                if pending_rows >= _BATCH_ROWS:
                    yield table_from_batches(pending, schema)
                    pending = []
                    pending_rows = 0
                piece = batch.slice(start, _BATCH_ROWS)
                pending.append(piece)
                pending_rows += piece.num_rows
        yield table_from_batches(pending, schema)


@dataclass(frozen=True)
class ParquetGroups:
    """A Parquet file on disk, read by row group. Only `columns` are read, if it has them all."""

    path: Path
    changed_at: int  # the file's modification time, so that a cached footer is never an older file's
    columns: list[str] | None

    def sizes(self) -> tuple[list[int], int]:
        """The rows of each row group, and the number of columns."""
        with _reporting_damage("Parquet"):
            footer = _read_footer(self.path, self.changed_at)
            return [footer.row_group(group).num_rows for group in range(footer.num_row_groups)], footer.num_columns

    def read(self, groups: list[int], _: object = None) -> Iterator[RawTable]:
        """These row groups, as one or more tables."""
        from pyarrow import parquet

        with _reporting_damage("Parquet"), pa.OSFile(str(self.path)) as source:
            footer = _read_footer(self.path, self.changed_at)
            file = parquet.ParquetFile(source, metadata=footer, buffer_size=2**18, pre_buffer=False)
            if not any(footer.row_group(group).num_rows for group in groups):
                yield table_from_batches([], file.schema_arrow)
                return
            columns = self._columns_to_read(file.schema_arrow.names)
            batch_rows = min(_BATCH_ROWS, _BATCH_CELLS // len(columns or file.schema_arrow.names))
            for batch in file.iter_batches(batch_rows, groups, columns, use_threads=False):
                yield table_from_batches([batch], batch.schema)

    def _columns_to_read(self, names: list[str]) -> list[str] | None:
        """`columns` as the file spells them; or None, for all of the file's, if it lacks one."""
        if not self.columns:
            return None
        wanted = {key_of(name) for name in self.columns}
        present = [name for name in names if key_of(name) in wanted]
        return present if len(present) >= len(wanted) else None


def table_from_batches(batches: Iterable[Any], schema: Any) -> RawTable:
    """Validates pyarrow's record batches, and joins them."""
    table = pa.Table.from_batches(batches, schema)
    table.validate(full=True)
    frame = pl.DataFrame({str(index): _to_series(column) for index, column in enumerate(table.columns)})
    return RawTable.of(schema.names, frame, typed=True, decimal=".")


@lru_cache(maxsize=2)
def _read_footer(path: Path, changed_at: int) -> Any:
    from pyarrow import parquet

    with pa.OSFile(str(path)) as source:
        return parquet.read_metadata(source)


@contextmanager
def _reporting_damage(file_format: Literal["Parquet", "Arrow"]) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        reason = str(error).partition("\n")[0][:200]
        cause = f"The {file_format} file is damaged or cut short: {reason}."
        raise InvalidInput("unreadable_file", cause, remedy="Send it again.", parts={"format": file_format}) from None


def _to_series(column: Any) -> pl.Series:
    """A pyarrow column as a polars one.

    pyarrow's validation passes over what lies under a null, and polars reads it. So string views and dictionaries,
    which hold pointers there, are rebuilt.
    """
    if pa.types.is_dictionary(column.type) and column.num_chunks:
        return pl.concat(_decode_dictionary(chunk) for chunk in column.chunks)
    if pa.types.is_string_view(column.type) or pa.types.is_dictionary(column.type):
        return pl.Series(column.cast(pa.large_string()))
    if any(is_of_type(column.type) for is_of_type in _SCALAR_TYPE_TESTS):
        return pl.Series(column)
    return pl.repeat(None, len(column), dtype=pl.Binary, eager=True)  # a stand-in, which is an error only if it is read


def _decode_dictionary(chunk: Any) -> pl.Series:
    return _to_series(pa.chunked_array([chunk.dictionary])).gather(pl.Series(chunk.indices))


def _open_batches(source: Any, options: ReadOptions) -> tuple[Any, Iterable[Any]]:
    """The schema and the record batches of a Parquet file, an Arrow file or an Arrow stream."""
    magic = source.read(len(_ARROW_FILE_MAGIC))
    source.seek(0)
    if magic.startswith(_PARQUET_MAGIC):
        from pyarrow import parquet

        file = parquet.ParquetFile(source)
        options.check_shape(file.metadata.num_rows, file.metadata.num_columns)
        return file.schema_arrow, file.iter_batches(_BATCH_ROWS, use_threads=False)
    ipc_options = pa.ipc.IpcReadOptions(use_threads=False)
    if magic == _ARROW_FILE_MAGIC:
        file = pa.ipc.open_file(source, options=ipc_options)
        return file.schema, (file.get_batch(index) for index in range(file.num_record_batches))
    stream = pa.ipc.open_stream(source, options=ipc_options)
    return stream.schema, stream


def _enforce_limits(batches: Iterable[Any], options: ReadOptions) -> Iterator[Any]:
    """Passes batches on, until they come to too many cells or bytes."""
    max_bytes = UNPACKED_MULTIPLE * options.max_bytes
    total_rows = 0
    total_bytes = 0
    for batch in batches:
        total_rows += batch.num_rows
        total_bytes += batch.get_total_buffer_size()
        options.check_shape(total_rows, batch.num_columns)
        if total_bytes > max_bytes:
            cause = f"The file unpacks to more than {max_bytes:,} bytes."
            raise TooLarge("too_large", cause, remedy="Send less.", parts={"limit": max_bytes})
        yield batch
