"""What to learn from a table: the options, and the checks that need no fitting."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, pointer, quote, quote_all
from breakeven.tables.labels import class_codes, class_index, weights_of
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import TRUTH, as_text, is_truth_pair, key_of
from breakeven.tables.table import Table, column_named

MIN_ROWS_PER_CLASS = 10
MAX_CLASSES = 20
# A reserved column. Where it is filled, the row was picked for labelling, whatever the options say.
CHOSEN_FROM = "chosen_from"
_CLEARLY_RARE = 0.4
_ROLES = ("target", "group", "time", "weight", "score_column", "chosen")

Effort = Literal["fast", "default"]


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """There is no place for costs here: they never enter a fit."""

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
        """These options with `features` or `ignore` spelled as in `columns`."""
        if self.features is not None and self.ignore is not None:
            raise InvalidInput("invalid_features", "Give features or ignore, not both.", at="/ignore")
        lists = {
            option: tuple(column_named(name, columns, at=pointer(option, i)) for i, name in enumerate(names))
            for option, names in (("features", self.features), ("ignore", self.ignore))
            if names is not None
        }
        return replace(self, **lists)  # type: ignore[arg-type]

    def named_as_in(self, columns: Collection[str]) -> TrainingOptions:
        """These options with each column spelled as in `columns`."""
        roles = {role: column_named(name, columns, at=pointer(role)) for role, name in self.roles().items()}
        named = self.with_lists_as_in(columns)
        reserved = find_column(CHOSEN_FROM, columns)
        for role, name in [*roles.items(), *([("chosen", reserved)] if reserved else [])]:
            roles.setdefault(role, name)
            if name in (named.features or ()) and role in ("target", "weight", "chosen"):
                what = "marks chosen rows" if role == "chosen" else f"is the {role}"
                raise InvalidInput(
                    "invalid_features", f"{quote(name)} {what}. Take it out of features.", at="/features"
                )
            if role != "target" and name == roles["target"]:
                raise InvalidInput(
                    "invalid_features", f"{quote(name)} is the target. Name another {role}.", at=pointer(role)
                )
        named = replace(named, **roles)  # type: ignore[arg-type]
        if not named.candidates(columns):
            raise InvalidInput(
                "no_features", f"No column is left to learn from, of {quote_all(columns)}.", at="/features"
            )
        return named

    def roles(self) -> dict[str, str]:
        return {role: name for role in _ROLES if (name := getattr(self, role)) is not None}

    def candidates(self, columns: Collection[str]) -> list[str]:
        """The columns that may become features, in the table's order."""
        if self.score_column is not None:
            return [self.score_column]
        if self.features is not None:
            return [name for name in columns if name in self.features]
        left_out = {*self.roles().values(), *(self.ignore or ()), find_column(CHOSEN_FROM, columns)}
        return [name for name in columns if name not in left_out]


@dataclass(frozen=True)
class Labels:
    """The positive class is last. `rows` are the table's rows that count, and `codes` index `classes`.

    `chosen` are those of `rows` that were picked for labelling. The others are the natural sample.
    """

    classes: tuple[str, ...]
    rows: Ints
    codes: Ints
    weights: Floats
    unlabelled: int
    chosen: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def is_chosen(self) -> Flags:
        """For each of `rows`."""
        return np.isin(self.rows, self.chosen)

    def natural(self) -> Labels:
        """Without the chosen rows, which are of no use where there is nothing to fit."""
        kept = ~self.is_chosen
        return Labels(self.classes, self.rows[kept], self.codes[kept], self.weights[kept], self.unlabelled)


def labels_of(table: Table, options: TrainingOptions) -> Labels:
    """Reads only the columns in `options.roles()`. A row with no label, or a weight of 0, does not count."""
    target = table.columns[options.target]
    weights = weights_of(table, options.weight, target)
    counts = _class_counts(target.filter(weights > 0), options.target)
    is_chosen = chosen_in(table, options.chosen) & (weights > 0) & target.is_not_null().to_numpy()
    if is_chosen.any():
        counts = _natural_counts(counts, target.filter(is_chosen), options)
    _check_counts(counts, options.target, target.null_count(), options.min_rows_per_class)
    positive = _positive(counts, options)
    others = sorted(counts.keys() - {positive}, key=lambda label: (-counts[label], label))
    classes = (*others, positive)
    codes = class_codes(target, classes)
    rows = np.flatnonzero((codes >= 0) & (weights > 0))
    for role in ("time", "score_column"):
        if (name := options.roles().get(role)) and table.type_of(name) == "category":
            raise InvalidInput(
                "invalid_features",
                f"{quote(name)} holds categories, and {role} needs an order.",
                at=pointer(role),
            )
    labels = Labels(classes, rows, codes[rows], weights[rows], target.null_count(), np.flatnonzero(is_chosen))
    return labels if options.score_column is None else labels.natural()


def chosen_in(table: Table, name: str | None) -> Flags:
    """The rows that the reserved column marks, and those with a yes in the column `name`."""
    reserved, is_chosen = find_column(CHOSEN_FROM, table.columns), np.zeros(table.rows, np.bool_)
    if reserved is not None:
        is_chosen |= table.columns[reserved].is_not_null().to_numpy()
    if name is not None and name != reserved:
        distinct = table.columns[name].drop_nulls().unique(maintain_order=True).head(100)
        if others := [value for value in distinct if key_of(value) not in TRUTH]:
            raise InvalidInput(
                "invalid_features",
                f"{quote(name)} has {quote(as_text(others[0]))}. Mark a chosen row with 1, true or yes, "
                "and any other with 0, false, no or nothing.",
                at="/chosen",
            )
        for value in distinct:
            if TRUTH[key_of(value)]:
                is_chosen |= table.columns[name].eq_missing(value).to_numpy()
    return is_chosen


def _class_counts(target: pl.Series, name: str) -> Counter[str]:
    """Rows by class, under each class's commonest spelling."""
    spellings = target.drop_nulls().alias("label").value_counts().sort("count", "label", descending=[True, False])
    counts: Counter[str] = Counter()
    by_key: dict[str, str] = {}
    for label, count in spellings.iter_rows():
        counts[by_key.setdefault(key_of(label), as_text(label))] += count
        if len(counts) > MAX_CLASSES:
            raise InvalidInput(
                "too_many_classes",
                f"The target {quote(name)} has {len(spellings):,} different values, such as "
                f"{quote_all(counts, most=3)}. Name a column of at most {MAX_CLASSES} class labels.",
                at="/target",
            )
    return counts


def _described(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} of {quote(label)}" for label, count in counts.most_common())


def _check_counts(counts: Counter[str], name: str, unlabelled: int, fewest: int) -> None:
    found = f"The target {quote(name)} has {_described(counts) or 'no labels'}"
    found += f", and {unlabelled:,} rows with no label, which are never taken as negatives." if unlabelled else "."
    if len(counts) < 2:
        raise InvalidInput("one_class", f"{found} Training needs rows of two classes.", at="/target")
    if min(counts.values()) < fewest:
        raise InvalidInput(
            "too_few_positives",
            f"{found} Training needs {fewest} rows or more of each class: "
            "add labelled rows, or correct a mistyped label.",
            at="/target",
        )


def _natural_counts(counts: Counter[str], chosen: pl.Series, options: TrainingOptions) -> Counter[str]:
    """`counts` without the `chosen` labels."""
    picked = {key_of(label): count for label, count in _class_counts(chosen, options.target).items()}
    natural = Counter({label: count - picked.get(key_of(label), 0) for label, count in counts.items()})
    if min(natural.values()) < options.min_rows_per_class:
        raise InvalidInput(
            "too_few_natural_rows",
            f"{len(chosen):,} rows were picked for labelling, so they cannot show how common each class is. The others "
            f"have {_described(natural)}, and calibration needs {options.min_rows_per_class} or more of each class. "
            "Add labelled rows that were drawn at random.",
            at="/target",
        )
    return natural


def _positive(counts: Counter[str], options: TrainingOptions) -> str:
    labels = sorted(counts)
    if options.positive is not None:
        return labels[class_index(options.positive, labels, at="/positive")]
    if is_truth_pair(map(key_of, labels)):
        return labels[class_index(True, labels, at="/positive")]
    rarest = min(labels, key=counts.__getitem__)
    if options.prior is not None and not isinstance(options.prior, dict):
        reason = "A stated prior means that the file's mix is not the real one"
    elif counts[rarest] > _CLEARLY_RARE * counts.total():
        reason = "No class is clearly the rare one"
    else:
        return rarest
    raise InvalidInput(
        "positive_required",
        f'{reason}: it has {_described(counts)}. Name the class of interest, as in "positive": {quote(rarest)}.',
        at="/positive",
    )
