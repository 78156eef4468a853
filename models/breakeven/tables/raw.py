"""A file's cells under their column names, before their types are decided."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, TooLarge, quote
from breakeven.tables.options import MAX_NAME_LENGTH, DecimalMark
from breakeven.tables.spelling import key_of

_PANDAS_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")


@dataclass(kw_only=True)
class RawTable:
    """A file's cells, before their types are decided.

    The series have no names of their own, because polars reads a name such as `*` or `^a$` as a pattern.
    """

    columns: dict[str, pl.Series]
    rows: int
    typed: bool = False  # the file declares its types, so text in it is not a number
    decimal: DecimalMark | None = None  # the mark that its format implies, where the cells do not show one
    warnings: list[Notice] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)  # by row: why its line could not be read
    gaps: list[int] = field(default_factory=list)  # the rows above which empty ones were left out
    is_sparse: bool = False  # a row need not name every column, as in JSON

    @classmethod
    def of(
        cls,
        header: Sequence[str],
        frame: pl.DataFrame,
        *,
        typed: bool = False,
        decimal: DecimalMark | None = None,
    ) -> Self:
        """Names the frame's columns by `header`, which is checked. A row index with no name is left out."""
        table = cls(columns={}, rows=frame.height, typed=typed, decimal=decimal)
        numbers_by_key: dict[str, int] = {}
        for number, (heading, cells) in enumerate(zip(header, frame.get_columns(), strict=True), start=1):
            name = heading.strip()
            if name == "" or name in _PANDAS_INDEX_NAMES:
                table._leave_out_unnamed(number, cells, is_index=number == 1 or name in _PANDAS_INDEX_NAMES)
                continue
            _check_name(name, number, numbers_by_key.get(key_of(name)))
            numbers_by_key[key_of(name)] = number
            table.columns[name] = cells.alias("")
        return table

    def part(self, start: int, stop: int) -> Self:
        """The rows from `start` up to `stop`, numbered from 0."""
        faults = {row - start: detail for row, detail in self.faults.items() if start <= row < stop}
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        gaps = [row - start for row in self.gaps if start <= row < stop]
        return replace(self, columns=columns, rows=min(stop, self.rows) - start, faults=faults, gaps=gaps)

    def _leave_out_unnamed(self, number: int, cells: pl.Series, *, is_index: bool) -> None:
        is_blank = cells.dtype == pl.String and not cells.alias("").str.strip_chars().str.len_bytes().sum()
        if is_blank:  # as after a trailing delimiter
            return
        if not is_index:
            cause = f"Column {number} has values but no name."
            raise InvalidInput(
                "unnamed_column", cause, remedy="Name it in the header.", parts={"column_number": number}
            )
        self.warnings.append(
            Notice(
                "index_left_out",
                f"Column {number} has no name, and was left out as a row index.",
                parts={"column_number": number},
            )
        )


def find_column(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `name` means, whatever its case and outer spaces."""
    key = key_of(name)
    for candidate in names:
        if key_of(candidate) == key:
            return candidate
    return None


def empty_rows_warning(rows: int) -> Notice:
    return Notice("empty_rows", f"Empty rows were left out: {rows:,}.", parts={"rows": rows})


def _check_name(name: str, number: int, earlier_number: int | None) -> None:
    """`earlier_number` is that of a column that has this name already."""
    if len(name) > MAX_NAME_LENGTH:
        raise TooLarge(
            "name_too_long",
            f"The name of column {number}, {quote(name)}, is over {MAX_NAME_LENGTH} characters.",
            remedy="Check that the first row is a header.",
            parts={"column_number": number, "limit": MAX_NAME_LENGTH},
        )
    if earlier_number is not None:
        raise InvalidInput(
            "repeated_header",
            f"Columns {earlier_number} and {number} are both named {quote(name)}.",
            remedy="Give each column a name of its own in the first row.",
            parts={"column": name, "column_numbers": [earlier_number, number]},
        )
