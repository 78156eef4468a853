"""Helpers for the errors that are raised about versions, and about the studies of them."""

from collections.abc import Iterable

from breakeven.errors import InvalidInput, NotFound, pointer

_MAX_PART_CHARACTERS = 200
_MAX_PART_NAMES = 12  # as many as `quote_all` puts in the sentence


def as_invalid_field(error: NotFound, field: str) -> InvalidInput:
    """The same error for a thing that a field of the body names, which is answered with 422 and not 404."""
    return InvalidInput(error.code, error.cause, remedy=error.remedy, parts=error.parts, at=pointer(field))


def name_as_part(name: str) -> str:
    """A name that a user gave, cut short enough for an error's `parts`."""
    return name[:_MAX_PART_CHARACTERS]


def names_as_part(names: Iterable[str]) -> list[str]:
    """The names that an error's sentence lists, for its `parts`."""
    return [name_as_part(name) for name in list(names)[:_MAX_PART_NAMES]]
