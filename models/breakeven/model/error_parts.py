"""Cuts users' text down to what may stand in an error's `parts`, which go to the caller and are stored."""

from collections.abc import Iterable
from itertools import islice

_MAX_CHARACTERS = 200
_MAX_VALUES = 12  # as many as `quote_all` puts in a sentence


def short_text(value: object) -> str:
    """The start of a value's text. A lone surrogate is escaped, because it could not be written as UTF-8."""
    return str(value)[:_MAX_CHARACTERS].encode(errors="backslashreplace").decode()


def short_texts(values: Iterable[object]) -> list[str]:
    """The first few values, each cut short."""
    return [short_text(value) for value in islice(values, _MAX_VALUES)]
