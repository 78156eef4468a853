"""A file that comes as a form upload, as `curl -F file=@loans.csv` and browsers send it."""

from typing import Any

from python_multipart import MultipartParser
from python_multipart.multipart import parse_options_header

from breakeven.errors import InvalidInput

FORM = b"multipart/form-data"


def media_type_of(content_type: bytes) -> bytes:
    return content_type.partition(b";")[0].strip().lower()


def file_in(form: bytes, content_type: bytes) -> bytes:
    """The one part that is not empty, whatever its name."""
    parts: list[list[memoryview]] = []
    ends = []

    def add(data: bytes, start: int, end: int) -> None:
        if end > start:
            parts[-1].append(memoryview(data)[start:end])

    def begin() -> None:
        parts.append([])
        if len(parts) > 100:
            raise ValueError("it has over 100 parts")

    callbacks: Any = {"on_part_begin": begin, "on_part_data": add, "on_end": lambda: ends.append(True)}
    try:
        MultipartParser(parse_options_header(content_type)[1].get(b"boundary", b""), callbacks).write(form)
    except ValueError:
        ends.clear()
    if not ends:
        raise InvalidInput("unreadable_file", "The form is damaged or cut short. Send it again, as curl -F does.")
    if not (filled := list(filter(None, parts))):
        raise InvalidInput("empty_file", "The form's file is empty. Send a header row and rows under it.")
    if len(filled) > 1:
        detail = f"The form has {len(filled)} filled fields. Send one file, and put options such as ?sheet= in the URL."
        raise InvalidInput("invalid_input", detail)
    return b"".join(filled[0])
