"""The id of a decision, as text. Ids keep their case; 12, 12.0 and "12" are one id."""

from collections.abc import Sequence

from breakeven.tables.spelling import as_text

MAX_ID_LENGTH = 200
EXPECTED = f"text of up to {MAX_ID_LENGTH} characters, or a whole number"


def id_part(value: object) -> str | None:
    """None if `value` cannot be an id. A float past 2**53 may be another id, rounded."""
    if type(value) not in (str, int) and not (type(value) is float and value.is_integer() and abs(value) < 2**53):
        return None
    text = as_text(value)
    return text if 0 < len(text) <= MAX_ID_LENGTH and text.isprintable() else None


def joined_id(parts: Sequence[str]) -> str:
    """Several fields' values have commas between them, and a backslash before a comma or backslash of their own."""
    return parts[0] if len(parts) == 1 else ",".join(part.replace("\\", "\\\\").replace(",", "\\,") for part in parts)
