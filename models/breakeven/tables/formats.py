"""Tells a file's format from its first bytes, and takes it out of gzip or zip."""

import io
import re
import zipfile
import zlib

from breakeven._base.serialisation import GZIP_MAGIC, gunzip
from breakeven.errors import InvalidInput, TooLarge, clip, quote, quote_all
from breakeven.tables.write import TableFormat

SEND_A_KNOWN_FORMAT = "Send CSV, TSV, an .xlsx workbook, JSON, JSON Lines, Parquet or Arrow."

_ZIP_MAGIC = b"PK\x03\x04"
_FORMATS_BY_MAGIC: dict[bytes, TableFormat] = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",  # a file
    b"\xff\xff\xff\xff": "arrow",  # a stream
    _ZIP_MAGIC: "xlsx",  # any zip archive
}
# Formats that are only named, so that none is mistaken for a damaged CSV file.
_UNREAD_FORMATS_BY_MAGIC = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or has a password",
    b"BZh91AY&": "compressed with bzip2",
    b"\xfd7zXZ\x00": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Obj\x01": "an Avro file",
    b"ORC\n": "an ORC file",
    b"\x89HDF": "an HDF5 file",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
    b"\x93NUMPY": "a NumPy array",
    b"SQLite format 3\0": "an SQLite database",
    b"%PDF-": "a PDF document",
}
_UNREAD_TEXT_FORMATS = {
    re.compile(r"(?:\s|%[^\r\n]*+)*+@relation\s", re.IGNORECASE): "an ARFF file",
    re.compile(r"\s*<(?:\?xml|!doctype|html|table)[\s>]", re.IGNORECASE): "XML or HTML",
}
_WORKBOOK_ENTRIES = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_JSON = re.compile(r"\s*(?:\{|\[\s*(?:\{|\]\s*$))")  # an object, a list of objects, or an empty list
# An object on one line, and more after it. Comments above it are no JSON, but are then reported as such.
_JSON_LINES = re.compile(r"(?:\s|(?:#|//|```)[^\r\n]*+)*+\{[^\r\n]*\}[ \t]*[\r\n]\s*\S")
_MAX_FIRST_JSON_LINE = 2**22


def unpack(data: bytes, max_bytes: int) -> bytes:
    """The file inside gzip, or inside a zip archive of one file. Any other stays as it is."""
    if data.startswith(_ZIP_MAGIC):
        data = _unzip(data, max_bytes)
    return gunzip(data, max_bytes) if data.startswith(GZIP_MAGIC) else data


def binary_format(start: bytes) -> TableFormat | None:
    """The format of a file that starts with these bytes; None for text."""
    for magic, file_format in _FORMATS_BY_MAGIC.items():
        if start.startswith(magic):
            return file_format
    for magic, description in _UNREAD_FORMATS_BY_MAGIC.items():
        if start.startswith(magic):
            raise _unread_format(description)
    return None


def text_format(text: str) -> TableFormat:
    """Tells JSON Lines and JSON from delimited text, which is called `csv` whatever its delimiter."""
    start = text[:1000].lstrip()
    if start.startswith("--") and "content-disposition:" in start.lower():
        remedy = "Send it as multipart/form-data, as curl -F does."
        raise InvalidInput("unreadable_file", "The file is a form.", remedy=remedy)
    for opening, description in _UNREAD_TEXT_FORMATS.items():
        if opening.match(text):
            raise _unread_format(description)
    if _JSON_LINES.match(text, 0, _MAX_FIRST_JSON_LINE):
        return "jsonl"
    return "json" if _JSON.match(text) else "csv"


def _unread_format(description: str) -> InvalidInput:
    cause = f"The file is {description}. That format is not read."
    return InvalidInput("unreadable_file", cause, remedy=SEND_A_KNOWN_FORMAT, parts={"format": description})


def _unzip(data: bytes, max_bytes: int) -> bytes:
    """An archive's one file. A workbook is an archive too, and stays as it is."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if _WORKBOOK_ENTRIES.intersection(archive.namelist()):
                return data
            entry = _only_entry(archive)
            if entry.file_size > max_bytes:
                cause = f"The file unpacks to more than {max_bytes:,} bytes."
                raise TooLarge("too_large", cause, remedy="Send a smaller one.", parts={"limit": max_bytes})
            with archive.open(entry) as file:
                return file.read(entry.file_size + 1)  # with no size, all would be unpacked before it is cut to this
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OverflowError):
        cause = "The file is a damaged workbook or zip archive."
        raise InvalidInput("unreadable_file", cause, remedy="Save it again, or send CSV.") from None


def _only_entry(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """The archive's one file, not counting folders and the hidden files that macOS adds."""
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/") and not _is_hidden(entry)]
    if len(entries) != 1:
        names = [entry.filename for entry in entries]
        raise InvalidInput(
            "unreadable_file",
            f"The file is a zip archive of {len(names):,} files: {quote_all(names) or 'it is empty'}.",
            remedy="Unpack it, and send one table.",
            parts={"files": [clip(name) for name in names[:20]]},
        )
    entry = entries[0]
    has_password = entry.flag_bits & 1
    # `zipfile` cannot limit what the other methods unpack at a time.
    if has_password or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        cause = f"In the zip archive, {quote(entry.filename)} has a password or is compressed in an unusual way."
        raise InvalidInput("unreadable_file", cause, remedy="Unpack it, and send that file.")
    return entry


def _is_hidden(entry: zipfile.ZipInfo) -> bool:
    return entry.filename.rpartition("/")[2].startswith(".")
