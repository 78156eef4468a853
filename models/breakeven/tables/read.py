"""Bytes -> a raw table, whatever the format."""

from __future__ import annotations

import codecs
import re

import charset_normalizer

from breakeven._base.lazy_imports import pl
from breakeven._base.serialisation import GZIP_MARK, gunzip
from breakeven.errors import InvalidInput, quote
from breakeven.tables.delimited import read_delimited
from breakeven.tables.json_rows import read_json, read_json_lines
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.workbook import read_workbook
from breakeven.tables.write import TableFormat

_FORMATS = "Send CSV, TSV, an .xlsx workbook, JSON, JSON Lines, Parquet or Arrow."
_MARKS: dict[bytes, TableFormat] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "xlsx",
}
_JSON = re.compile(r"\s*(?:\{|\[\s*(?:\{|\]\s*$))")
_JSON_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S")


def read_file(data: bytes, options: ReadOptions) -> RawTable:
    return read_with_format(data, options)[0]


def read_with_format(data: bytes, options: ReadOptions) -> tuple[RawTable, TableFormat]:
    """The first bytes tell the format; any of them may be gzipped."""
    if data.startswith(GZIP_MARK):
        data = gunzip(data, options.max_bytes)
    if (kind := binary_format(data)) == "xlsx":
        return read_workbook(data, options), kind
    if kind is not None:
        from breakeven.tables.binary import read_binary  # a worker that sees only JSON is spared its memory

        return read_binary(data, options), kind
    text = decoded(data, options.encoding)
    kind = text_format(text)
    return {"json": read_json, "jsonl": read_json_lines, "csv": read_delimited}[kind](text, options), kind


def from_frame(frame: pl.DataFrame) -> RawTable:
    return RawTable.of(frame.columns, frame, typed=True, decimal=".")


def binary_format(start: bytes) -> TableFormat | None:
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InvalidInput("unreadable_file", f"The file is an .xls workbook, or has a password. {_FORMATS}")
    return next((kind for mark, kind in _MARKS.items() if start.startswith(mark)), None)


def text_format(text: str) -> TableFormat:
    start = text[:1000].lstrip()
    if start.startswith("--") and "content-disposition:" in start.lower():
        raise InvalidInput("unreadable_file", "The file is a form. Send it as multipart/form-data, as curl -F does.")
    return "jsonl" if _JSON_LINES.match(text, 0, 2**22) else "json" if _JSON.match(text) else "csv"


def decoded(data: bytes, encoding: str | None) -> str:
    return str(best_reading(data, encoding))


def best_reading(data: bytes, encoding: str | None) -> charset_normalizer.CharsetMatch:
    names = ["utf_8", "utf_16", "cp1252"] if encoding is None else [known_encoding(encoding)]
    # No reading is refused for looking odd, and valid UTF-8 wins: tables are not the prose that it rates.
    matches = charset_normalizer.from_bytes(data, cp_isolation=names, preemptive_behaviour=False, threshold=1e9)
    match = max(matches, key=lambda each: each.encoding == "utf_8", default=None)
    if match is None or "\0" in str(match):
        raise InvalidInput(
            "unreadable_file",
            f"The file is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. {_FORMATS} "
            "Name another encoding with ?encoding=.",
        )
    return match


def known_encoding(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, ValueError):
        raise InvalidInput(
            "unknown_encoding", f"{quote(encoding)} is no encoding. Use a name such as utf-8 or cp1250."
        ) from None
