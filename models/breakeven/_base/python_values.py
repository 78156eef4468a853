"""Plain values that a caller in Python hands over: lists of names, keyword arguments and JSON."""

from __future__ import annotations

import json
import sys
from datetime import date
from decimal import Decimal
from typing import Any

from breakeven.errors import InvalidInput, pointer, quote, suggestion
from breakeven.shapes import Json


def ensure_list(names: Any) -> list[str]:
    """One name is a list of one, and not of its letters."""
    return [names] if isinstance(names, str) else list(names)


def known_fields(fields: Json, shape: type) -> Json:
    """`fields`, once it is sure that each is one of the shape's, and so can be a keyword argument."""
    for name in fields.keys() - shape.__annotations__:
        detail = f"{quote(name)} is not known here. {suggestion(name, shape.__annotations__)}"
        raise InvalidInput("invalid_input", detail, at=pointer(name))
    return fields


def json_of(value: object) -> bytes:
    """NaN stays NaN, to be refused: as null it would reset a setting."""
    return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def _plain(value: Any) -> object:
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "dtype") and value.dtype.kind == "M":
        return value.astype("datetime64[us]").tolist()
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "items"):
        return dict(value.items())
    raise InvalidInput("invalid_input", f"A {type(value).__name__} cannot be sent. Give text, a number or None.")
