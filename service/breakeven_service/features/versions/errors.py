"""Helpers for the errors that are raised about versions, and about the studies of them."""

from collections.abc import Iterable

from breakeven.errors import InvalidInput, NotFound, clip, pointer

_MAX_PART_NAMES = 12  # as many as `quote_all` puts in the sentence


def as_invalid_field(error: NotFound, field: str) -> InvalidInput:
    """The same error for a thing that a field of the body names, which is answered with 422 and not 404."""
    return InvalidInput(error.code, error.cause, remedy=error.remedy, parts=error.parts, at=pointer(field))


def names_as_part(names: Iterable[str]) -> list[str]:
    """The names that an error's sentence lists, for its `parts`."""
    return [clip(name) for name in list(names)[:_MAX_PART_NAMES]]
