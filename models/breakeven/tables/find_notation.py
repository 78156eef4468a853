"""Works out the notation of each column of a table that has just been read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

from msgspec.structs import replace

from breakeven._base.lazy_imports import pl
from breakeven.tables.cells import Cells
from breakeven.tables.missing import NO_NUMBER_WORDS
from breakeven.tables.notation import PLAIN, Notation
from breakeven.tables.options import DateOrder, DecimalMark
from breakeven.tables.spelling import key_of


def find_notations(cells: Cells, columns: Mapping[str, pl.Series]) -> dict[str, Notation]:
    """The notation of each of `columns` that has one. They are the values that `cells` has read, row for row."""
    marks = {spelling for (_, aspect), spelling in cells.interpretations.items() if aspect == "spelling"} & {".", ","}
    is_file_in_commas = cells.options.decimal == "," or (marks == {","} and cells.table.decimal is None)
    notations = {}
    for name, values in columns.items():
        notation = Notation(missing=_missing_words(cells, name, values))
        has_written_numbers = False
        if values.dtype == pl.Float64 and cells.table.columns[name].dtype == pl.String:
            notation = _with_mark_and_unit(notation, cells, name, is_file_in_commas=is_file_in_commas)
            has_written_numbers = not cells.readings(name).is_plain
        elif values.dtype == pl.Datetime:
            order = cells.options.date_order or cells.interpretations.get((key_of(name), "spelling"))
            notation = replace(notation, date_order=cast(DateOrder | None, order))
        if notation != PLAIN or has_written_numbers:
            notations[name] = notation
    return notations


def _missing_words(cells: Cells, name: str, values: pl.Series) -> tuple[str, ...]:
    """The stated words for no value, and those of the usual ones that the column holds."""
    words = {word.strip() for word in cells.stated_missing_words(name)}
    column = cells.table.columns[name]
    if column.dtype == pl.String and values.null_count() > column.null_count():
        held_keys = {key_of(word) for word in column.filter(values.is_null()).drop_nulls().unique()}
        words |= held_keys.intersection(NO_NUMBER_WORDS) - {key_of(word) for word in words}
    return tuple(sorted(words - {""}))


def _with_mark_and_unit(notation: Notation, cells: Cells, name: str, *, is_file_in_commas: bool) -> Notation:
    """Adds what a column of numbers that were written as text has shown."""
    readings = cells.readings(name)
    mark = cast(DecimalMark | None, cells.interpretations.get((key_of(name), "spelling")))
    if mark is None and is_file_in_commas:
        mark = ","
    if mark == "." and readings.is_plain and not _needs_its_point(cells, name):
        mark = None
    unit = cells.interpretations.get((key_of(name), "unit")) or None
    return replace(notation, unit=unit, decimal=mark, overrules_format=mark == "," and cells.table.decimal == ".")


def _needs_its_point(cells: Cells, name: str) -> bool:
    """Whether a column of plain numbers has one such as 1.125, which alone in a file of this format is ambiguous."""
    return (
        cells.table.decimal is None
        and cells.table.columns[name].str.contains(r"^\s*[-+]?[1-9][0-9]{0,2}\.[0-9]{3}\s*$").any()
    )
