"""How a column was written in its file. A dataset and a model keep this, so that a cell always means the same."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any, ClassVar

import msgspec

from breakeven.errors import InvalidInput, clip, quote
from breakeven.tables.dates import read_date
from breakeven.tables.numbers import read_number
from breakeven.tables.options import DateOrder, DecimalMark

PERCENT = "%"

_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE | re.ASCII)


class Notation(msgspec.Struct, frozen=True, omit_defaults=True):
    """What it took to read a column, beyond its type. A column of plain values has no notation.

    `missing` are words that stand for no value. `unit` is a currency or `%`. Among percentages, a number with no sign
    is a fraction, and one whose magnitude is over `max_fraction` is refused, as a percentage that has lost its sign.
    Only a feature has that limit.
    `overrules_format` says that the decimal mark was a comma, though the file's format implies a point.

    The names and the order of the fields are its stored form.
    """

    STORED_FORMAT: ClassVar[int] = 2

    missing: tuple[str, ...] = ()
    unit: str | None = None
    max_fraction: float | None = None
    decimal: DecimalMark | None = None
    overrules_format: bool = False
    date_order: DateOrder | None = None


PLAIN = Notation()


def notation_as_json(notation: Notation | None) -> dict[str, Any] | None:
    """A notation as the API shows it."""
    return None if notation is None else dict(json.loads(msgspec.json.encode(notation)))


def notation_from_json(shown: dict[str, Any] | None) -> Notation | None:
    return None if shown is None else msgspec.convert(shown, Notation)


def check_same_unit(name: str, trained: Notation | None, given: Notation | None, *, at: str) -> None:
    """Refuses a dataset whose column is in another unit than the labelled rows had. Bare numbers fit any."""
    trained_unit = (trained or PLAIN).unit
    given_unit = (given or PLAIN).unit
    if trained_unit is not None and given_unit not in (None, trained_unit):
        raise InvalidInput(
            "mixed_units",
            f"The dataset has {quote(name)} in {given_unit}, and the rows for training have it in {trained_unit}.",
            remedy="Convert the column, and upload it again.",
            parts={"column": clip(name), "values": [given_unit, trained_unit]},
            at=at,
        )


def missing_numbers(words: Iterable[str]) -> list[float]:
    """The numbers among words for no value, such as -999 and inf. They are missing however they are written."""
    numbers = []
    for word in words:
        if _INFINITY.fullmatch(word.strip()):
            numbers.append(-math.inf if "-" in word else math.inf)
            continue
        number = read_number(word, ".")
        if number is not None:
            numbers.append(number)
    return numbers


def missing_times(words: Iterable[str], order: DateOrder | None) -> list[float]:
    """The times among words for no value, such as 9999-12-31, in seconds since 1970."""
    times = [read_date(word, order) for word in words]
    return [time.timestamp() for time in times if time is not None]
