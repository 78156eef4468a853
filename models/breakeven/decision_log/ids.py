"""The id of a decision, as text. Ids keep their case; 12, 12.0 and "12" are one id."""

from collections.abc import Sequence

from breakeven.errors import Fault, pointer, quote
from breakeven.tables.spelling import as_text

MAX_ID_LENGTH = 200
EXPECTED = f"text of up to {MAX_ID_LENGTH} characters in all, or a whole number"


def id_of(values: Sequence[object]) -> str | None:
    """Several fields' values have commas between them, and a backslash before a comma or backslash of their own."""
    parts = list(map(_part, values))
    text = parts[0] if len(parts) == 1 else ",".join(part.replace("\\", "\\\\").replace(",", "\\,") for part in parts)
    return text if parts and all(parts) and len(text) <= MAX_ID_LENGTH and text.isprintable() else None


def id_fault(names: Sequence[str], values: Sequence[object], record: int) -> Fault:
    """For values that make no id."""
    name, value = next((pair for pair in zip(names, values, strict=True) if not id_of(pair[1:])), (names[0], values[0]))
    return Fault(
        pointer("records", record, name),
        f"{quote(name)} is {quote(value)}. It identifies the decision: send {EXPECTED}.",
    )


def _part(value: object) -> str:
    """A float past 2**53 may be another id, rounded."""
    is_whole = type(value) is float and value.is_integer() and abs(value) < 2**53
    return as_text(value) if type(value) in (str, int) or is_whole else ""
