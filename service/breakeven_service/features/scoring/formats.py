"""What a body to score is, and the format in which it is answered."""

import re

from breakeven._base.serialisation import GZIP_MARK, gunzip
from breakeven.tables.write import TableFormat
from breakeven_service.http.bodies import too_large
from breakeven_service.http.forms import FORM, file_in, media_type_of

JSON = b"application/json"
MEDIA_TYPES: dict[TableFormat, bytes] = {
    "csv": b"text/csv; charset=utf-8",
    "tsv": b"text/tab-separated-values; charset=utf-8",
    "arrow": b"application/vnd.apache.arrow.stream",
    "parquet": b"application/vnd.apache.parquet",
    "xlsx": b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "jsonl": b"application/x-ndjson",
    "json": JSON,
}
TABLE_TYPES: dict[bytes, TableFormat] = {media_type_of(own): kind for kind, own in MEDIA_TYPES.items() if own != JSON}
TABLE_TYPES |= {b"application/jsonl": "jsonl", b"application/x-jsonlines": "jsonl"}
# What curl and others send when they are told nothing.
UNSTATED = (b"", b"application/x-www-form-urlencoded", b"text/plain")

_RECORDS = re.compile(rb'\s*\{\s*"records"')
_OBJECT = re.compile(rb"\s*(?:\{(?![^\n]*\}[ \t\r]*\n\s*\{)|$)")  # one, and no JSON Lines
_LIST = re.compile(rb"\s*\[\s*\{")


def is_records(body: bytes, media_type: bytes) -> bool:
    """Whether it is meant as `{"records": [...]}`, as it stands."""
    if media_type == JSON:
        return body.startswith(b"{") or not (body.startswith((GZIP_MARK, b"\xef\xbb\xbf")) or _LIST.match(body))
    if media_type in TABLE_TYPES:
        return False
    return bool(_RECORDS.match(body) or (media_type in UNSTATED and _OBJECT.match(body)))


def opened(body: bytes, content_type: bytes, *, max_json_bytes: int, max_table_bytes: int) -> tuple[bytes, bool]:
    """What is inside a form and gzip, and whether that is JSON records. Anything else is for the table reader."""
    media_type = media_type_of(content_type)
    if media_type == FORM:
        body = file_in(body, content_type)
    if body.startswith(GZIP_MARK):
        body = gunzip(body, max_json_bytes if media_type == JSON else max_table_bytes)
    if media_type == JSON:
        body = body.removeprefix(b"\xef\xbb\xbf")
        return (b'{"records":%b}' % body if _LIST.match(body) else body), True
    if (found := is_records(body, media_type)) and len(body) > max_json_bytes:
        raise too_large(max_json_bytes)
    return body, found
