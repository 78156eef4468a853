"""Reads Parquet and Arrow, with pyarrow: polars ends the whole process on some damaged files."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import msgspec
import pyarrow as pa

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput
from breakeven.tables.arrow_columns import decoded_bytes, field_to_series, flatten_column
from breakeven.tables.arrow_sizes import ARROW_FILE_MAGIC, unpacked_sizes
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.spelling import key_of

_PARQUET_MAGIC = b"PAR1"

_BATCH_ROWS = 2**16
_BATCH_CELLS = 2**21


class _RangeIndex(msgspec.Struct):
    """An index of evenly spaced integers, which pandas stores in a file's metadata and not as a column."""

    name: str
    start: int
    stop: int
    step: int


class _NamedIndex(NamedTuple):
    """The name of a pandas index, and its value in each row of the file."""

    name: str
    values: range


def read_binary(data: bytes, options: ReadOptions) -> RawTable:
    """Reads a whole Parquet file, Arrow file or Arrow stream."""
    is_parquet = data.startswith(_PARQUET_MAGIC)
    with _reporting_damage("Parquet" if is_parquet else "Arrow"):
        if is_parquet:
            from breakeven.tables.parquet_batches import ParquetBatches

            file = ParquetBatches(data, options)
            schema = file.schema
            batches: Iterable[Any] = file
        else:
            for size in accumulate(unpacked_sizes(data)):
                options.check_unpacked(size)
            schema, batches = _open_arrow(pa.BufferReader(data))
        table = _join(list(_check_batches(batches, options)), schema)
        return _with_index(table, _find_named_index(schema, table.rows), first_row=0)


def read_parquet_in_parts(data: bytes, options: ReadOptions) -> tuple[int, Iterator[RawTable]]:
    """A Parquet file's number of rows, and those rows a batch at a time."""
    from breakeven.tables.parquet_batches import ParquetBatches

    def read_parts() -> Iterator[RawTable]:
        with _reporting_damage("Parquet"):
            tables = (_join([batch], file.schema) for batch in _check_batches(file, options))
            yield from _as_parts(tables, _find_named_index(file.schema, file.rows))

    with _reporting_damage("Parquet"):
        file = ParquetBatches(data, options)
    return file.rows, read_parts()


def read_arrow_in_parts(file: IO[bytes]) -> Iterator[RawTable]:
    """An Arrow file or stream, as one or more tables of like size: small batches are joined, and large ones cut."""
    with _reporting_damage("Arrow"):
        schema, batches = _open_arrow(file)
        index = None
        if _find_range_index(schema) is not None:
            index = _find_named_index(schema, sum(batch.num_rows for batch in batches))
            file.seek(0)
            schema, batches = _open_arrow(file)
        yield from _as_parts((table_from_batches(run, schema) for run in _regroup(batches)), index)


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
        """These consecutive row groups, as one or more tables."""
        from breakeven.tables.parquet_batches import open_parquet

        with _reporting_damage("Parquet"), pa.OSFile(str(self.path)) as source:
            footer = _read_footer(self.path, self.changed_at)
            file = open_parquet(source, metadata=footer, buffer_size=2**18, pre_buffer=False)
            schema = file.schema_arrow
            index = _find_named_index(schema, footer.num_rows)
            if not any(footer.row_group(group).num_rows for group in groups):
                yield _with_index(table_from_batches([], schema), index, first_row=0)
                return
            columns = self._columns_to_read(schema.names)
            batch_rows = min(_BATCH_ROWS, _BATCH_CELLS // len(columns or schema.names))
            batches = file.iter_batches(batch_rows, groups, columns, use_threads=False)
            first_row = sum(footer.row_group(group).num_rows for group in range(groups[0]))
            yield from _as_parts((table_from_batches([batch], batch.schema) for batch in batches), index, first_row)

    def _columns_to_read(self, names: list[str]) -> list[str] | None:
        """`columns` as the file spells them; or None, for all of the file's, if it lacks one."""
        if not self.columns:
            return None
        wanted = {key_of(name) for name in self.columns}
        present = [name for name in names if key_of(name) in wanted]
        return present if len(present) >= len(wanted) else None


def table_from_batches(batches: list[Any], schema: Any) -> RawTable:
    """Validates pyarrow's record batches, and joins them."""
    for batch in batches:
        batch.validate(full=True)
    return _join(batches, schema)


def _join(batches: list[Any], schema: Any) -> RawTable:
    """Joins valid batches. `schema` gives the columns if there is no batch."""
    table = pa.Table.from_batches(batches, None if batches else schema)
    columns = _flatten(table)
    frame = pl.DataFrame({str(index): field_to_series(*column) for index, column in enumerate(columns)})
    return RawTable.of([field.name for field, _ in columns], frame, typed=True, decimal=".")


def _flatten(table_or_batch: Any) -> list[tuple[Any, Any]]:
    columns = zip(table_or_batch.schema, table_or_batch.columns, strict=True)
    return [flat for field, column in columns for flat in flatten_column(field, column)]


def _check_batches(batches: Iterable[Any], options: ReadOptions) -> Iterator[Any]:
    """Validates batches and passes them on, until they would decode to too many cells or bytes."""
    total_rows = 0
    total_bytes = 0
    for batch in batches:
        total_rows += batch.num_rows
        options.check_shape(total_rows, batch.num_columns)
        batch.validate(full=True)
        columns = _flatten(batch)
        options.check_shape(total_rows, len(columns))
        total_bytes += sum(decoded_bytes(column) for _, column in columns)
        options.check_unpacked(total_bytes)
        yield batch


def _regroup(batches: Iterable[Any]) -> Iterator[list[Any]]:
    """The same rows in runs of like size. There is always one run, which may be empty."""
    run: list[Any] = []
    run_rows = 0
    for batch in batches:
        for start in range(0, batch.num_rows, _BATCH_ROWS):
            if run_rows >= _BATCH_ROWS:
                yield run
                run = []
                run_rows = 0
            piece = batch.slice(start, _BATCH_ROWS)
            run.append(piece)
            run_rows += piece.num_rows
    yield run


def _as_parts(tables: Iterable[RawTable], index: _NamedIndex | None, first_row: int = 0) -> Iterator[RawTable]:
    """Consecutive tables of one file, each with its rows' numbers in that file and its share of the index."""
    for table in tables:
        yield _with_index(table, index, first_row=first_row).after_rows(first_row)
        first_row += table.rows


def _find_range_index(schema: Any) -> _RangeIndex | None:
    """The range that pandas noted as the index, if it has a name that no column has."""
    try:
        described = json.loads((schema.metadata or {})[b"pandas"])["index_columns"][0]
        index = msgspec.convert(described, _RangeIndex)
    except (LookupError, TypeError, ValueError, RecursionError):  # no such note, or one of another kind of index
        return None
    is_usable = index.step != 0 and max(abs(index.start), abs(index.stop), abs(index.step)) < 2**62
    return index if is_usable and index.name.strip() and find_column(index.name, schema.names) is None else None


def _find_named_index(schema: Any, rows: int) -> _NamedIndex | None:
    """The file's range index. One of another length is stale, as after pyarrow filtered the rows."""
    index = _find_range_index(schema)
    if index is None:
        return None
    values = range(index.start, index.stop, index.step)
    return _NamedIndex(index.name.strip(), values) if len(values) == rows else None


def _with_index(table: RawTable, index: _NamedIndex | None, *, first_row: int) -> RawTable:
    """Adds the index as the last column, which is where pandas stores any other kind."""
    if index is None:
        return table
    values = index.values[first_row : first_row + table.rows]
    column = pl.int_range(values.start, values.stop, values.step, eager=True)
    named = RawTable.of([index.name], column.to_frame())
    return replace(table, columns=table.columns | named.columns)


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


def _open_arrow(source: Any) -> tuple[Any, Iterable[Any]]:
    """The schema and the record batches of an Arrow file or stream."""
    magic = source.read(len(ARROW_FILE_MAGIC))
    source.seek(0)
    ipc_options = pa.ipc.IpcReadOptions(use_threads=False)
    if magic == ARROW_FILE_MAGIC:
        file = pa.ipc.open_file(source, options=ipc_options)
        return file.schema, (file.get_batch(index) for index in range(file.num_record_batches))
    stream = pa.ipc.open_stream(source, options=ipc_options)
    return stream.schema, stream
