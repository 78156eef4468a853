"""A file or a folder -> parts of bounded size, in order. The same input always gives the same parts."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from breakeven._base.lazy_imports import pl
from breakeven._base.serialisation import GZIP_MARK
from breakeven.errors import InvalidInput, quote
from breakeven.scoring.bulk.text import blocks_of
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.read import binary_format, read_file

PART_ROWS = 2**17
_MOST_RESULT_CELLS = 2**24
_RESULT_COLUMNS = 8

Load = Callable[[ReadOptions], Iterable[RawTable]]


@dataclass(frozen=True)
class Source:
    """`name` is its path in the folder. `partition` has the columns that folders such as `country=DE` stand for."""

    path: Path
    name: str
    size: int
    changed_at: int
    partition: tuple[tuple[str, str | None], ...] = ()


@dataclass(frozen=True)
class Part:
    """`share` of its source lies before its end. One that `reads_source` holds no rows, and opens the file itself."""

    source: Source
    share: float
    load: Load
    reads_source: bool = False

    def tables(self, options: ReadOptions) -> Iterator[RawTable]:
        for table in self.load(options):
            own = {
                name: pl.repeat(value, table.rows, dtype=pl.String, eager=True).alias("")
                for name, value in self.source.partition
                if find_column(name, table.columns) is None
            }
            yield replace(table, columns=table.columns | own)

    def with_its_rows(self, options: ReadOptions) -> Part:
        """For a machine that cannot see the file."""
        return Part(self.source, self.share, partial(_given, [*self.load(options)])) if self.reads_source else self


def sources_in(place: Path) -> list[Source]:
    """A folder's files by name, without those that Spark and its kin keep beside the data."""

    def source(path: Path, parts: tuple[str, ...]) -> Source:
        pairs = [map(unquote, part.split("=", 1)) for part in parts[:-1] if "=" in part[1:]]
        partition = tuple((key, None if value == "__HIVE_DEFAULT_PARTITION__" else value) for key, value in pairs)
        status = path.stat()
        return Source(path.resolve(), "/".join(parts), status.st_size, status.st_mtime_ns, partition)

    if not place.is_dir():
        return [source(place, (place.name,))]
    if (place / "_delta_log").is_dir() or any(place.glob("metadata/*.metadata.json")):
        detail = f"{quote(str(place))} is a Delta or Iceberg table, whose files include deleted rows. Export it first."
        raise InvalidInput("invalid_input", detail)
    found = sorted(_files(place, ()))
    if not found:
        raise InvalidInput("empty_file", f"The folder {quote(str(place))} has no files. Name one that has.")
    return [source(place.joinpath(*parts), parts) for parts in found]


def _files(folder: Path, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for path in folder.iterdir():
        if not path.name.startswith(".") and (not path.name.startswith("_") or "=" in path.name):
            yield from _files(path, (*above, path.name)) if path.is_dir() else [(*above, path.name)]


def parts_of(source: Source, options: ReadOptions, *, columns: list[str] | None, kept: int | None) -> Iterator[Part]:
    """Of Parquet only `columns` are read, and `kept` of them reach the results. None stands for all."""
    with source.path.open("rb") as file:
        is_packed = file.read(2) == GZIP_MARK
        file.seek(0)
        stream: Any = gzip.open(file) if is_packed else file  # noqa: SIM115 - it holds nothing but `file`
        try:
            kind = binary_format(stream.read(8))
            stream.seek(0)
            if kind == "parquet" and not is_packed:
                yield from _parquet_parts(source, columns, kept)
            else:
                loads = _loads(source, stream, None if is_packed and kind else kind or "text", options)
                yield from (Part(source, file.tell() / max(source.size, 1), load) for load in loads)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InvalidInput("unreadable_file", f"The file cannot be unpacked: {error}. Get it again.") from None


def _loads(source: Source, stream: IO[bytes], kind: str | None, options: ReadOptions) -> Iterator[Load]:
    if kind == "arrow":
        from breakeven.tables.binary import read_arrow_in_parts

        yield from (partial(_given, [table]) for table in read_arrow_in_parts(stream))
    elif kind == "text" and (blocks := blocks_of(stream, options.encoding)) is not None:
        yield from blocks
    else:
        whole = read_file(source.path.read_bytes(), options)
        for start in range(0, max(whole.rows, 1), PART_ROWS):
            yield partial(_given, [whole.part(start, start + PART_ROWS)])


def _parquet_parts(source: Source, columns: list[str] | None, kept: int | None) -> Iterator[Part]:
    """Row groups are read where they are decided. One whose results would be too large is dealt out from here."""
    from breakeven.tables.binary import ParquetGroups

    file = ParquetGroups(source.path, source.changed_at, columns)
    sizes, width = file.sizes()
    groups: list[int] = []
    rows = done = 0
    for group, size in enumerate(sizes):
        groups, rows = [*groups, group], rows + size
        if rows < PART_ROWS and group + 1 < len(sizes):
            continue
        if rows * (_RESULT_COLUMNS + (width if kept is None else kept)) <= _MOST_RESULT_CELLS:
            done += rows
            yield Part(source, done / max(sum(sizes), 1), partial(file.read, groups), reads_source=True)
        else:
            for table in file.read(groups):
                done += table.rows
                yield Part(source, done / sum(sizes), partial(_given, [table]))
        groups, rows = [], 0
    if not sizes:
        yield Part(source, 1.0, partial(file.read, []), reads_source=True)


def _given(tables: list[RawTable], _: ReadOptions) -> list[RawTable]:
    return tables
