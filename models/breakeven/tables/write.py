"""Writes tables. Text in a CSV file stays text in a spreadsheet."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal, cast, get_args

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, TooLarge, quote
from breakeven.tables.escaping import escape_formulas

TableFormat = Literal["csv", "tsv", "arrow", "parquet", "xlsx", "jsonl", "json"]
TABLE_FORMATS: tuple[TableFormat, ...] = get_args(TableFormat)

_SHEET_ROWS = 2**20
_JSON_CELLS_PER_PART = 2**18


class _Pieces(io.RawIOBase):
    """A file that keeps what is written to it. Joining that once takes a third of the time of growing a `BytesIO`."""

    def __init__(self) -> None:
        self.written: list[bytes] = []

    def write(self, data: Any) -> int:
        self.written.append(bytes(data))
        return len(self.written[-1])


def format_by_name(path: Path) -> TableFormat:
    """The format that a file's ending names. With no ending, it is CSV."""
    ending = path.suffix.removeprefix(".").lower() or "csv"
    for file_format in TABLE_FORMATS:
        if ending == file_format:
            return file_format
    raise InvalidInput(
        "invalid_input",
        f"{quote(str(path))} has no known ending.",
        remedy=f"Use one of {', '.join(TABLE_FORMATS)}.",
        parts={"file": str(path)},
    )


def check_fits(rows: int, file_format: TableFormat) -> None:
    """Refuses more rows than the format holds."""
    max_rows = _SHEET_ROWS - 1
    if file_format == "xlsx" and rows > max_rows:
        cause = f"A sheet holds {max_rows:,} rows under its header."
        raise TooLarge("too_many_rows", cause, remedy="Use CSV.", parts={"limit": max_rows})


def write_table(frame: pl.DataFrame, file_format: TableFormat) -> bytes:
    """One frame as a file's bytes."""
    if file_format == "arrow":
        pieces = _Pieces()
        frame.write_ipc_stream(cast(IO[bytes], pieces), compat_level=pl.CompatLevel.oldest())
        return b"".join(pieces.written)
    file = io.BytesIO()
    if file_format == "parquet":
        frame.write_parquet(file, compression="snappy", statistics=False)
    else:
        write_frames([frame], file_format, file)
    return file.getvalue()


def write_frames(frames: Iterable[pl.DataFrame], file_format: TableFormat, file: IO[bytes]) -> None:
    """Writes one or more frames of the same schema as one table. All but a workbook hold one frame at a time."""
    if file_format == "xlsx":
        from breakeven.tables.write_workbook import write_workbook  # only a worker that writes one loads its library

        whole = pl.concat(frames)
        check_fits(len(whole), file_format)
        file.write(write_workbook(whole))
    elif file_format in ("arrow", "parquet"):
        _write_binary(frames, file_format, file)
    elif file_format == "json":
        _write_json_list(frames, file)
    elif file_format == "jsonl":
        for part in _in_parts(frames):
            file.write(part.write_ndjson().encode())
    else:
        _write_delimited(frames, "\t" if file_format == "tsv" else ",", file)


def _in_parts(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The frames' rows, a few at a time, because their JSON is copied twice on its way to the file."""
    for frame in frames:
        yield from frame.iter_slices(max(_JSON_CELLS_PER_PART // max(frame.width, 1), 1))


def _write_json_list(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    file.write(b"[")
    separator = b""
    for part in _in_parts(frames):
        records = part.write_json().encode()[1:-1]  # without the list's brackets
        file.write(separator + records)
        separator = b","
    file.write(b"]\n")


def _write_delimited(frames: Iterable[pl.DataFrame], delimiter: str, file: IO[bytes]) -> None:
    def write_rows(rows: pl.DataFrame) -> None:
        buffer = io.BytesIO()
        rows.write_csv(buffer, include_header=False, separator=delimiter)
        file.write(buffer.getbuffer())

    for index, frame in enumerate(frames):
        if index == 0:  # the header is written as a row, because its names need escaping too
            write_rows(pl.DataFrame([escape_formulas(pl.Series(frame.columns))]).transpose())
        columns = [escape_formulas(column.alias("")) for column in frame.get_columns()]
        write_rows(pl.DataFrame({str(number): column for number, column in enumerate(columns)}))


def _write_binary(frames: Iterable[pl.DataFrame], file_format: TableFormat, file: IO[bytes]) -> None:
    from pyarrow import ipc, parquet, types

    tables = (frame.to_arrow(compat_level=pl.CompatLevel.oldest()) for frame in frames)
    first = next(tables)
    if file_format == "arrow":
        writer = ipc.new_stream(file, first.schema)
    else:
        text_columns = [field.name for field in first.schema if types.is_large_string(field.type)]
        writer = parquet.ParquetWriter(file, first.schema, use_dictionary=text_columns, write_statistics=False)
    with writer:
        for table in chain([first], tables):
            if len(table):
                writer.write_table(table)
