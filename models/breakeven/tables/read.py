"""Reads a file's bytes as a raw table, whatever its format."""

from __future__ import annotations

import codecs
import re

import charset_normalizer

from breakeven._base.lazy_imports import pl
from breakeven._base.serialisation import GZIP_MAGIC, gunzip
from breakeven.errors import InvalidInput, clip, quote
from breakeven.tables.delimited import read_delimited
from breakeven.tables.json_rows import read_json, read_json_lines
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.workbook import read_workbook
from breakeven.tables.write import TableFormat

_SEND_A_KNOWN_FORMAT = "Send CSV, TSV, an .xlsx workbook, JSON, JSON Lines, Parquet or Arrow."
_FORMATS_BY_MAGIC: dict[bytes, TableFormat] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",  # a file
    b"\xff\xff\xff\xff": "arrow",  # a stream
    b"PK\x03\x04": "xlsx",  # any zip archive
}
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"
_JSON = re.compile(r"\s*(?:\{|\[\s*(?:\{|\]\s*$))")  # an object, a list of objects, or an empty list
_JSON_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S")  # an object on one line, and more after it
_MAX_FIRST_JSON_LINE = 2**22


def read_file(data: bytes, options: ReadOptions) -> RawTable:
    table, _ = read_with_format(data, options)
    return table


def read_with_format(data: bytes, options: ReadOptions) -> tuple[RawTable, TableFormat]:
    """The table in a file, and the format that its first bytes showed. Any format may be gzipped."""
    if data.startswith(GZIP_MAGIC):
        data = gunzip(data, options.max_bytes)
    file_format = binary_format(data)
    if file_format == "xlsx":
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
    return RawTable.of(frame.columns, frame, typed=True, decimal=".")


def binary_format(start: bytes) -> TableFormat | None:
    """The format of a file that starts with these bytes; None for text."""
    if start.startswith(_OLE_MAGIC):
        cause = "The file is an .xls workbook, or has a password."
        raise InvalidInput("unreadable_file", cause, remedy=_SEND_A_KNOWN_FORMAT)
    for magic, file_format in _FORMATS_BY_MAGIC.items():
        if start.startswith(magic):
            return file_format
    return None


def text_format(text: str) -> TableFormat:
    """Tells JSON Lines and JSON from delimited text, which is called `csv` whatever its delimiter."""
    start = text[:1000].lstrip()
    if start.startswith("--") and "content-disposition:" in start.lower():
        remedy = "Send it as multipart/form-data, as curl -F does."
        raise InvalidInput("unreadable_file", "The file is a form.", remedy=remedy)
    if _JSON_LINES.match(text, 0, _MAX_FIRST_JSON_LINE):
        return "jsonl"
    return "json" if _JSON.match(text) else "csv"


def decode_text(data: bytes, encoding: str | None) -> str:
    """The file's text: in the stated encoding, or else in UTF-8, UTF-16 or Windows-1252."""
    return str(detect_encoding(data, encoding))


def detect_encoding(data: bytes, encoding: str | None) -> charset_normalizer.CharsetMatch:
    """The file's text, together with the encoding that it was read in."""
    candidates = ["utf_8", "utf_16", "cp1252"] if encoding is None else [normalise_encoding(encoding)]
    # No reading is refused for looking odd, and valid UTF-8 wins: tables are not the prose that the library rates.
    matches = charset_normalizer.from_bytes(data, cp_isolation=candidates, preemptive_behaviour=False, threshold=1e9)
    best = max(matches, key=lambda match: match.encoding == "utf_8", default=None)
    if best is None or "\0" in str(best):
        tried = encoding or "UTF-8, UTF-16 or Windows-1252"
        raise InvalidInput(
            "unreadable_file",
            f"The file is not text in {tried}. {_SEND_A_KNOWN_FORMAT}",
            remedy="Name another encoding with ?encoding=.",
            parts={"encoding": tried},
        )
    return best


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
