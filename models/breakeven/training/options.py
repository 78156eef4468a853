"""The options that say what to learn from a table, and the checks of them that need no fitting."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.errors import InvalidInput, clip, pointer, quote, quote_all
from breakeven.tables.labels import class_codes, weights_of
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import TRUTH, as_text, key_of
from breakeven.tables.table import Table, column_named
from breakeven.training.labels import check_class_counts, choose_positive, count_classes, count_natural_rows

MIN_ROWS_PER_CLASS = 10
# A reserved column. Where it is filled, the row was picked for labelling, whatever the options say.
CHOSEN_FROM = "chosen_from"
# Only this many distinct values of a `chosen` column are read. A column of yes and no has far fewer.
_MAX_MARKS_CHECKED = 100

Effort = Literal["fast", "default"]


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Which columns to learn from, and how. Costs are not among the options: they never enter a fit.

    An option that names one column (`target`, `group`, `time`, `weight`, `score_column`, `chosen`) is a *role*.
    """

    target: str
    positive: str | None = None
    features: tuple[str, ...] | None = None
    ignore: tuple[str, ...] | None = None
    prior: float | dict[str, float] | None = None
    seed: int = 0
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    score_column: str | None = None
    chosen: str | None = None
    effort: Effort = "default"
    strategy: str = "natural"
    strategy_options: dict[str, Any] | None = None
    min_rows_per_class: int = MIN_ROWS_PER_CLASS

    def with_lists_as_in(self, columns: Collection[str]) -> TrainingOptions:
        """Returns these options with `features` or `ignore` spelled as in `columns`."""
        if self.features is not None and self.ignore is not None:
            raise InvalidInput("invalid_features", "Give features or ignore, not both.", at="/ignore")
        return replace(
            self,
            features=_resolve_column_list("features", self.features, columns),
            ignore=_resolve_column_list("ignore", self.ignore, columns),
        )

    def named_as_in(self, columns: Collection[str]) -> TrainingOptions:
        """Returns these options with every column spelled as in `columns`, and checks that no two uses clash.

        Where `chosen` is not given and the reserved column is there, `chosen` becomes that column.
        """
        roles = {role: column_named(name, columns, at=pointer(role)) for role, name in self.roles().items()}
        resolved = self.with_lists_as_in(columns)
        features = resolved.features or ()
        for role, name in roles.items():
            _check_role(role, name, roles["target"], features)
        reserved = find_column(CHOSEN_FROM, columns)
        if reserved is not None:
            _check_role("chosen", reserved, roles["target"], features)

        resolved = replace(
            resolved,
            target=roles["target"],
            group=roles.get("group"),
            time=roles.get("time"),
            weight=roles.get("weight"),
            score_column=roles.get("score_column"),
            chosen=roles.get("chosen", reserved),
        )
        if not resolved.candidates(columns):
            raise InvalidInput(
                "no_features", f"No column is left to learn from, of {quote_all(columns)}.", at="/features"
            )
        return resolved

    def roles(self) -> dict[str, str]:
        """Returns the column of each role that is given."""
        column_by_role = {
            "target": self.target,
            "group": self.group,
            "time": self.time,
            "weight": self.weight,
            "score_column": self.score_column,
            "chosen": self.chosen,
        }
        return {role: name for role, name in column_by_role.items() if name is not None}

    def candidates(self, columns: Collection[str]) -> list[str]:
        """Returns the columns that may become features, in the table's order."""
        if self.score_column is not None:
            return [self.score_column]
        if self.features is not None:
            return [name for name in columns if name in self.features]
        excluded = {*self.roles().values(), find_column(CHOSEN_FROM, columns)}
        if self.ignore is not None:
            excluded.update(self.ignore)
        return [name for name in columns if name not in excluded]


def _resolve_column_list(
    option: str, names: tuple[str, ...] | None, columns: Collection[str]
) -> tuple[str, ...] | None:
    if names is None:
        return None
    return tuple(column_named(name, columns, at=pointer(option, index)) for index, name in enumerate(names))


def _check_role(role: str, name: str, target: str, features: tuple[str, ...]) -> None:
    """Refuses a column that would give the label away as a feature, and a second role for the target."""
    if name in features and role in ("target", "weight", "chosen"):
        use = "marks chosen rows" if role == "chosen" else f"is the {role}"
        raise InvalidInput(
            "invalid_features",
            f"{quote(name)} {use}.",
            remedy="Take it out of features.",
            parts={"column": clip(name), "option": role},
            at="/features",
        )
    if role != "target" and name == target:
        raise InvalidInput(
            "invalid_features",
            f"{quote(name)} is the target.",
            remedy=f"Name another {role}.",
            parts={"column": clip(name), "option": role},
            at=pointer(role),
        )


@dataclass(frozen=True)
class Labels:
    """The labelled rows of a table, with the class and weight of each.

    A row is *chosen* if it was picked for labelling, and *natural* if not. Only natural rows show the real class mix.
    """

    classes: tuple[str, ...]  # the positive class is last
    rows: Ints  # indices in the table
    codes: Ints  # for each of `rows`, an index in `classes`
    weights: Floats
    unlabelled: int  # how many rows of the table have no label
    chosen: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # those of `rows` that are chosen

    @property
    def is_chosen(self) -> Flags:
        """A mask over `rows`."""
        return np.isin(self.rows, self.chosen)

    def natural(self) -> Labels:
        """Returns these labels without the chosen rows, which are of no use where a score is only calibrated."""
        is_natural = ~self.is_chosen
        return Labels(
            self.classes, self.rows[is_natural], self.codes[is_natural], self.weights[is_natural], self.unlabelled
        )


def labels_of(table: Table, options: TrainingOptions) -> Labels:
    """Reads the labels, and checks that there are enough of each class to train on.

    A row with no label, or a weight of 0, does not count. Only the columns that have a role are read.
    """
    target = table.columns[options.target]
    weights = weights_of(table, options.weight, target)
    has_weight = weights > 0
    min_rows = options.min_rows_per_class

    counts = count_classes(target.filter(has_weight), options.target)
    is_chosen = chosen_in(table, options.chosen) & has_weight & target.is_not_null().to_numpy()
    if is_chosen.any():
        counts = count_natural_rows(counts, target.filter(is_chosen), options.target, min_rows)
    check_class_counts(counts, options.target, target.null_count(), min_rows)

    positive = choose_positive(counts, options.positive, options.prior)
    commonest_first = sorted(counts.keys() - {positive}, key=lambda label: (-counts[label], label))
    classes = (*commonest_first, positive)
    codes = class_codes(target, classes)
    rows = np.flatnonzero((codes >= 0) & has_weight)

    _check_ordered(table, "time", options.time)
    _check_ordered(table, "score_column", options.score_column)
    labels = Labels(classes, rows, codes[rows], weights[rows], target.null_count(), np.flatnonzero(is_chosen))
    if options.score_column is not None:
        return labels.natural()
    return labels


def _check_ordered(table: Table, role: str, name: str | None) -> None:
    if name and table.type_of(name) == "category":
        raise InvalidInput(
            "invalid_features",
            f"{quote(name)} holds categories, and {role} needs an order.",
            parts={"column": clip(name), "option": role},
            at=pointer(role),
        )


def chosen_in(table: Table, name: str | None) -> Flags:
    """Marks the rows that were picked for labelling: the reserved column is filled, or the column `name` says yes."""
    is_chosen = np.zeros(table.rows, np.bool_)
    reserved = find_column(CHOSEN_FROM, table.columns)
    if reserved is not None:
        is_chosen |= table.columns[reserved].is_not_null().to_numpy()
    if name is None or name == reserved:
        return is_chosen

    column = table.columns[name]
    for value in column.drop_nulls().unique(maintain_order=True).head(_MAX_MARKS_CHECKED):
        if key_of(value) not in TRUTH:
            raise InvalidInput(
                "invalid_features",
                f"{quote(name)} has {quote(as_text(value))}.",
                remedy="Mark a chosen row with 1, true or yes, and any other with 0, false, no or nothing.",
                parts={"column": clip(name), "value": clip(as_text(value))},
                at="/chosen",
            )
        if TRUTH[key_of(value)]:
            is_chosen |= column.eq_missing(value).to_numpy()
    return is_chosen
