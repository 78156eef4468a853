"""Reads a file's bytes as a raw table, whatever its format."""

from __future__ import annotations

import codecs

import charset_normalizer

from breakeven._base.lazy_imports import load_polars, pl
from breakeven.errors import InvalidInput, clip, quote
from breakeven.tables.delimited import read_delimited
from breakeven.tables.formats import SEND_A_KNOWN_FORMAT, binary_format, text_format, unpack
from breakeven.tables.json_rows import read_json, read_json_lines
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.workbook import read_workbook
from breakeven.tables.write import TableFormat


def read_file(data: bytes, options: ReadOptions) -> RawTable:
    table, _ = read_with_format(data, options)
    return table


def read_with_format(data: bytes, options: ReadOptions) -> tuple[RawTable, TableFormat]:
    """The table in a file, and the format that its first bytes showed. Any format may be in gzip or zip."""
    data = unpack(data, options.max_bytes)
    file_format = binary_format(data)
    if file_format == "xlsx":
        load_polars()  # so that a processor which cannot run it is not taken for a damaged workbook
        return read_workbook(data, options), file_format
    if file_format is not None:
        from breakeven.tables.binary import read_binary  # a worker that sees only JSON is spared its memory

        return read_binary(data, options), file_format
    text = decode_text(data, options.encoding)
    file_format = text_format(text)
    if file_format == "json":
        return read_json(text, options), file_format
    if file_format == "jsonl":
        return read_json_lines(text, options), file_format
    return read_delimited(text, options), file_format


def from_frame(frame: pl.DataFrame) -> RawTable:
    """A polars frame. As in a file, its durations become seconds, its bytes text, and its structs dotted columns."""
    names = frame.columns
    if pl.Struct in frame.dtypes:
        from breakeven.tables.arrow_columns import flatten_frame

        names, frame = flatten_frame(names, frame)
    table = RawTable.of(names, frame, typed=True, decimal=".")
    for name, column in table.columns.items():
        if column.dtype in (pl.Duration, pl.Binary):
            from breakeven.tables.arrow_columns import plain_series

            table.columns[name] = plain_series(column)
    return table


def decode_text(data: bytes, encoding: str | None, *, lines_before: int = 0) -> str:
    """The text of a file, or of a later part of one: in the stated encoding, or else UTF-8, UTF-16 or Windows-1252."""
    candidates = ["utf_8", "utf_16", "cp1252"] if encoding is None else [normalise_encoding(encoding)]
    # No reading is refused for looking odd, and valid UTF-8 wins: tables are not the prose that the library rates.
    matches = charset_normalizer.from_bytes(data, cp_isolation=candidates, preemptive_behaviour=False, threshold=1e9)
    best = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if best is None or "\0" in str(best):
        if best is not None and best.encoding == "utf_8":
            _check_no_stray_nul(str(best), lines_before)
        tried = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InvalidInput(
            "unreadable_file",
            f"The file is not text in {tried}, and is in no other format that is read. {SEND_A_KNOWN_FORMAT}",
            remedy="Name another encoding with ?encoding=.",
            parts={"encoding": tried},
        )
    return str(best)


def _check_no_stray_nul(text: str, lines_before: int) -> None:
    """Refuses text that has a NUL under its first line. One within that line shows that the file is not text."""
    line = lines_before + text.count("\n", 0, text.index("\0")) + 1
    if line > 1:
        cause = f"Line {line} has a NUL character, which is no text."
        raise InvalidInput("unreadable_file", cause, remedy="Remove each of them.", parts={"line": line})


def normalise_encoding(encoding: str) -> str:
    """Python's own name for an encoding. A byte order mark is dropped under any."""
    try:
        return codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise InvalidInput(
            "unknown_encoding",
            f"{quote(encoding)} is no encoding.",
            remedy="Use a name such as utf-8 or cp1250.",
            parts={"value": clip(encoding)},
        ) from None
