"""Plain values that a caller in Python hands over: lists of names, keyword arguments and JSON."""

import json
import sys
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import Any

from breakeven.errors import InvalidInput, clip, pointer, quote, suggestion


def ensure_list(names: str | Iterable[str]) -> list[str]:
    """Names as a list. One name is a list of one, and not of its letters."""
    return [names] if isinstance(names, str) else list(names)


def check_known_fields(fields: dict[str, Any], shape: type) -> dict[str, Any]:
    """`fields`, once it is sure that each is one of the TypedDict `shape`'s, and so can be a keyword argument."""
    for name in fields:
        if name not in shape.__annotations__:
            raise InvalidInput(
                "invalid_input",
                f"{quote(name)} is not known here.",
                remedy=suggestion(name, shape.__annotations__),
                parts={"key": clip(name)},
                at=pointer(name),
            )
    return fields


def encode_json(value: object) -> bytes:
    """Encodes a value that may hold dates, decimals, and NumPy's and pandas' own types.

    NaN stays NaN, to be refused: as null it would reset a setting.
    """
    return json.dumps(value, default=_to_builtin, separators=(",", ":")).encode()


def _to_builtin(value: Any) -> object:
    """Goes by what a value can do, so that neither NumPy nor pandas is imported."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "dtype") and value.dtype.kind == "M":  # datetime64, which in nanoseconds would become an integer
        return value.astype("datetime64[us]").tolist()
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "items"):
        return dict(value.items())
    raise InvalidInput(
        "invalid_input", f"A {type(value).__name__} cannot be sent.", remedy="Give text, a number or None."
    )
