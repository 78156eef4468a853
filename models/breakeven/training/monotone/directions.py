"""Checks the setting `monotone` against a table, and marks the features that it names."""

from collections.abc import Collection
from typing import Literal

from msgspec.structs import replace

from breakeven.errors import InvalidInput, clip, pointer, quote, quote_all
from breakeven.model.encode import infer_feature
from breakeven.model.form import OWN_AMOUNT_STATISTICS, Feature, History
from breakeven.tables.table import Table, column_named
from breakeven.training.labels import Labels
from breakeven.training.options import TrainingOptions

Directions = dict[str, Literal[-1, 1]]

_REMEDY_BY_TYPE = {
    "category": "A category has no order. Number its values in their order, or take it out of monotone.",
    "datetime": "Give it as a number, such as an age in days, or take it out of monotone.",
    "text": "Take it out of monotone.",
}


def resolve_directions(options: TrainingOptions, columns: Collection[str]) -> Directions:
    """Returns `options.monotone` with its names spelled as in `columns`. The other options must be resolved already."""
    candidates = options.candidate_columns(columns)
    directions: Directions = {}
    for name, direction in (options.monotone or {}).items():
        column = column_named(name, columns, at=pointer("monotone", name))
        if isinstance(direction, bool) or direction not in (-1, 1):
            remedy = "Give 1 if the probability must never fall as it rises, and -1 if it must never rise."
            raise _refusal(name, f"The direction of {quote(name)} is {quote(direction)}.", remedy)
        if column in directions:
            raise _refusal(name, f"monotone names {quote(column)} twice.", "Name it once.")
        if column not in candidates:
            remedy = "Make it a feature, or take it out of monotone."
            raise _refusal(name, f"{quote(column)} is not a feature under these settings.", remedy)
        directions[column] = 1 if direction > 0 else -1
    return directions


def check_directions(directions: Directions, table: Table, labels: Labels) -> None:
    """Refuses a target of more than two classes, and a column that is neither a number nor a flag."""
    if directions and len(labels.classes) > 2:
        raise InvalidInput(
            "too_many_classes",
            f"monotone is for two classes, and the target has {quote_all(labels.classes)}.",
            remedy="Merge classes, or set monotone to null.",
            parts={"count": len(labels.classes), "limit": 2},
            at="/monotone",
        )
    for name in directions:
        column_type = table.type_of(name)
        if column_type == "number":
            continue
        if table.holds_text(name):
            column_type = "text"
        if column_type != "category" or not infer_feature(name, table.take(labels.rows, only=[name])).flag:
            cause = f"{quote(name)} has the type {column_type}, and only a number or a flag can be monotone."
            raise _refusal(name, cause, _REMEDY_BY_TYPE[column_type])


def extend_to_history(directions: Directions, history: History) -> Directions:
    """Gives its amount's direction to each feature that rises with a record's own amount."""
    amounts = [each.feature.name for each in history.amounts]
    return directions | {
        feature.name: directions[amounts[feature.amount]]
        for feature in history.features
        if feature.statistic in OWN_AMOUNT_STATISTICS and amounts[feature.amount] in directions
    }


def with_directions(features: tuple[Feature, ...], directions: Directions) -> tuple[Feature, ...]:
    """Returns the features with these directions, and no others."""
    return tuple(replace(feature, monotone=directions.get(feature.name, 0)) for feature in features)


def _refusal(name: str, cause: str, remedy: str) -> InvalidInput:
    parts = {"column": clip(name), "option": "monotone"}
    return InvalidInput("invalid_monotone", cause, remedy=remedy, parts=parts, at=pointer("monotone", name))
