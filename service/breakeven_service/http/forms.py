"""A file that comes as a form upload, as `curl -F file=@loans.csv` and browsers send it."""

from python_multipart import MultipartParser
from python_multipart.multipart import parse_options_header

from breakeven.errors import InvalidInput

FORM = b"multipart/form-data"

_MAX_FIELDS = 100


class _FieldCollector:
    """The parser's callbacks. Each field is a list of views into the form, so that nothing is copied."""

    def __init__(self) -> None:
        self.fields: list[list[memoryview]] = []
        self.is_complete = False

    def on_part_begin(self) -> None:
        self.fields.append([])
        if len(self.fields) > _MAX_FIELDS:
            raise ValueError("the form has too many fields")

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if end > start:
            self.fields[-1].append(memoryview(data)[start:end])

    def on_end(self) -> None:
        self.is_complete = True


def media_type_of(content_type: bytes) -> bytes:
    """A Content-Type without its parameters, in lower case."""
    return content_type.partition(b";")[0].strip().lower()


def extract_file(form: bytes, content_type: bytes) -> bytes:
    """The content of the form's one field that is not empty, whatever its name."""
    filled = [field for field in _parse_fields(form, content_type) if field]
    if not filled:
        raise InvalidInput("empty_file", "The form's file is empty.", remedy="Send a header row and rows under it.")
    if len(filled) > 1:
        raise InvalidInput(
            "invalid_input",
            f"The form has {len(filled)} filled fields.",
            remedy="Send one file, and put options such as ?sheet= in the URL.",
            parts={"fields": len(filled)},
        )
    return b"".join(filled[0])


def _parse_fields(form: bytes, content_type: bytes) -> list[list[memoryview]]:
    damaged = InvalidInput(
        "unreadable_file", "The form is damaged or cut short.", remedy="Send it again, as curl -F does."
    )
    collector = _FieldCollector()
    try:
        _, parameters = parse_options_header(content_type)
        parser = MultipartParser(
            parameters.get(b"boundary", b""),
            {
                "on_part_begin": collector.on_part_begin,
                "on_part_data": collector.on_part_data,
                "on_end": collector.on_end,
            },
        )
        parser.write(form)
    except ValueError:
        raise damaged from None
    if not collector.is_complete:
        raise damaged
    return collector.fields
