"""The stored form of rules that people can read. A model keeps them beside the trees that they compile to.

The tags, field names and field order of these structs are the file format, and a model's digest hashes them.
"""

from typing import Literal

import msgspec

TimePart = Literal["value", "hour", "weekday", "day", "month"]

# These limits keep a rule's tree small.
MAX_RULES = 100
MAX_CONDITIONS = 8
MAX_EXCEPTIONS = 3
MAX_EXCEPTION_CONDITIONS = 3

# A bound on a time is written out through 64-bit microseconds, which hold a little more than this many seconds.
MAX_TIME_BOUND_SECONDS = 8e12


class RangeCondition(msgspec.Struct, frozen=True, tag="range", omit_defaults=True):
    """The condition `low < x <= high`, where x is a number, a time or a `part` of a time.

    `missing` says whether a missing value passes. With equal bounds, only a missing value can pass.
    """

    feature: int
    low: float | None = None
    high: float | None = None
    missing: bool = False
    part: TimePart = "value"


class CategoryCondition(msgspec.Struct, frozen=True, tag="among", omit_defaults=True):
    """The condition that a category is at one of `positions`, or with `excluded`, at none of them.

    `missing` says whether a missing value passes, and an unseen category counts as missing. `names` spell the
    categories at `positions` as the user's table did.
    """

    feature: int
    positions: tuple[int, ...]
    excluded: bool = False
    missing: bool = False
    names: tuple[str, ...] = ()


Condition = RangeCondition | CategoryCondition


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    """A rule, which fires when all of `conditions` hold, unless all those of some exception do. Rules have no order.

    It covered `rows` of the training rows, and `positives` of those were positive. `precision` is Laplace-smoothed.
    """

    conditions: tuple[Condition, ...]
    unless: tuple[tuple[Condition, ...], ...] = ()
    rows: int = 0
    positives: int = 0
    precision: float = 0.5

    def every_condition(self) -> list[Condition]:
        """Its own conditions, and then those of its exceptions."""
        conditions = list(self.conditions)
        for exception in self.unless:
            conditions += exception
        return conditions
