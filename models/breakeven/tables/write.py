"""Tables out. Text in a CSV file stays text in a spreadsheet."""

from __future__ import annotations

import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal, get_args

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, TooLarge, quote

TableFormat = Literal["csv", "tsv", "arrow", "parquet", "xlsx", "jsonl", "json"]

_SHEET_ROWS = 2**20
_STARTS_FORMULA = r"^\s*[=@]|^[\t\r]|^\s*[-+].*[^0-9.,eE+-]|^\s*[-+].*[0-9.][-+]"


def check_fits(rows: int, kind: TableFormat) -> None:
    if kind == "xlsx" and rows >= _SHEET_ROWS:
        raise TooLarge("too_many_rows", f"A sheet holds {_SHEET_ROWS - 1:,} rows under its header. Use CSV.")


def write_table(frame: pl.DataFrame, kind: TableFormat) -> bytes:
    file = io.BytesIO()
    if kind == "arrow":
        frame.write_ipc_stream(file, compat_level=pl.CompatLevel.oldest())
    elif kind == "parquet":
        frame.write_parquet(file, compression="snappy", statistics=False)
    else:
        write_frames([frame], kind, file)
    return file.getvalue()


def write_frames(frames: Iterable[pl.DataFrame], kind: TableFormat, file: IO[bytes]) -> None:
    """One table from one or more frames of the same schema. All but a workbook hold one frame at a time."""
    if kind == "xlsx":
        from breakeven.tables.write_workbook import write_workbook  # only a worker that writes one loads its library

        check_fits(len(whole := pl.concat(frames)), kind)
        file.write(write_workbook(whole))
    elif kind in ("arrow", "parquet"):
        _write_binary(frames, kind, file)
    elif kind == "json":
        file.write(b"[")
        for number, frame in enumerate(frame for frame in frames if len(frame)):
            file.write(b"," * bool(number) + frame.write_json().encode()[1:-1])
        file.write(b"]\n")
    elif kind == "jsonl":
        for frame in frames:
            file.write(frame.write_ndjson().encode())
    else:
        for number, frame in enumerate(frames):
            columns = {str(place): _inert(column.alias("")) for place, column in enumerate(frame.get_columns())}
            header = pl.DataFrame([_inert(pl.Series(frame.columns))]).transpose().head(not number)
            for lines in (header, pl.DataFrame(columns)):
                lines.write_csv(text := io.BytesIO(), include_header=False, separator="\t" if kind == "tsv" else ",")
                file.write(text.getbuffer())


def _write_binary(frames: Iterable[pl.DataFrame], kind: TableFormat, file: IO[bytes]) -> None:
    from pyarrow import ipc, parquet, types

    tables = (frame.to_arrow(compat_level=pl.CompatLevel.oldest()) for frame in frames)
    schema = (first := next(tables)).schema
    if kind == "arrow":
        writer = ipc.new_stream(file, schema)
    else:
        texts = [field.name for field in schema if types.is_large_string(field.type)]
        writer = parquet.ParquetWriter(file, schema, use_dictionary=texts, write_statistics=False)
    with writer:
        for table in chain([first], tables):
            if len(table):
                writer.write_table(table)


def _inert(column: pl.Series) -> pl.Series:
    """Puts a ' before text that a spreadsheet would run as a formula."""
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if column.dtype != pl.String or not (is_live := column.str.contains("(?s)" + _STARTS_FORMULA)).any():
        return column
    return ("'" + column).zip_with(is_live.fill_null(False), column)


def format_by_name(path: Path) -> TableFormat:
    kind: Any = path.suffix[1:].lower() or "csv"
    if kind not in (known := get_args(TableFormat)):
        raise InvalidInput("invalid_input", f"{quote(str(path))} has no known ending. Use one of {', '.join(known)}.")
    return kind  # type: ignore[no-any-return]
