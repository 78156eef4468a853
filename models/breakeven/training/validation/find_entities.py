"""Finds the columns whose repeated values name entities, and judges whether live rows will be of the same ones."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.tables.find_text import are_sentences
from breakeven.tables.table import Table, as_floats
from breakeven.training.labels import Labels
from breakeven.training.validation import column_names as names
from breakeven.training.validation.dependence import SIGNIFICANT_Z
from breakeven.training.validation.timelines import rank_correlation

# Whether live rows will be of entities that the table has.
Outlook = Literal["new", "unknown", "known"]

_MIN_ENTITIES = 20
# Without a name that says so, fewer values than this are taken for categories.
_MIN_UNNAMED_ENTITIES = 50
_MIN_REPEATED_SHARE = 0.05
_MAX_PAIRS = 2000
_MAX_COMPARED_COLUMNS = 50

# A column describes an entity if two of its rows agree in it this often, and rows of two entities this seldom.
_MIN_AGREEMENT_WITHIN = 0.95
_MAX_AGREEMENT_BETWEEN = 0.2
_MAX_DERIVED_CORRELATION = 0.5
# From this correlation between the labels of one entity, the label is the entity's and not the row's.
_ENTITY_LABEL_CORRELATION = 0.8
# The squared coefficient of variation of the entities' sizes. It is 1 if each row ends its entity by the same chance.
_HEAVY_TAIL = 1.2
# A row's entity is a large one if it has this many rows, on average over the rows.
_LARGE_ENTITY_ROWS = 15
# The variance of the entities' sizes over their mean, which is 1 if rows pick their entities at random.
_EVEN_DISPERSION = 0.25
# A file has each entity's rows together if it has no more runs of rows than this for each.
_MAX_CONTIGUOUS_RUNS = 1.2


@dataclass(frozen=True)
class FoundEntities:
    """A column of entities. `evidence` says in a clause why the `outlook` is what it is."""

    name: str
    outlook: Outlook
    evidence: str
    is_named: bool  # as an entity would be
    is_identifier: bool  # False for a number that tells entities apart, and may be a measurement too
    label_correlation: float  # between two rows of one entity


def find_entities(table: Table, labels: Labels, columns: Collection[str]) -> list[FoundEntities]:
    """Returns those of the `columns` that name entities, the one with the best claim first."""
    finder = _EntityFinder(table, labels, columns)
    found = [entities for name in columns if (entities := finder.examine(name)) is not None]
    return sorted(found, key=lambda each: (each.is_named, each.is_identifier, each.label_correlation), reverse=True)


def list_repeating_columns(table: Table, rows: Ints, columns: Collection[str]) -> Iterator[str]:
    """Yields the `columns` that could name entities, going only by how their values repeat. The likelier come first."""
    for name in sorted(columns, key=lambda name: (not names.names_an_entity(name), table.type_of(name) != "category")):
        if not _may_hold_codes(table, name):
            continue
        is_number = table.type_of(name) == "number" and not names.names_an_entity(name)
        min_codes = _MIN_UNNAMED_ENTITIES if is_number else _MIN_ENTITIES
        if _count_repeated_codes(read_codes(table, name, rows), min_codes) is not None:
            yield name


def read_codes(table: Table, name: str, rows: Ints) -> Floats:
    """A column's values in these rows, with a number for each category."""
    column = table.columns[name][rows]
    if column.dtype == pl.String:
        column = column.rank("dense").cast(pl.Float64)
    return as_floats(column)


def _may_hold_codes(table: Table, name: str) -> bool:
    """A sentence that repeats is a stock phrase or a copy, where a name that does is a person."""
    if table.type_of(name) == "datetime":
        return False
    return not (table.holds_text(name) and are_sentences(table.columns[name].unique()))


def _count_repeated_codes(values: Floats, min_codes: int) -> Ints | None:
    """The rows of each value, or None unless the values are whole numbers, are enough, and repeat."""
    known = values[~np.isnan(values)]
    if (known != known.round()).any():
        return None
    sizes = np.unique(known, return_counts=True)[1]
    has_repeats = sizes[sizes > 1].sum() >= _MIN_REPEATED_SHARE * len(values)
    return sizes if len(sizes) >= min_codes and has_repeats else None


class _Pairs:
    """Pairs of rows that are neighbours in the order of one column: `within` one of its values, or `between` two."""

    def __init__(self, values: Floats) -> None:
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(values)))
        order = shuffled[np.argsort(values[shuffled], kind="stable")]
        pairs = np.array([order[:-1], order[1:]])  # (2, pairs)
        is_within = values[pairs[0]] == values[pairs[1]]
        self.within: Ints = pairs[:, is_within]
        self.between: Ints = pairs[:, ~is_within]


class _EntityFinder:
    def __init__(self, table: Table, labels: Labels, columns: Collection[str]) -> None:
        self._table = table
        self._is_positive = labels.codes == len(labels.classes) - 1
        self._compared = list(columns)[:_MAX_COMPARED_COLUMNS]
        self._values = cache(partial(read_codes, table, rows=labels.rows))

    def examine(self, name: str) -> FoundEntities | None:
        """Returns what the column says of entities, or None if it names none."""
        column_type = self._table.type_of(name)
        is_named = names.names_an_entity(name)
        if not _may_hold_codes(self._table, name):
            return None
        values = self._values(name)
        sizes = _count_repeated_codes(values, _MIN_ENTITIES if is_named else _MIN_UNNAMED_ENTITIES)
        if sizes is None:
            return None

        pairs = _Pairs(values)
        pairs.within = self._without_copies(name, pairs.within)
        if pairs.within.shape[1] < _MIN_REPEATED_SHARE * len(values) / 2:
            return None
        correlation, standard_error = _label_correlation(pairs, self._is_positive)
        is_described = self._is_described(name, pairs)
        shares_labels = correlation >= SIGNIFICANT_Z * standard_error
        is_identifier = is_named or column_type == "category"
        if is_identifier:
            is_entity = is_named or is_described or shares_labels
        else:
            is_entity = is_described or (shares_labels and correlation >= _ENTITY_LABEL_CORRELATION / 2)
        if not is_entity:
            return None
        outlook, evidence = _judge(name, values, sizes, correlation if shares_labels else 0, is_described=is_described)
        return FoundEntities(name, outlook, evidence, is_named, is_identifier, correlation)

    def _without_copies(self, name: str, pairs: Ints) -> Ints:
        """Drops pairs of rows that are the same in every column. They say nothing of an unnamed one."""
        if names.names_an_entity(name):
            return pairs
        copies = np.arange(pairs.shape[1])
        for other in self._compared:
            first, second = self._values(other)[pairs[:, copies]]
            copies = copies[(first == second) | (np.isnan(first) & np.isnan(second))]
        return np.delete(pairs, copies, axis=1)

    def _is_described(self, name: str, pairs: _Pairs) -> bool:
        """Whether another column is as constant for each value as a person's age, and does not follow from it."""
        for other in self._compared:
            values = self._values(other)
            if (
                _agreement(values, pairs.within) >= _MIN_AGREEMENT_WITHIN
                and _agreement(values, pairs.between) <= _MAX_AGREEMENT_BETWEEN
                and abs(rank_correlation(self._values(name), values)) < _MAX_DERIVED_CORRELATION
            ):
                return True
        return False


def _agreement(values: Floats, pairs: Ints) -> float:
    first, second = values[pairs[:, :: 1 + pairs.shape[1] // _MAX_PAIRS]]
    return float(np.mean(first == second))


def _label_correlation(pairs: _Pairs, is_positive: Flags) -> tuple[float, float]:
    """Returns how much more two labels correlate within a value than between two neighbours, and its standard error."""

    def correlate(rows: Ints) -> tuple[float, float]:
        first, second = is_positive[rows]
        rate = np.mean([first, second])
        if not 0 < rate < 1:
            return 0.0, np.inf
        correlation = (np.mean(first & second) - rate**2) / (rate * (1 - rate))
        # Where pairs of positives are rare, one more or less moves the correlation by more than the normal error.
        one_pair = 1 / (len(first) * rate * (1 - rate))
        return float(correlation), float(1 / np.sqrt(len(first)) + one_pair / 2)

    within, standard_error = correlate(pairs.within)
    between, _ = correlate(pairs.between)
    return within - max(between, 0), standard_error


def _judge(name: str, values: Floats, sizes: Ints, correlation: float, *, is_described: bool) -> tuple[Outlook, str]:
    """Says whether live rows will be of new entities, and why."""
    is_subject = names.has_word(name, names.SUBJECT)
    runs = 1 + np.count_nonzero(values[1:] != values[:-1])
    is_contiguous = runs - np.isnan(values).sum() <= _MAX_CONTIGUOUS_RUNS * len(sizes)
    has_heavy_tail = sizes.var() / sizes.mean() ** 2 > _HEAVY_TAIL
    is_large = sizes @ sizes / sizes.sum() >= _LARGE_ENTITY_ROWS

    if names.has_word(name, names.SHARED) and not is_subject:
        return "known", "its name suggests something that many rows share"
    if names.has_word(name, names.ONE_OFF_SUBJECT):
        return "new", "its name suggests that each comes once"
    if sizes.var() < _EVEN_DISPERSION * sizes.mean() and sizes.mean() >= 2:
        return "new", "each has about the same number of rows"
    if has_heavy_tail and is_large and not is_contiguous:
        return "known", "a few of them have most of the rows, all through the file"
    # So many rows of something that is not named as a subject may as well be those of a product or a place.
    outlook: Outlook = "unknown" if sizes.mean() >= _LARGE_ENTITY_ROWS and not is_subject else "new"
    if correlation >= _ENTITY_LABEL_CORRELATION:
        return outlook, "the rows of one nearly always have the same label"
    if is_described and not has_heavy_tail:
        return outlook, "other columns describe each one"
    if is_large and not is_contiguous and not is_subject:
        return "known", "each has many rows, all through the file"
    return "unknown", "the file cannot tell whether they will come again"
