"""Finds entities that nothing gives away but their bursts of positives, and orders that no column can state."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.errors import Notice, clip, quote, quote_all
from breakeven.tables.table import Table, as_floats
from breakeven.training.labels import Labels
from breakeven.training.validation import column_names as names
from breakeven.training.validation.dependence import entities_have_lasting_risk, entities_have_own_bursts
from breakeven.training.validation.find_entities import FoundEntities, Outlook, list_repeating_columns, read_codes
from breakeven.training.validation.folds import number_groups

# Each pair of a column and an order takes a few sorts to test.
_MAX_COLUMNS = 8
_MAX_TEXT_ORDERS = 3
_MIN_RUNS_PER_ENTITY = 1.5
_MIN_DISTINCT_SHARE = 0.5  # of the rows, in a column of serial numbers


@dataclass(frozen=True)
class UntimedBursts:
    """A column whose values have their positives in bursts along an `order`, in words, that no column can state."""

    name: str
    order: str
    has_lasting_risk: bool

    @property
    def entities(self) -> FoundEntities:
        """Their bursts will be over in use, so each is held out as if it were new, and only a lasting risk is read."""
        outlook: Outlook = "unknown" if self.has_lasting_risk else "new"
        evidence = f"the positives of each come in bursts along {self.order}"
        return FoundEntities(self.name, outlook, evidence, is_named=False, is_identifier=True, label_correlation=0.0)

    @property
    def warning(self) -> Notice:
        return Notice(
            "time_may_be_missing",
            f"The positives of each {quote(self.name)} come in bursts along {self.order}, which cannot serve as the "
            "time. So no figure shows what knowing each one is worth on later rows.",
            remedy="Add a column of dates, or of numbers that rise with time, and state it as the time.",
            parts={"column": clip(self.name)},
        )


class BurstSearch:
    """Looks among `columns`, whatever their names, for one whose values each have their positives in bursts."""

    def __init__(self, table: Table, labels: Labels, columns: Collection[str]) -> None:
        self._table = table
        self._rows = labels.rows
        self._is_positive = labels.codes == len(labels.classes) - 1
        self._columns = columns

    @cached_property
    def candidates(self) -> dict[str, Ints]:
        """For each column that may name entities, a number for each row."""
        repeating = list_repeating_columns(self._table, self._rows, self._columns)
        return {
            name: number_groups(read_codes(self._table, name, self._rows)) for name in islice(repeating, _MAX_COLUMNS)
        }

    def find_entities(self, times: Floats) -> str | None:
        """Returns the first column that has bursts along `times`."""
        return next((name for name, entities in self.candidates.items() if self._has_bursts(times, entities)), None)

    def find_without_time(self) -> UntimedBursts | None:
        """Looks for bursts along an order that cannot serve as the time. Rows held out at random would share those."""
        return next(self._find_bursts_along_other_orders(), None)

    def _find_bursts_along_other_orders(self) -> Iterator[UntimedBursts]:
        if not self.candidates:
            return
        for order, times in (*self._read_split_date(), *islice(self._read_text_serials(), _MAX_TEXT_ORDERS)):
            name = self.find_entities(times)
            if name is not None:
                yield self._describe(name, order, times)
        for name, entities in self.candidates.items():
            # Neighbouring rows of one entity share a time, since they may be copies.
            times = np.cumsum(np.diff(entities, prepend=-1) != 0).astype(np.float64)
            if self._has_bursts(times, entities):
                yield self._describe(name, "the file's order", times)

    def _describe(self, name: str, order: str, times: Floats) -> UntimedBursts:
        return UntimedBursts(name, order, entities_have_lasting_risk(times, self.candidates[name], self._is_positive))

    def _has_bursts(self, times: Floats, entities: Ints) -> bool:
        # Along a pupil's number, each district is one run of rows, and what looks like a burst is a weak school.
        runs = 1 + np.count_nonzero(np.diff(entities[np.argsort(times, kind="stable")]))
        are_interleaved = runs > _MIN_RUNS_PER_ENTITY * (entities.max() + 1)
        return bool(are_interleaved) and entities_have_own_bursts(times, entities, self._is_positive)

    def _read_split_date(self) -> Iterator[tuple[str, Floats]]:
        """Yields a date whose year, month and day have a column each, if there is one."""
        numbers = [name for name in self._columns if self._table.type_of(name) == "number"]
        parts = []
        for unit in ("year", "month", "day"):
            parts += [name for name in numbers if names.words_of(name)[-1:] == [unit]][:1]
        if len(parts) > 1:
            times = np.zeros(len(self._rows))
            for name in parts:
                times = 100 * times + np.nan_to_num(as_floats(self._table.columns[name])[self._rows])
            yield f"the date in {quote_all(parts)}", times

    def _read_text_serials(self) -> Iterator[tuple[str, Floats]]:
        """Yields the columns with values such as `INV-00123`, in the order of their last numbers."""
        for name in self._columns:
            if self._table.type_of(name) != "category" or name in self.candidates:
                continue
            column = self._table.columns[name][self._rows]
            if column.n_unique() < _MIN_DISTINCT_SHARE * len(column):
                continue
            numbers = column.str.extract(r"([0-9]+)$").cast(float, strict=False)
            if not numbers.has_nulls():
                yield quote(name), as_floats(numbers)
