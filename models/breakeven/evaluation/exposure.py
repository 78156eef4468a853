"""What a model version has seen of a table: which of its rows, which of its periods, and which of its entities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven._base.lazy_imports import pl
from breakeven.errors import Notice
from breakeven.evaluation.sample import Sample
from breakeven.model.fitted import Scheme
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table, as_floats


class FoldScheme(NamedTuple):
    """How a version's rows were held out: later in `time`, after a gap, and with each `group` kept whole."""

    time: str | None = None
    group: str | None = None
    gap_days: float = 0.0

    def matches(self, other: FoldScheme) -> bool:
        """Whether the two are one scheme, however their columns are spelled."""
        return all(key_of(own) == key_of(others) for own, others in zip(self, other, strict=True))


@dataclass(frozen=True, kw_only=True)
class Exposure:
    """A table's labelled rows as one version scores them, and what it has seen of them.

    The masks have an entry for each row of the table. `is_fitted` marks rows that the version learned from, and
    `is_cross_fitted` those of them whose score in `sample` is from a fit that left them out.

    `training` has the times and entities of the rows that it learned from, and is None if those are not at hand.
    `last_time` is the latest of them in its own scheme's time. `made_at` is in seconds since 1970.

    A version that `is_calibration` fitted only a curve on scores that were made elsewhere. Its cross-fitted scores
    hardly depend on the folds. If it `is_foreign`, nothing is known of the rows that the scores were learned from.
    `in_sample_warnings` say that they may be the very rows that the curve was fitted on.
    """

    name: str
    sample: Sample
    is_fitted: Flags
    is_cross_fitted: Flags
    scheme: FoldScheme
    training: Table | None = None
    last_time: float | None = None
    made_at: float = np.inf
    is_calibration: bool = False
    is_foreign: bool = False
    in_sample_warnings: tuple[Notice, ...] = ()

    @property
    def honest_sample(self) -> Sample:
        """The rows that the version did not learn from, and those that have a cross-fitted score."""
        return self.sample.take((~self.is_fitted | self.is_cross_fitted)[self.sample.rows])

    def mark_seen_periods(self, table: Table, name: str, *, gap_days: float = 0.0) -> Flags | None:
        """The rows that are not later than all that the version learned from. None if that cannot be told."""
        times = read_times(table, name)
        if times is None:
            return None
        is_date = _is_date(table, name)
        last_time = self._find_last_time(times, name, is_date=is_date)
        if last_time is None:
            is_all_new = is_date and (times > self.made_at).all()
            return np.zeros(len(times), np.bool_) if is_all_new else None
        gap = gap_days * SECONDS_PER_DAY if is_date else 0.0
        return ~(times > last_time + gap)  # a row with no time may be of any period

    def among_unfitted(self, marks: Flags | None) -> Flags:
        """A version's own training rows are judged by its folds, and not by their period or entity."""
        return np.zeros_like(self.is_fitted) if marks is None else marks & ~self.is_fitted

    def are_other_rows_later(self, table: Table) -> bool:
        """Whether all rows but its own are later, in its own scheme's time, than any that the version learned from."""
        is_seen = None if self.scheme.time is None else self.mark_seen_periods(table, self.scheme.time)
        return is_seen is not None and not self.among_unfitted(is_seen).any()

    def mark_seen_groups(self, table: Table, name: str) -> Flags | None:
        """The rows of entities that the version learned from. None if that cannot be told."""
        entities = read_entities(table, name)
        known = None if self.training is None else read_entities(self.training, name)
        if entities is None or known is None:
            return None
        return np.asarray(entities.is_in(known.drop_nulls().unique().implode()).fill_null(False).to_numpy())

    def _find_last_time(self, times: Floats, name: str, *, is_date: bool) -> float | None:
        """By the training table if it has the column, else as training recorded it, else by the copies of its rows."""
        learned = None if self.training is None else read_times(self.training, name)
        if self.training is None or learned is None or _is_date(self.training, name) != is_date:
            if learned is None and self.last_time is not None and key_of(name) == key_of(self.scheme.time):
                return self.last_time
            learned = times[self.is_fitted]
        learned = learned[~np.isnan(learned)]
        return float(learned.max()) if len(learned) else None


class Demands(NamedTuple):
    """The columns in which rows must be new to a version. Later rows may be of known entities, as live ones are."""

    times: list[str]
    groups: list[str]

    @classmethod
    def of(cls, exposures: Sequence[Exposure]) -> Demands:
        times = {key_of(each.scheme.time): each.scheme.time for each in exposures if each.scheme.time}
        groups = {key_of(each.scheme.group): each.scheme.group for each in exposures if each.scheme.group}
        return cls(list(times.values()), [] if times else list(groups.values()))

    @property
    def scheme(self) -> Scheme:
        if self.times:
            return "time"
        return "group" if self.groups else "random"

    def are_met_by_folds_of(self, exposure: Exposure) -> bool:
        if exposure.is_calibration:
            return True
        if self.times:
            return exposure.scheme.time is not None
        return all(key_of(name) == key_of(exposure.scheme.group) for name in self.groups)


def read_times(table: Table, name: str | None) -> Floats | None:
    """A column of times or of numbers, as floats. None if the table has no such column."""
    column = None if name is None else find_column(name, table.columns)
    if column is None or table.type_of(column) == "category":
        return None
    return as_floats(table.columns[column])


def read_entities(table: Table, name: str | None) -> pl.Series | None:
    """A column's values as text that is the same for an entity whether a file had it as a number or as a code."""
    column = None if name is None else find_column(name, table.columns)
    if column is None:
        return None
    text = table.columns[column].cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.str.replace(r"^0*(\d+)(?:\.0+)?$", "$1")


def with_clusters(sample: Sample, table: Table, *, time: str | None, group: str | None) -> Sample:
    """`sample`, with the entities and periods that its intervals allow for, as far as `table` has those columns."""
    entities = read_entities(table, group)
    if sample.groups is None and entities is not None:
        ranks = entities[sample.rows].rank("dense").cast(pl.Float64).to_numpy()
        sample = replace(sample, groups=_number(ranks, equal_nan=False))
    times = read_times(table, time)
    if sample.periods is None and times is not None:
        sample = replace(sample, periods=_number(times[sample.rows], equal_nan=True))
    return sample


def _number(values: Floats, *, equal_nan: bool) -> Ints:
    return np.unique(values, return_inverse=True, equal_nan=equal_nan)[1]


def _is_date(table: Table, name: str) -> bool:
    return table.type_of(find_column(name, table.columns) or name) == "datetime"
