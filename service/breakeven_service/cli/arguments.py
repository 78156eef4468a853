"""Turns parsed arguments into what the client takes."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypedDict, cast

from breakeven._base.python_values import check_known_fields
from breakeven.errors import InvalidInput
from breakeven.shapes import FileOptions
from breakeven_service.cli.options import STANDARD_STREAM

if TYPE_CHECKING:
    from breakeven.client.datasets import UploadOptions

_MAX_NAME_LENGTH = 100


class RowsKeywords(TypedDict):
    """The keywords by which the client's methods take their rows."""

    rows: str | bytes | None
    dataset: str | None
    read: UploadOptions


def given_options(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The values of the options in `names`, leaving out those that are None or that the command does not have."""
    values = vars(arguments)
    return {name: values[name] for name in names if values.get(name) is not None}


def given_fields(arguments: Namespace, shape: type) -> dict[str, Any]:
    """The fields of the TypedDict `shape` that were given, by an option of the same name or by `--set`."""
    return given_options(arguments, shape.__annotations__) | check_known_fields(dict(arguments.set), shape)


def given_costs(arguments: Namespace) -> dict[str, Any]:
    """The field `costs`, if `--ratio` or `--threshold` stands for it. Otherwise, no field."""
    shorthand = given_options(arguments, ("ratio", "threshold"))
    return {"costs": shorthand} if shorthand else {}


def given_file_options(arguments: Namespace) -> FileOptions:
    """The options that say how to read FILE."""
    return cast(FileOptions, given_options(arguments, FileOptions.__annotations__))


def given_upload_options(arguments: Namespace) -> UploadOptions:
    """The options that say how to read a FILE that becomes a dataset, which include `--types`."""
    return cast("UploadOptions", given_options(arguments, [*FileOptions.__annotations__, "types"]))


def read_rows_options(arguments: Namespace) -> RowsKeywords:
    """The values of the options from `add_rows_options`. It reads standard input, if FILE stands for that."""
    return RowsKeywords(
        rows=read_optional_file_argument(arguments), dataset=arguments.dataset, read=given_upload_options(arguments)
    )


def read_optional_file_argument(arguments: Namespace) -> str | bytes | None:
    return None if arguments.file is None else read_file_argument(arguments)


def read_file_argument(arguments: Namespace) -> str | bytes:
    """FILE as the client takes it: a path, or the bytes on standard input."""
    path: str = arguments.file
    if path == STANDARD_STREAM:
        return open_standard_input().read()
    return path


def open_standard_input() -> IO[bytes]:
    """Standard input, unless it is a terminal, at which the command would only seem to hang."""
    if sys.stdin.isatty():
        raise InvalidInput("invalid_input", "Name a file, or pipe one in.")
    return sys.stdin.buffer


def name_from_file(file: str | None, *, otherwise: str) -> str:
    """A valid name for a model or dataset, made from a file's name: `My loans.csv.gz` gives `My-loans`.

    If there is no file, or its name leaves nothing, it raises an error that says `otherwise`.
    """
    if file is None or file == STANDARD_STREAM:
        raise InvalidInput("invalid_input", otherwise)
    stem = Path(Path(file).name.removesuffix(".gz")).stem
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", stem).strip("._-")[:_MAX_NAME_LENGTH]
    if not name:
        raise InvalidInput("invalid_input", otherwise)
    return name
