"""The field types and the base model that request schemas are built from.

Those that a policy's settings also need are defined in the library, and offered here with the rest.
"""

from typing import Annotated

from pydantic import BeforeValidator, Field

from breakeven._base.schemas import NAME_PATTERN, Name, Number, RequestModel, Share, Text

__all__ = ["NAME_PATTERN", "CommaSeparated", "Name", "Number", "Ordinal", "RequestModel", "Share", "Text"]


def _split_at_commas(values: object) -> object:
    if not isinstance(values, list):
        return values
    items = []
    for value in values:
        items += [item for item in value.split(",") if item]
    return items


# The number of a version or a revision. It fits a 32-bit column.
Ordinal = Annotated[int, Field(ge=1, lt=2**31)]

# A list in a query string: the parameter repeated, or its values joined with commas.
CommaSeparated = Annotated[list[str], BeforeValidator(_split_at_commas)]
