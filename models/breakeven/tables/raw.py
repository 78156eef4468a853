from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, TooLarge, quote
from breakeven.tables.options import MAX_NAME_LENGTH, Decimal
from breakeven.tables.spelling import key_of


@dataclass(kw_only=True)
class RawTable:
    """A file's cells, before their types are settled.

    The series have no names of their own: polars reads a name such as `*` or `^a$` as a pattern.
    `typed` says that the file declares its types, so that text in it is not a number.
    `decimal` is the mark that its format implies, where the cells do not show one.
    `faults` say, by row, why a line could not be read. `gaps` are the rows above which empty ones were left out.
    `is_sparse` says that a row need not name every column.
    """

    columns: dict[str, pl.Series]
    rows: int
    typed: bool = False
    decimal: Decimal | None = None
    warnings: list[str] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)
    gaps: list[int] = field(default_factory=list)
    is_sparse: bool = False

    @classmethod
    def of(
        cls,
        header: Sequence[str],
        frame: pl.DataFrame,
        *,
        typed: bool = False,
        decimal: Decimal | None = None,
    ) -> Self:
        table = cls(columns={}, rows=frame.height, typed=typed, decimal=decimal)
        places: dict[str, int] = {}
        for place, (title, cells) in enumerate(zip(header, frame.get_columns(), strict=True), start=1):
            name = title.strip()
            if name in ("", "Unnamed: 0", "__index_level_0__"):
                table._leave_out_unnamed(place, cells, is_index=place == 1 or bool(name))
                continue
            if len(name) > MAX_NAME_LENGTH:
                raise TooLarge(
                    "name_too_long",
                    f"The name of column {place}, {quote(name)}, is over {MAX_NAME_LENGTH} characters. "
                    "Check that the first row is a header.",
                )
            if (earlier := places.setdefault(key_of(name), place)) != place:
                raise InvalidInput(
                    "repeated_header",
                    f"Columns {earlier} and {place} are both named {quote(name)}. "
                    "Give each column a name of its own in the first row.",
                )
            table.columns[name] = cells.alias("")
        return table

    def part(self, start: int, stop: int) -> Self:
        faults = {row - start: detail for row, detail in self.faults.items() if start <= row < stop}
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        gaps = [row - start for row in self.gaps if start <= row < stop]
        return replace(self, columns=columns, rows=min(stop, self.rows) - start, faults=faults, gaps=gaps)

    def _leave_out_unnamed(self, place: int, cells: pl.Series, *, is_index: bool) -> None:
        if cells.dtype == pl.String and not cells.alias("").str.strip_chars().str.len_bytes().sum():
            return
        if not is_index:
            raise InvalidInput("unnamed_column", f"Column {place} has values but no name. Name it in the header.")
        self.warnings.append(f"Column {place} has no name, and was left out as a row index.")


def find_column(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `name` means, whatever its case and outer spaces."""
    key = key_of(name)
    return next((each for each in names if key_of(each) == key), None)
