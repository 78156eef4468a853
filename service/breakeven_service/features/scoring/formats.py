"""Media types, and how a body of JSON records is told from a table."""

import codecs
import re
from typing import NamedTuple

from breakeven._base.serialisation import GZIP_MAGIC, gunzip
from breakeven.tables.write import TableFormat
from breakeven_service.http.bodies import body_too_large
from breakeven_service.http.forms import FORM, extract_file, media_type_of

JSON = b"application/json"
OCTET_STREAM = b"application/octet-stream"

# The Content-Type of an answer in each format.
CONTENT_TYPES: dict[TableFormat, bytes] = {
    "csv": b"text/csv; charset=utf-8",
    "tsv": b"text/tab-separated-values; charset=utf-8",
    "arrow": b"application/vnd.apache.arrow.stream",
    "parquet": b"application/vnd.apache.parquet",
    "xlsx": b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "jsonl": b"application/x-ndjson",
    "json": JSON,
}
# The media types that the API documents for tables.
DOCUMENTED_TABLE_FORMATS: dict[bytes, TableFormat] = {
    media_type_of(content_type): table_format
    for table_format, content_type in CONTENT_TYPES.items()
    if content_type != JSON
}
# All the media types that name a table's format.
TABLE_FORMATS: dict[bytes, TableFormat] = {
    **DOCUMENTED_TABLE_FORMATS,
    b"application/jsonl": "jsonl",
    b"application/x-jsonlines": "jsonl",
}
# What curl and others send when they are told nothing.
_DEFAULT_MEDIA_TYPES = (b"", b"application/x-www-form-urlencoded", b"text/plain")

_RECORDS_KEY = re.compile(rb'\s*\{\s*"records"')
# A blank body, or an object that is not followed by another on the next line, as it would be in JSON Lines.
_SINGLE_OBJECT = re.compile(rb"\s*(?:\{(?![^\n]*\}[ \t\r]*\n\s*\{)|$)")
_LIST_OF_OBJECTS = re.compile(rb"\s*\[\s*\{")


class UnwrappedBody(NamedTuple):
    """A body without its form and compression. It is `{"records": [...]}` if `is_records`, and else a table."""

    data: bytes
    is_records: bool


def is_records(body: bytes, media_type: bytes) -> bool:
    """Whether the body is meant as `{"records": [...]}`, and needs no unwrapping."""
    if media_type == JSON:
        if body.startswith(b"{"):
            return True
        return not body.startswith((GZIP_MAGIC, codecs.BOM_UTF8)) and not _LIST_OF_OBJECTS.match(body)
    if media_type in TABLE_FORMATS:
        return False
    if _RECORDS_KEY.match(body):
        return True
    return media_type in _DEFAULT_MEDIA_TYPES and _SINGLE_OBJECT.match(body) is not None


def unwrap_body(body: bytes, content_type: bytes, *, max_json_bytes: int, max_table_bytes: int) -> UnwrappedBody:
    """Takes a body out of its multipart form and its gzip. A bare JSON list of records is given its object."""
    media_type = media_type_of(content_type)
    if media_type == FORM:
        body = extract_file(body, content_type)
    if body.startswith(GZIP_MAGIC):
        body = gunzip(body, max_json_bytes if media_type == JSON else max_table_bytes)

    if media_type == JSON:
        body = body.removeprefix(codecs.BOM_UTF8)
        if _LIST_OF_OBJECTS.match(body):
            body = b'{"records":%b}' % body
        return UnwrappedBody(body, is_records=True)
    if not is_records(body, media_type):
        return UnwrappedBody(body, is_records=False)
    if len(body) > max_json_bytes:
        raise body_too_large(max_json_bytes)
    return UnwrappedBody(body, is_records=True)
