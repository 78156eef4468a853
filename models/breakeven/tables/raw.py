"""A file's cells under their column names, before their types are decided."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from typing import Literal, NamedTuple, Self

from breakeven._base.arrays import Ints
from breakeven._base.lazy_imports import pl
from breakeven.errors import MAX_FAULTS, Fault, InvalidInput, Notice, TooLarge, invalid_records, quote
from breakeven.tables.options import MAX_NAME_LENGTH, DecimalMark
from breakeven.tables.spelling import key_of

_PANDAS_INDEX_NAME = re.compile(r"Unnamed: 0|__index_level_\d+__")

# What a user finds a row by: its line in a text file, its number in a sheet, or else by counting the rows.
RowUnit = Literal["line", "sheet row", "row"]


class SheetColumn(NamedTuple):
    """A table's column in a workbook: its position there, from 0, and its `sheet_cells`."""

    position: int
    cells: pl.Series

    @property
    def letters(self) -> str:
        """The name that Excel gives the column: A to Z, then AA."""
        letters = ""
        number = self.position + 1
        while number:
            number, letter = divmod(number - 1, len(ascii_uppercase))
            letters = ascii_uppercase[letter] + letters
        return letters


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
    row_unit: RowUnit = "row"
    row_numbers: range | Ints | None = None  # each row's number in that unit; None counts them from 1
    number_columns: set[str] = field(default_factory=set)  # whose text was made of numbers, so that a point is decimal
    json_text: str = field(default="", repr=False)  # the file, if it is JSON: only that shows which cells had quotes
    sheet_columns: dict[str, SheetColumn] = field(default_factory=dict)  # by name, if the file is a workbook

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
            if name == "" or _PANDAS_INDEX_NAME.fullmatch(name):
                table._leave_out_unnamed(number, cells, is_index=number == 1 or name != "")
                continue
            _check_name(name, number, numbers_by_key.get(key_of(name)))
            numbers_by_key[key_of(name)] = number
            table.columns[name] = cells.alias("")
        return table

    def describe_row(self, row: int, column: str | None = None) -> str:
        """Where a user finds a row: "line 7", "sheet row 5", or "row 3" in a format that has neither.

        In a sheet, a `column` adds the cell's address: "sheet row 5 (cell C5)".
        """
        address = self.cell_address(row, column)
        place = f"{self.row_unit} {self._row_numbers()[row]}"
        return place if address is None else f"{place} (cell {address})"

    def row_parts(self, row: int, column: str | None = None) -> dict[str, int | str]:
        """What `describe_row` says, as the parts of an error: `line`, `sheet_row` or `row`, and `cell`."""
        parts: dict[str, int | str] = {**place_parts(self.row_unit, int(self._row_numbers()[row]))}
        address = self.cell_address(row, column)
        return parts if address is None else parts | {"cell": address}

    def cell_address(self, row: int, column: str | None) -> str | None:
        """The address of a column's cell in a workbook, such as C5. None if it is in no workbook."""
        name = None if column is None else find_column(column, self.sheet_columns)
        if name is None:
            return None
        return f"{self.sheet_columns[name].letters}{self._row_numbers()[row]}"

    def locate(self, row: int, detail: str, column: str | None = None) -> str:
        """A sentence about a row, led by the row's line or sheet row if it has one that the sentence leaves out."""
        if self.row_unit == "row" or row in self.faults:
            return detail
        has_address = f"cell {self.cell_address(row, column)}" in detail
        place = self.describe_row(row, None if has_address else column)
        return f"{place[0].upper()}{place[1:]}: {detail}"

    def after_rows(self, rows_before: int) -> Self:
        """The same table as a later part of a larger one. Lines and sheet rows are those of the whole file already."""
        if self.row_unit != "row":
            return self
        return replace(self, row_numbers=range(rows_before + 1, rows_before + self.rows + 1))

    def part(self, start: int, stop: int) -> Self:
        """The rows from `start` up to `stop`, indexed from 0. They are described as they were."""
        faults = {row - start: detail for row, detail in self.faults.items() if start <= row < stop}
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        gaps = [row - start for row in self.gaps if start <= row < stop]
        numbers = self._row_numbers()[start:stop]
        sheet_columns = {
            name: column._replace(cells=column.cells[start:stop]) for name, column in self.sheet_columns.items()
        }
        return replace(
            self,
            columns=columns,
            rows=len(numbers),
            faults=faults,
            gaps=gaps,
            row_numbers=numbers,
            sheet_columns=sheet_columns,
        )

    def _row_numbers(self) -> range | Ints:
        return range(1, self.rows + 1) if self.row_numbers is None else self.row_numbers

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


def invalid_rows(table: RawTable, faults: Mapping[int, Fault]) -> InvalidInput:
    """The error for a table's bad rows, given by index. In a file that has lines or sheet rows, it names those."""
    rows = sorted(faults)[:MAX_FAULTS]
    if table.row_unit == "row":
        return invalid_records([faults[row] for row in rows])
    located = [
        faults[row]._replace(detail=table.locate(row, faults[row].detail, field_of(faults[row]))) for row in rows
    ]
    error = invalid_records(located)
    error.cause = located[0].detail
    error.parts |= table.row_parts(rows[0], field_of(faults[rows[0]]))
    return error


def field_of(fault: Fault) -> str | None:
    """The field that a pointer such as `/records/3/amount` names. None if the whole record is at fault."""
    steps = fault.pointer.split("/")
    return steps[3].replace("~1", "/").replace("~0", "~") if len(steps) > 3 else None


def place_parts(unit: RowUnit, number: int) -> dict[str, int]:
    """A line or a row, as the parts of an error."""
    return {unit.replace(" ", "_"): number}


def unreadable_column(rows: int) -> pl.Series:
    """Stands for a column of lists, objects or bytes. It is an error only if it is read.

    Its cells are no UTF-8, so that it stays unreadable when it is sent on as Arrow.
    """
    return pl.repeat(b"\xff", rows, dtype=pl.Binary, eager=True).alias("")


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
