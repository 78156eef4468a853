"""The id of a decision, as text. Ids keep their case; 12, 12.0 and "12" are one id."""

import re
from collections.abc import Callable, Sequence

from breakeven.errors import Fault, pointer, quote
from breakeven.tables.escaping import unescape_formula
from breakeven.tables.spelling import as_text

MAX_ID_LENGTH = 200
VALID_ID_DESCRIPTION = f"text of up to {MAX_ID_LENGTH} characters in all, or a whole number"

_EXACT_FLOAT_LIMIT = 2**53  # a float from here on may be another id, rounded
_ID_PART = re.compile(r"((?:[^,\\]|\\.)*),")  # one of several values, with the comma after it
_ESCAPED_CHARACTER = re.compile(r"\\(.)")


def build_id(values: Sequence[object]) -> str | None:
    """The id that the values of a record's id fields make, or None if they make none.

    Several values have commas between them, and a backslash before any comma or backslash of their own.
    """
    if len(values) == 1:
        text = _as_id_text(values[0])
    else:
        escaped = [_as_id_text(value).replace("\\", "\\\\").replace(",", "\\,") for value in values]
        text = ",".join(escaped) if all(escaped) else ""
    return text if 0 < len(text) <= MAX_ID_LENGTH and text.isprintable() else None


def read_id(text: str, field_count: int, respell: Callable[[str], str] = unescape_formula) -> list[str]:
    """The ids that `text` can stand for under a policy with so many id fields, the most literal first.

    With several fields it is also read as their values, so that `12.0, 3` finds `12,3`. The literal reading remains,
    because an earlier revision may have had one field.

    The whole, and each value, is also tried respelled. By default that takes off the apostrophe which a CSV answer
    puts before an id such as `-X9v`, and which stays on it when a program passes it on.
    """
    readings = []
    for spelling in dict.fromkeys([text, respell(text)]):
        readings.append(build_id([spelling]))
        values = split_id(spelling) if field_count > 1 else []
        if len(values) == field_count:
            readings += [build_id(values), build_id([respell(value) for value in values])]
    return [decision_id for decision_id in dict.fromkeys(readings) if decision_id is not None]


def id_fault(names: Sequence[str], values: Sequence[object], record: int) -> Fault:
    """The fault of a record whose id fields, `names`, have `values` that make no id.

    It points to the first value that is no id by itself, or to the first field if they are only too long together.
    """
    unusable = [index for index, value in enumerate(values) if build_id([value]) is None]
    index = unusable[0] if unusable else 0
    return Fault(
        pointer("records", record, names[index]),
        f"{quote(names[index])} is {quote(values[index])}. It identifies the decision: send {VALID_ID_DESCRIPTION}.",
    )


def split_id(text: str) -> list[str]:
    """The values that `build_id` would join to `text`. There are none if it ends in a stray backslash."""
    parts = _ID_PART.findall(f"{text},")
    if ",".join(parts) != text:
        return []
    return [_ESCAPED_CHARACTER.sub(r"\1", part) for part in parts]


def _as_id_text(value: object) -> str:
    """One value as text, which is empty if the value cannot be part of an id."""
    if type(value) in (str, int):  # not `isinstance`, to which a boolean is an int
        return as_text(value)
    if type(value) is float and value.is_integer() and abs(value) < _EXACT_FLOAT_LIMIT:
        return as_text(value)
    return ""
