"""Makes the parts of a run read each column alike: with one decimal mark, one date order and one unit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote
from breakeven.tables.cells import Cells
from breakeven.tables.options import ColumnType, ReadOptions
from breakeven.tables.raw import RawTable, find_column

_DECIMAL_MARKS = (".", ",")


class SpellingUsed(NamedTuple):
    """How a part took a column to be written. `aspect` is `unit`, or `spelling` for a decimal mark or a date order."""

    column_key: str
    aspect: str
    value: str


class Candidate(NamedTuple):
    """One way to read a column: a decimal mark or a date order."""

    column_key: str
    spelling: str


class SpellingInDoubt(Exception):
    """A part alone does not show how a column is spelled, or two parts show different things.

    `error` is the one to raise if the whole column does not settle it either.
    """

    def __init__(self, column_key: str, error: InvalidInput) -> None:
        self.column_key = column_key
        self.error = error


class SpellingCheck:
    """Remembers how the parts so far have read each column, and checks the next against them."""

    def __init__(self) -> None:
        self._first_values: dict[tuple[str, str], str] = {}  # by column key and aspect

    def add(self, spellings: set[SpellingUsed]) -> None:
        """Raises `SpellingInDoubt` for another decimal mark or date order, and `InvalidInput` for another unit."""
        for used in sorted(spellings):
            first_value = self._first_values.setdefault((used.column_key, used.aspect), used.value)
            if used.value == first_value:
                continue
            error = _mixed_column_error(used, first_value)
            if used.aspect == "unit":
                raise error
            raise SpellingInDoubt(used.column_key, error)


def count_votes(
    tables: Iterable[RawTable], types_by_key: Mapping[str, ColumnType], options: ReadOptions
) -> Counter[Candidate]:
    """For each way to read these columns: how many of the tables' cells can be read that way."""
    votes: Counter[Candidate] = Counter()
    for table in tables:
        for key, column_type in types_by_key.items():
            name = find_column(key, table.columns)
            if not name or table.columns[name].dtype != pl.String:
                continue
            for spelling, cell_count in Cells(table, options).votes(name, column_type).items():
                votes[Candidate(key, spelling)] += cell_count
    return votes


def elect_spellings(votes: Counter[Candidate]) -> dict[str, str]:
    """By column key: the spelling that reads the most cells. A column whose spellings all tie is left out."""
    votes_by_column: dict[str, Counter[str]] = defaultdict(Counter)
    for candidate, cell_count in votes.items():
        votes_by_column[candidate.column_key][candidate.spelling] = cell_count
    elected = {}
    for column_key, column_votes in votes_by_column.items():
        is_tie = len(set(column_votes.values())) == 1
        if not is_tie:
            elected[column_key] = max(column_votes, key=column_votes.__getitem__)
    return elected


def _mixed_column_error(used: SpellingUsed, first_value: str) -> InvalidInput:
    finding = (
        f"Column {quote(used.column_key)} has {quote(first_value)} in some rows and {quote(used.value)} in later ones"
    )
    parts = {"column": used.column_key[:200], "values": [first_value[:200], used.value[:200]]}
    if used.aspect == "unit":
        remedy = "Write the whole column in one unit."
        return InvalidInput("mixed_units", f"{finding} as its unit.", remedy=remedy, parts=parts)
    if used.value in _DECIMAL_MARKS:
        cause = f"{finding} as its decimal mark."
        option = "decimal"
    else:
        cause = f"{finding} as its date order."
        option = "date_order"
    remedy = f"Name the right one with ?{option}=."
    return InvalidInput("mixed_column", cause, remedy=remedy, parts=parts | {"option": option})
