"""Parsed arguments -> what the client takes, and its answers -> output."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import IO, Any, TypeVar

from breakeven._base.python_values import known_fields
from breakeven.errors import InvalidInput
from breakeven.shapes import FileOptions
from breakeven_service.cli.options import STANDARD_INPUT
from breakeven_service.cli.terminal import print_json, warn

T = TypeVar("T")


def stated(arguments: Namespace, names: Iterable[str]) -> Any:
    """Those of `names` that were given."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def fields(arguments: Namespace, shape: type) -> Any:
    """The shape's fields that were given, by an option of their own or by `--set`."""
    return stated(arguments, shape.__annotations__) | known_fields(dict(arguments.set), shape)


def reading(arguments: Namespace) -> Any:
    return stated(arguments, [*FileOptions.__annotations__, "types"])


def rows(arguments: Namespace) -> Any:
    """A path, what came on standard input, or None."""
    return standard_input().read() if arguments.file == STANDARD_INPUT else arguments.file


def standard_input() -> IO[bytes]:
    if sys.stdin.isatty():
        raise InvalidInput("invalid_input", "Name a file, or pipe one in.")
    return sys.stdin.buffer


def source(arguments: Namespace) -> dict[str, Any]:
    return {"rows": rows(arguments), "dataset": arguments.dataset, "read": reading(arguments)}


def answer(arguments: Namespace, value: T, in_words: Callable[[T], None]) -> None:
    if arguments.json:
        print_json(value)
    else:
        in_words(value)
        warn(value.get("warnings", ()) if isinstance(value, dict) else ())
