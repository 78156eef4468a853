"""Checks the options that say how to read a file. They are declared in `shapes.FileOptions`, and nowhere else."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from breakeven._base.python_values import ensure_list
from breakeven.errors import InvalidInput, clip, quote
from breakeven.shapes import FileOptions
from breakeven.tables.options import DECIMAL_MARKS, ReadOptions

MAX_LINE_COUNT = 10_000  # for an option that counts lines

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}
_DELIMITER_CHARACTERS = "\x01\t\x1e\x1f !#$%&*+,/:;=?@^_`|~"


class FileOption(NamedTuple):
    """One option, for an interface to offer. `max_length` is the API's limit on its characters, or on its items."""

    value_type: Any
    description: str
    max_length: int | None = None

    @property
    def is_list(self) -> bool:
        return get_origin(self.value_type) is Sequence

    @property
    def choices(self) -> tuple[str, ...]:
        """The values that it takes, if they are few; or else none."""
        return get_args(self.value_type) if get_origin(self.value_type) is Literal else ()


FILE_OPTIONS = {
    name: FileOption(*get_args(annotation))
    for name, annotation in get_type_hints(FileOptions, include_extras=True).items()
}


def to_read_options(options: Mapping[str, Any], **limits: int) -> ReadOptions:
    """Checks a user's options, and gives them the form that the readers take. `limits` are fields of `ReadOptions`."""
    values: dict[str, Any] = dict(limits)
    for name, value in options.items():
        if name not in FILE_OPTIONS:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value is not None:
            values[name] = _read_value(name, value)
    return ReadOptions(**values)


def _read_value(name: str, value: Any) -> Any:
    option = FILE_OPTIONS[name]
    if option.is_list:
        return tuple(ensure_list(value))
    if option.choices and value not in option.choices:
        words = [choice for choice in option.choices if choice.isalpha()]
        raise _invalid_option(name, value, remedy=f"Use {' or '.join(words)}.")
    if option.value_type is int and (type(value) is not int or not 0 <= value <= MAX_LINE_COUNT):
        raise _invalid_option(name, value, remedy=f"Use a whole number from 0 to {MAX_LINE_COUNT:,}.")
    if name == "decimal":
        return DECIMAL_MARKS[value]
    if name == "delimiter":
        return _read_delimiter(value)
    return value


def _read_delimiter(value: Any) -> str:
    delimiter = _DELIMITERS.get(str(value), str(value))
    if len(delimiter) != 1 or delimiter not in _DELIMITER_CHARACTERS:
        raise _invalid_option(
            "delimiter", value, remedy="Use comma, semicolon, tab, bar, space, or one sign such as ~."
        )
    return delimiter


def _invalid_option(name: str, value: object, *, remedy: str) -> InvalidInput:
    parts = {"option": name, "value": clip(value)}
    return InvalidInput("invalid_input", f"{name} is {quote(value)}.", remedy=remedy, parts=parts, at=f"/{name}")
