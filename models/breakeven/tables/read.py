"""Bytes -> a raw table, whatever the format."""

from __future__ import annotations

import codecs

import charset_normalizer

from breakeven.arrays import gunzip
from breakeven.errors import InvalidInput, shown
from breakeven.frames import pl
from breakeven.tables.delimited import read_delimited
from breakeven.tables.json_lines import read_json_lines
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.workbook import read_workbook

_FORMATS = "Send CSV, an .xlsx workbook, JSON Lines, Parquet or an Arrow stream, as the whole body."


def read_file(data: bytes, options: ReadOptions) -> RawTable:
    """The first bytes tell the format; any of them may be gzipped."""
    if data.startswith(b"\x1f\x8b"):
        data = gunzip(data, options.max_bytes)
    if data.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        from breakeven.tables.binary import read_binary  # a worker that sees only JSON is spared its memory

        return RawTable.of(*read_binary(data, options), typed=True, decimal=".")
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, options)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InvalidInput("unreadable_file", f"The file is an .xls workbook, or has a password. {_FORMATS}")
    text = _decoded(data, options.encoding)
    start = text[:1000].lstrip()
    if start.startswith("--") and "content-disposition:" in start.lower():
        raise InvalidInput("unreadable_file", f"The body is a form upload. {_FORMATS} With curl, use -T FILE.")
    if start.startswith("{") or (start.startswith("[") and start[1:].lstrip().startswith("{")):
        return read_json_lines(text, options)
    return read_delimited(text, options)


def from_frame(frame: pl.DataFrame) -> RawTable:
    return RawTable.of(frame.columns, frame, typed=True, decimal=".")


def _decoded(data: bytes, encoding: str | None) -> str:
    names = ["utf_8", "utf_16", "cp1252"] if encoding is None else [_known_encoding(encoding)]
    # No reading is refused for looking odd, and valid UTF-8 wins: tables are not the prose that it rates.
    matches = charset_normalizer.from_bytes(data, cp_isolation=names, preemptive_behaviour=False, threshold=1e9)
    match = max(matches, key=lambda each: each.encoding == "utf_8", default=None)
    if match is None or "\0" in str(match):
        raise InvalidInput(
            "unreadable_file",
            f"The file is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. {_FORMATS} "
            "Name another encoding with ?encoding=.",
        )
    return str(match)


def _known_encoding(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise InvalidInput(
            "unknown_encoding", f"{shown(encoding)} is no encoding. Use a name such as utf-8 or cp1250."
        ) from None
