"""Reads a table's target column: which classes it has, how many rows of each, and which is the positive one."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, pointer, quote, quote_all
from breakeven.tables.labels import class_codes, class_index, read_weights
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import TRUTH, as_text, is_truth_pair, key_of
from breakeven.tables.table import Table
from breakeven.training.options import CHOSEN_FROM, TrainingOptions

MAX_CLASSES = 20
# The rarest class is taken for the positive one only if it has at most this share of the rows.
_MAX_RARE_SHARE = 0.4


def count_classes(target: pl.Series, name: str) -> Counter[str]:
    """Counts the rows of each class, under the class's commonest spelling. `name` is the target column's."""
    spellings = target.drop_nulls().alias("label").value_counts().sort("count", "label", descending=[True, False])
    counts: Counter[str] = Counter()
    spelling_by_key: dict[str, str] = {}
    for label, count in spellings.iter_rows():
        commonest_spelling = spelling_by_key.setdefault(key_of(label), as_text(label))
        counts[commonest_spelling] += count
        if len(counts) > MAX_CLASSES:
            raise InvalidInput(
                "too_many_classes",
                f"The target {quote(name)} has {len(spellings):,} different values, such as "
                f"{quote_all(counts, most=3)}.",
                remedy=f"Name a column of at most {MAX_CLASSES} class labels.",
                parts={"column": clip(name), "count": len(spellings), "limit": MAX_CLASSES},
                at="/target",
            )
    return counts


def count_natural_rows(counts: Counter[str], chosen_labels: pl.Series, name: str, min_rows: int) -> Counter[str]:
    """Subtracts the rows that were picked for labelling from `counts`, and checks that enough are left."""
    chosen_by_key = {key_of(label): count for label, count in count_classes(chosen_labels, name).items()}
    natural = Counter({label: count - chosen_by_key.get(key_of(label), 0) for label, count in counts.items()})
    if min(natural.values()) < min_rows:
        raise InvalidInput(
            "too_few_natural_rows",
            f"{len(chosen_labels):,} rows were picked for labelling, so they cannot show how common each class is. "
            f"The others have {_describe_counts(natural)}, and calibration needs {min_rows} or more of each class.",
            remedy="Add labelled rows that were drawn at random.",
            parts={"chosen_rows": len(chosen_labels), "limit": min_rows},
            at="/target",
        )
    return natural


def check_class_counts(counts: Counter[str], name: str, unlabelled_rows: int, min_rows: int) -> None:
    """Refuses a target with fewer than two classes, or with fewer than `min_rows` rows of some class."""
    cause = f"The target {quote(name)} has {_describe_counts(counts)}"
    if unlabelled_rows:
        cause += f", and {unlabelled_rows:,} rows with no label, which are never taken as negatives"
    cause += "."
    if len(counts) < 2:
        raise InvalidInput(
            "one_class", cause, remedy="Training needs rows of two classes.", parts={"column": clip(name)}, at="/target"
        )
    if min(counts.values()) < min_rows:
        raise InvalidInput(
            "too_few_positives",
            cause,
            remedy=f"Training needs {min_rows} rows or more of each class: "
            "add labelled rows, or correct a mistyped label.",
            parts={"column": clip(name), "limit": min_rows},
            at="/target",
        )


def choose_positive(counts: Counter[str], positive: str | None, prior: float | dict[str, float] | None) -> str:
    """Returns the positive class: the one that is named, or the yes of a yes and a no, or the clearly rare one."""
    labels = sorted(counts)
    if positive is not None:
        return labels[class_index(positive, labels, at="/positive")]
    if is_truth_pair(map(key_of, labels)):
        return labels[class_index(True, labels, at="/positive")]

    rarest = min(labels, key=lambda label: counts[label])
    if prior is not None and not isinstance(prior, dict):
        reason = "A stated prior means that the file's mix is not the real one"
    elif counts[rarest] > _MAX_RARE_SHARE * counts.total():
        reason = "No class is clearly the rare one"
    else:
        return rarest
    raise InvalidInput(
        "positive_required",
        f"{reason}: it has {_describe_counts(counts)}.",
        remedy=f'Name the class of interest, as in "positive": {quote(rarest)}.',
        parts={"option": "positive", "value": clip(rarest)},
        at="/positive",
    )


def _describe_counts(counts: Counter[str]) -> str:
    if not counts:
        return "no labels"
    return ", ".join(f"{count:,} of {quote(label)}" for label, count in counts.most_common())


# Only this many distinct values of a `chosen` column are read. A column of yes and no has far fewer.
_MAX_MARKS_CHECKED = 100


@dataclass(frozen=True)
class Labels:
    """The labelled rows of a table, with the class and weight of each.

    A row is *chosen* if it was picked for labelling, and *natural* if not. Only natural rows show the real class mix.
    """

    classes: tuple[str, ...]  # the positive class is last
    rows: Ints  # indices in the table
    codes: Ints  # for each of `rows`, an index in `classes`
    weights: Floats
    unlabelled_rows: int  # how many rows of the table have no label
    chosen: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # those of `rows` that are chosen

    @property
    def is_chosen(self) -> Flags:
        """A mask over `rows`."""
        return np.isin(self.rows, self.chosen)

    def take(self, is_kept: Flags) -> Labels:
        """Returns the labels of those of `rows` that are marked."""
        rows = self.rows[is_kept]
        chosen = self.chosen[np.isin(self.chosen, rows)]
        return Labels(self.classes, rows, self.codes[is_kept], self.weights[is_kept], self.unlabelled_rows, chosen)

    def without_chosen(self) -> Labels:
        """Returns these labels without the chosen rows, which are of no use where a score is only calibrated."""
        return self.take(~self.is_chosen)


def target_classes(n_classes: int) -> list[int]:
    """Lists the classes that get base learners of their own. Of two classes, the first only mirrors the second."""
    if n_classes == 2:
        return [1]
    return list(range(n_classes))


def read_labels(table: Table, options: TrainingOptions) -> Labels:
    """Reads the labels, and checks that there are enough of each class to train on.

    A row with no label, or a weight of 0, does not count. Only the columns that have a role are read.
    """
    target = table.columns[options.target]
    weights = read_weights(table, options.weight, target)
    has_weight = weights > 0
    min_rows = options.min_rows_per_class

    counts = count_classes(target.filter(has_weight), options.target)
    is_chosen = mark_chosen_rows(table, options.chosen) & has_weight & target.is_not_null().to_numpy()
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
        return labels.without_chosen()
    return labels


def _check_ordered(table: Table, role: str, name: str | None) -> None:
    if name and table.type_of(name) == "category":
        raise InvalidInput(
            "invalid_features",
            f"{quote(name)} holds categories, and {role} needs an order.",
            parts={"column": clip(name), "option": role},
            at=pointer(role),
        )


def mark_chosen_rows(table: Table, name: str | None) -> Flags:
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
