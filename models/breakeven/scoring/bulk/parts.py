"""Cuts a file into parts of bounded size, in order. The same file always gives the same parts."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, cast

from breakeven._base.lazy_imports import pl
from breakeven._base.serialisation import GZIP_MAGIC
from breakeven.errors import InvalidInput
from breakeven.scoring.bulk import blocks
from breakeven.scoring.bulk.blocks import cut_into_blocks
from breakeven.scoring.bulk.sources import Source
from breakeven.tables.formats import binary_format
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.read import read_file
from breakeven.tables.write import TableFormat

PART_ROWS = 2**17

_MAX_RESULT_CELLS = 2**24  # in the results of one part
_RESULT_COLUMNS = 8  # about as many as the results have, beside the kept ones
_SIGNATURE_BYTES = 8  # enough to tell the binary formats apart

# Reads a part's rows. It must be picklable, because it may be called on another machine.
Loader = Callable[[ReadOptions], Iterable[RawTable]]


class ColumnSelection(NamedTuple):
    """The columns that a run needs, and how many of them reach the results. Only Parquet can skip the others."""

    names: list[str]
    kept_count: int


@dataclass(frozen=True)
class Part:
    """Some consecutive rows of a source.

    `end_share` is the share of the source that lies before the part's end. With `opens_file`, the part holds no rows,
    and reads them from the file when it is loaded.
    """

    source: Source
    end_share: float
    load: Loader
    opens_file: bool = False

    def tables(self, options: ReadOptions) -> Iterator[RawTable]:
        """Reads its rows, and adds the partition columns that they lack."""
        for table in self.load(options):
            partition_columns = {}
            for name, value in self.source.partition:
                if find_column(name, table.columns) is None:
                    partition_columns[name] = pl.repeat(value, table.rows, dtype=pl.String, eager=True).alias("")
            yield replace(table, columns=table.columns | partition_columns)

    def with_rows_loaded(self, options: ReadOptions) -> Part:
        """The same part for a machine that cannot see the file."""
        if not self.opens_file:
            return self
        return Part(self.source, self.end_share, _LoadedTables(list(self.load(options))))


@dataclass(frozen=True)
class _LoadedTables:
    """The `Loader` of rows that have been read already."""

    tables: list[RawTable]

    def __call__(self, _: ReadOptions) -> list[RawTable]:
        return self.tables


def cut_into_parts(source: Source, options: ReadOptions, selection: ColumnSelection | None) -> Iterator[Part]:
    """The parts of a source, which may be gzipped. With no `selection`, all its columns are read and kept."""
    with source.path.open("rb") as file, _unpacked(file) as stream:
        is_gzipped = stream is not file
        file_format = _binary_format_of(stream)
        if file_format == "parquet" and not is_gzipped:
            yield from _cut_parquet(source, selection)
            return
        if file_format is None:
            loaders = _cut_text(source, stream, options)
        elif file_format == "arrow" and not is_gzipped:
            loaders = _cut_arrow(stream)
        else:
            loaders = _read_whole_and_cut(source, options)
        for loader in loaders:
            yield Part(source, file.tell() / max(source.size_bytes, 1), loader)


def is_large_csv(path: Path, options: ReadOptions) -> bool:
    """Whether a file is delimited text that is cut into several parts. Each of those has a `Block` as its loader."""
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file, _unpacked(file) as stream:
        if _binary_format_of(stream) is not None:
            return False
        stream.seek(blocks.BLOCK_BYTES)
        if not stream.read(1):
            return False
        stream.seek(0)
        first_block = next(cut_into_blocks(stream, options) or iter(()), None)
    return first_block is not None and first_block.layout is not None and not first_block.is_last


@contextmanager
def _unpacked(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The file itself, or its content if it is gzipped."""
    is_gzipped = file.read(len(GZIP_MAGIC)) == GZIP_MAGIC
    file.seek(0)
    try:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_gzipped else file  # it holds nothing to close
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(
            "unreadable_file",
            f"The file cannot be unpacked: {error}.",
            remedy="Get it again.",
            parts={"reason": str(error)[:200]},
        ) from None


def _binary_format_of(stream: IO[bytes]) -> TableFormat | None:
    signature = stream.read(_SIGNATURE_BYTES)
    stream.seek(0)
    return binary_format(signature)


def _cut_text(source: Source, stream: IO[bytes], options: ReadOptions) -> Iterator[Loader]:
    blocks = cut_into_blocks(stream, options)
    if blocks is None:
        return _read_whole_and_cut(source, options)
    return blocks


def _cut_arrow(stream: IO[bytes]) -> Iterator[Loader]:
    from breakeven.tables.binary import read_arrow_in_parts

    for table in read_arrow_in_parts(stream):
        yield _LoadedTables([table])


def _read_whole_and_cut(source: Source, options: ReadOptions) -> Iterator[Loader]:
    """For the formats that cannot be read a piece at a time."""
    table = read_file(source.path.read_bytes(), options)
    for start in range(0, max(table.rows, 1), PART_ROWS):  # an empty table is one empty part
        yield _LoadedTables([table.part(start, start + PART_ROWS)])


def _cut_parquet(source: Source, selection: ColumnSelection | None) -> Iterator[Part]:
    """Makes parts of whole row groups, which are read where they are decided.

    Row groups whose results would be too large for one part are read here instead, and dealt out in smaller tables.
    """
    from breakeven.tables.binary import ParquetGroups

    file = ParquetGroups(source.path, source.modified_ns, None if selection is None else selection.names)
    group_sizes, column_count = file.sizes()
    if not group_sizes:
        yield Part(source, 1.0, partial(file.read, []), opens_file=True)
        return
    kept_count = column_count if selection is None else selection.kept_count
    total_rows = max(sum(group_sizes), 1)
    rows_done = 0
    for groups in _gather_row_groups(group_sizes):
        row_count = sum(group_sizes[group] for group in groups)
        if row_count * (_RESULT_COLUMNS + kept_count) <= _MAX_RESULT_CELLS:
            rows_done += row_count
            yield Part(source, rows_done / total_rows, partial(file.read, groups), opens_file=True)
        else:
            for table in file.read(groups):
                rows_done += table.rows
                yield Part(source, rows_done / total_rows, _LoadedTables([table]))


def _gather_row_groups(group_sizes: list[int]) -> Iterator[list[int]]:
    """The indices of consecutive row groups, in runs that each but the last have at least `PART_ROWS` rows."""
    groups = []
    row_count = 0
    for group, size in enumerate(group_sizes):
        groups.append(group)
        row_count += size
        if row_count >= PART_ROWS:
            yield groups
            groups = []
            row_count = 0
    if groups:
        yield groups
