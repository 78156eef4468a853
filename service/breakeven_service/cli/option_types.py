"""Parsers of options' values, for argparse's `type=`."""

import json
from argparse import ArgumentTypeError
from pathlib import Path
from typing import Any

from breakeven.tables.options import split_types

_MAX_COUNT = 65535  # the highest port, and more than any other count needs
_FILE_PREFIX = "@"


def parse_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_COUNT:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 to {_MAX_COUNT}")
    return int(text)


def parse_names(text: str) -> list[str]:
    """Parse `A,B`. Spaces around a name and empty names are dropped."""
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_keys(text: str) -> list[str | list[str]]:
    """Parse `A,B,A+B`, where `A+B` is one key of two columns."""
    keys = [[column.strip() for column in name.split("+")] for name in parse_names(text)]
    return [columns[0] if len(columns) == 1 else columns for columns in keys]


def parse_json(text: str) -> Any:
    """Parse JSON, or with `@FILE` the JSON in that file."""
    try:
        if text.startswith(_FILE_PREFIX):
            return json.loads(Path(text.removeprefix(_FILE_PREFIX)).read_bytes())
        return json.loads(text)
    except (ValueError, OSError, RecursionError) as error:
        raise ArgumentTypeError(f"{text!r} is no JSON, nor @FILE with JSON in it: {error}") from None


def parse_prior(text: str) -> Any:
    """Parse a share such as 0.02, or a JSON object of shares."""
    if text.startswith(("{", _FILE_PREFIX)):
        return parse_json(text)
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is no share. Write 2% as 0.02") from None


def parse_assignment(text: str) -> tuple[str, Any]:
    """Parse `FIELD=VALUE`. A value that is not JSON is taken as text, unless it was plainly meant as JSON."""
    field, equals_sign, value = text.partition("=")
    if not equals_sign:
        raise ArgumentTypeError(f"write {text!r} as FIELD=VALUE")
    try:
        return field, parse_json(value)
    except ArgumentTypeError:
        if value.startswith(("{", "[", _FILE_PREFIX)):
            raise
        return field, value


def parse_column_types(text: str) -> dict[str, str]:
    """Parse `COLUMN:TYPE,...`. A column's name may itself have colons and commas."""
    types_by_column = {}
    for entry in split_types(text):
        column, _, column_type = entry.rpartition(":")
        types_by_column[column] = column_type
    return types_by_column


def parse_directions(text: str) -> Any:
    """Parse `COLUMN:1,COLUMN:-1`, or a JSON object of directions."""
    if text.startswith(("{", _FILE_PREFIX)):
        return parse_json(text)
    directions = {}
    for entry in parse_names(text):
        column, _, direction = entry.rpartition(":")
        if not column or direction.strip() not in ("1", "+1", "-1"):
            raise ArgumentTypeError(f"write {entry!r} as COLUMN:1 or COLUMN:-1")
        directions[column.strip()] = int(direction)
    return directions


def parse_version(text: str) -> int | str:
    """Parse a version's number. A word, such as `latest`, is left for the server to judge."""
    return int(text) if text.isdecimal() else text
