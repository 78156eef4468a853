"""Rules that people can read, as a model stores them beside the trees that they compile to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import msgspec

from breakeven.errors import InvalidInput

if TYPE_CHECKING:
    from breakeven.model.form import Feature

Part = Literal["value", "hour", "weekday", "day", "month"]

MOST_RULES = 100
MOST_CONDITIONS = 8
MOST_EXCEPTIONS = 3
MOST_EXCEPTION_CONDITIONS = 3
LAST_SECOND = 8e12


class Range(msgspec.Struct, frozen=True, tag="range", omit_defaults=True):
    """`low < x <= high`, where x is a number, a time or a `part` of one. `missing` says whether no value passes.

    With equal bounds, only a missing value can pass.
    """

    feature: int
    low: float | None = None
    high: float | None = None
    missing: bool = False
    part: Part = "value"


class Among(msgspec.Struct, frozen=True, tag="among", omit_defaults=True):
    """The category is at one of `positions`; or with `excluded`, at none. An unseen category counts as missing.

    `names` spell those categories as the user's table did.
    """

    feature: int
    positions: tuple[int, ...]
    excluded: bool = False
    missing: bool = False
    names: tuple[str, ...] = ()


Condition = Range | Among


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    """It fires when all of `conditions` hold, unless all those of some exception do. Rules have no order.

    It covered `rows` of the training rows, `positives` of them positive. `precision` is Laplace-smoothed.
    """

    conditions: tuple[Condition, ...]
    unless: tuple[tuple[Condition, ...], ...] = ()
    rows: int = 0
    positives: int = 0
    precision: float = 0.5

    def every_condition(self) -> list[Condition]:
        return [*self.conditions, *(condition for exception in self.unless for condition in exception)]


def check_rules(rules: Sequence[Rule], features: Sequence[Feature]) -> None:
    if len(rules) > MOST_RULES or not all(_is_sound(rule, features) for rule in rules):
        raise InvalidInput("invalid_model", "The model is damaged: a rule is malformed. Export or train it again.")


def _is_sound(rule: Rule, features: Sequence[Feature]) -> bool:
    """The bounds on length keep a rule's tree small."""
    return (
        0 < len(rule.conditions) <= MOST_CONDITIONS
        and len(rule.unless) <= MOST_EXCEPTIONS
        and all(0 < len(exception) <= MOST_EXCEPTION_CONDITIONS for exception in rule.unless)
        and all(0 <= each.feature < len(features) and _fits(each, features) for each in rule.every_condition())
        and 0 <= rule.positives <= rule.rows
        and 0 <= rule.precision <= 1
    )


def _fits(condition: Condition, features: Sequence[Feature]) -> bool:
    feature = features[condition.feature]
    if isinstance(condition, Among):
        are_known = all(0 <= position < len(feature.categories) for position in condition.positions)
        return feature.type == "category" and are_known and len(condition.names) in (0, len(condition.positions))
    bounds = [bound for bound in (condition.low, condition.high) if bound is not None]
    largest = LAST_SECOND if feature.type == "datetime" else math.inf
    has_part = feature.type == "datetime" or (feature.type == "number" and condition.part == "value")
    return has_part and bounds == sorted(bounds) and all(abs(bound) < largest for bound in bounds)
