"""Rules in the user's own names and units. The text has every digit, so it is exactly the rule."""

import calendar
import math
import re
from collections.abc import Sequence

import numpy as np

from breakeven.errors import quote
from breakeven.model.form import Feature
from breakeven.model.rule_form import Among, Condition, Range, Rule

_PLAIN = re.compile(r"[\w+/-]+(?:\.\w+)*")
_OWN_WORDS = {"and", "or", "not", "is", "unless", "missing", "known"}
_PARTS = {"value": "", "hour": "time of ", "weekday": "weekday of ", "day": "day of ", "month": "month of "}


def rule_text(rule: Rule, features: Sequence[Feature]) -> str:
    text = _all_of(rule.conditions, features)
    return ", ".join([text, *(f"unless {_all_of(exception, features)}" for exception in rule.unless)])


def condition_text(condition: Condition, features: Sequence[Feature]) -> str:
    feature = features[condition.feature]
    return _among_text(condition, feature) if isinstance(condition, Among) else _range_text(condition, feature)


def category_text(name: str) -> str:
    """Quoted where it could be read as part of the rule."""
    return name if _PLAIN.fullmatch(name) and name.casefold() not in _OWN_WORDS else quote(name, width=200)


def number_text(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _all_of(conditions: Sequence[Condition], features: Sequence[Feature]) -> str:
    texts = [condition_text(each, features) for each in conditions]
    return " and ".join(f"({text})" if len(texts) > 1 and " or " in text else text for text in texts)


def _among_text(among: Among, feature: Feature) -> str:
    names = [*map(category_text, among.names or [feature.categories[each] for each in among.positions])]
    if among.missing != among.excluded:
        names.append("missing")
    if among.excluded and len(names) > 1:
        return f"{feature.name} is neither {' nor '.join(names)}"
    return f"{feature.name} is {'not ' * among.excluded}{' or '.join(names)}"


def _range_text(span: Range, feature: Feature) -> str:
    name, low, high = _PARTS[span.part] + feature.name, span.low, span.high
    if low == high:
        return f"{feature.name} is {'not ' * (low is None)}missing"
    if span.part in ("weekday", "month"):
        text = f"{name} is {_calendar_text(span)}"
    elif feature.flag and (low, high) in ((0, None), (None, 0)):
        text = f"{name} is {int(high is None)}"
    else:
        below, above = (bound is not None and _bound_text(bound, span, feature) for bound in (low, high))
        text = (
            f"{below} < {name} <= {above}" if below and above else f"{name} {'>' if below else '<='} {below or above}"
        )
    return f"{text} or missing" if span.missing else text


def _calendar_text(span: Range) -> str:
    every = enumerate(calendar.day_name) if span.part == "weekday" else enumerate(calendar.month_name[1:], 1)
    low, high = -math.inf if span.low is None else span.low, math.inf if span.high is None else span.high
    names = [name for number, name in every if low < number <= high]
    return " to ".join(dict.fromkeys(names[:1] + names[-1:]))


def _bound_text(bound: float, span: Range, feature: Feature) -> str:
    if span.part == "hour":
        return "{:02}:{:02}".format(*divmod(round(60 * bound), 60))
    if span.part == "value" and feature.type == "datetime":
        return str(np.datetime_as_string(np.datetime64(round(bound * 1e6), "us"), unit="auto"))
    return number_text(bound)
