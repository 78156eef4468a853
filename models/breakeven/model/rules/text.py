"""Writes rules in the user's own names and units. The text has every digit, so it is exactly the rule."""

import calendar
import math
import re
from collections.abc import Sequence

import numpy as np

from breakeven.errors import quote
from breakeven.model.form import Feature
from breakeven.model.rule_form import CategoryCondition, Condition, RangeCondition, Rule

_PLAIN_NAME = re.compile(r"[\w+/-]+(?:\.\w+)*")
_KEYWORDS = {"and", "or", "not", "is", "unless", "missing", "known"}
_PREFIX_BY_PART = {"value": "", "hour": "time of ", "weekday": "weekday of ", "day": "day of ", "month": "month of "}
_MAX_CATEGORY_CHARACTERS = 200


def rule_text(rule: Rule, features: Sequence[Feature]) -> str:
    """A rule in words, such as "amount > 5000 and new is 0, unless kind is car"."""
    clauses = [_conjunction_text(rule.conditions, features)]
    for exception in rule.unless:
        clauses.append(f"unless {_conjunction_text(exception, features)}")
    return ", ".join(clauses)


def condition_text(condition: Condition, features: Sequence[Feature]) -> str:
    """A condition in words, such as "0 < amount <= 12.5 or missing"."""
    feature = features[condition.feature]
    if isinstance(condition, CategoryCondition):
        return _among_text(condition, feature)
    return _range_text(condition, feature)


def category_text(name: str) -> str:
    """A category's name, quoted where it could be read as part of the rule."""
    if _PLAIN_NAME.fullmatch(name) and name.casefold() not in _KEYWORDS:
        return name
    return quote(name, width=_MAX_CATEGORY_CHARACTERS)


def number_text(value: float) -> str:
    """The shortest text that reads back as exactly this number."""
    without_negative_zero = value + 0.0
    return repr(without_negative_zero).removesuffix(".0")


def _conjunction_text(conditions: Sequence[Condition], features: Sequence[Feature]) -> str:
    texts = []
    for condition in conditions:
        text = condition_text(condition, features)
        needs_brackets = len(conditions) > 1 and " or " in text
        texts.append(f"({text})" if needs_brackets else text)
    return " and ".join(texts)


def _among_text(condition: CategoryCondition, feature: Feature) -> str:
    names = condition.names
    if not names:
        names = tuple(feature.categories[position] for position in condition.positions)
    listed = [category_text(name) for name in names]
    # The list is of what passes, or with `excluded` of what fails, and a missing value may belong on either.
    if condition.missing != condition.excluded:
        listed.append("missing")

    if not condition.excluded:
        return f"{feature.name} is {' or '.join(listed)}"
    if len(listed) > 1:
        return f"{feature.name} is neither {' nor '.join(listed)}"
    return f"{feature.name} is not {''.join(listed)}"


def _range_text(condition: RangeCondition, feature: Feature) -> str:
    if condition.low is None and condition.high is None:
        return f"{feature.name} is not missing"
    if condition.low == condition.high:
        return f"{feature.name} is missing"

    subject = _PREFIX_BY_PART[condition.part] + feature.name
    if condition.part in ("weekday", "month"):
        text = f"{subject} is {_calendar_text(condition)}"
    elif feature.flag and condition.low == 0 and condition.high is None:
        text = f"{subject} is 1"
    elif feature.flag and condition.low is None and condition.high == 0:
        text = f"{subject} is 0"
    else:
        text = _inequality_text(subject, condition, feature)
    return f"{text} or missing" if condition.missing else text


def _inequality_text(subject: str, condition: RangeCondition, feature: Feature) -> str:
    """For a condition with at least one bound."""
    low = None if condition.low is None else _bound_text(condition.low, condition, feature)
    high = None if condition.high is None else _bound_text(condition.high, condition, feature)
    if high is None:
        return f"{subject} > {low}"
    if low is None:
        return f"{subject} <= {high}"
    return f"{low} < {subject} <= {high}"


def _calendar_text(condition: RangeCondition) -> str:
    """The weekdays or months that pass, such as "March" or "Saturday to Sunday"."""
    if condition.part == "weekday":
        name_by_number = {number: calendar.day_name[number] for number in range(7)}
    else:
        name_by_number = {number: calendar.month_name[number] for number in range(1, 13)}
    low = -math.inf if condition.low is None else condition.low
    high = math.inf if condition.high is None else condition.high
    names = [name for number, name in name_by_number.items() if low < number <= high]
    if len(names) > 1:
        return f"{names[0]} to {names[-1]}"
    return "".join(names)


def _bound_text(bound: float, condition: RangeCondition, feature: Feature) -> str:
    if condition.part == "hour":
        hours, minutes = divmod(round(60 * bound), 60)
        return f"{hours:02}:{minutes:02}"
    if condition.part == "value" and feature.type == "datetime":
        time = np.datetime64(round(bound * 1e6), "us")
        return str(np.datetime_as_string(time, unit="auto"))
    return number_text(bound)
