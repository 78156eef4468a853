"""Reads CSV and its kin, with every cell as text, and refuses rows that would be misread."""

from __future__ import annotations

import re
from bisect import bisect
from dataclasses import replace
from statistics import mode

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip, quote
from breakeven.tables.csv_cells import MAX_FOOTER_ROWS, Grid, read_grid
from breakeven.tables.csv_layout import SAMPLE_ROWS, Layout
from breakeven.tables.csv_rows import Row, count_filled
from breakeven.tables.escaping import unescape_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, empty_rows_warning, place_parts
from breakeven.tables.row_roles import figure_columns, is_figure, looks_like_footer, may_be_footer

_LINE_END = re.compile(r"\r\n|\r|\n")
_UNUSUAL_DELIMITERS = {" ": "space", ":": ":", "~": "~", "^": "^"}  # each with its spelling as an option


def read_delimited(text: str, options: ReadOptions, layout: Layout | None = None) -> RawTable:
    """Reads a delimited file. A sheet, or a part of a larger file, is given its `layout`."""
    layout = layout or Layout.of(text, options)
    grid = read_grid(text, layout, options)
    if options.quoting is None:
        _check_no_rows_merged(grid, layout)
    empty_rows = [row for row in _find_empty_rows(grid.frame) if row not in grid.ragged]
    grid = _without_rows(grid, empty_rows)
    if options.skip_footer:
        row_count = grid.frame.height
        grid = _without_rows(grid, list(range(max(row_count - options.skip_footer, 0), row_count)))
    faults = _find_faults(grid, layout, options)

    header = layout.header
    frame = grid.frame
    has_apostrophe = "'" in text or "'" in "".join(header)  # a part of a file has its header only in the layout
    if has_apostrophe and layout.dialect.row_unit == "line":  # a sheet's text needs no escape, and has none
        header, frame = unescape_table(header, frame)
    table = RawTable.of(header, frame, decimal="." if layout.dialect.delimiter == "," else None)
    table.row_unit = layout.dialect.row_unit
    table.row_numbers = grid.numbers
    table.faults = faults
    rows_after_gaps = {row - empty_before for empty_before, row in enumerate(empty_rows)}
    table.gaps = sorted(row for row in rows_after_gaps if row < table.rows)
    if empty_rows:
        table.warnings.append(empty_rows_warning(len(empty_rows)))
    for title in layout.titles:
        cause = f"The line {quote(title)} above the header was left out."
        table.warnings.append(Notice("title_left_out", cause, parts={"value": clip(title)}))
    if options.delimiter is None and table.row_unit == "line":
        table.warnings += _warn_of_delimiter(grid, layout)
    return table


def read_sheet(text: str, options: ReadOptions) -> RawTable:
    """Reads a sheet that was written as plain CSV, from its row `options.lines_before + 1` on."""
    return read_delimited(text, options, Layout.of_sheet(text, options))


def _find_empty_rows(frame: pl.DataFrame) -> list[int]:
    """The rows of nothing but delimiters, as a spreadsheet saves them. In a lone column, `""` is a missing value."""
    if frame.width < 2:
        return []
    first_column, *other_columns = frame.get_columns()
    rows = _is_blank(first_column).arg_true()
    for column in other_columns:
        if rows.is_empty():
            break
        rows = rows.filter(_is_blank(column[rows]))
    return rows.to_list()


def _is_blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") == ""


def _without_rows(grid: Grid, rows: list[int]) -> Grid:
    """The grid without `rows`, which are in order. The others are indexed anew."""
    if not rows:
        return grid
    is_kept = np.ones(grid.frame.height, bool)
    is_kept[rows] = False
    numbers = grid.numbers
    if isinstance(numbers, range):
        numbers = np.arange(numbers.start, numbers.stop)
    ragged = {index - bisect(rows, index): row for index, row in grid.ragged.items() if is_kept[index]}
    return replace(grid, frame=grid.frame.filter(is_kept), numbers=numbers[is_kept], ragged=ragged, multiline=[])


def _cells_of(grid: Grid, index: int) -> list[str]:
    if index in grid.ragged:
        return grid.ragged[index].cells
    return [cell or "" for cell in grid.frame.row(index)]


def _check_no_rows_merged(grid: Grid, layout: Layout) -> None:
    """Refuses a file in which quoted cells of several lines could as well be whole rows between stray quotes.

    It takes all such cells to be like that, or one whose lines have figures just where the other rows do.
    """
    header_line_ends = len(_LINE_END.findall("".join(layout.header)))
    if header_line_ends and layout.dialect.row_unit == "line" and _could_be_whole_rows(layout.header, layout):
        raise _ambiguous_quote(layout.header, layout.lines_before - header_line_ends)
    if not grid.multiline:
        return
    if all(_could_be_whole_rows(_cells_of(grid, index), layout) for index in grid.multiline):
        merged_row: int | None = grid.multiline[0]
    else:
        merged_row = _find_merged_records(grid, layout)
    if merged_row is not None:
        raise _ambiguous_quote(_cells_of(grid, merged_row), int(grid.numbers[merged_row]))


def _ambiguous_quote(cells: list[str], line: int) -> InvalidInput:
    cell = next(cell for cell in cells if _LINE_END.search(cell))
    return InvalidInput(
        "ambiguous_quote",
        f"A quote on line {line} is closed only on a later line, and what it encloses looks like rows: {quote(cell)}.",
        remedy="If quotes in this file are plain text, say so with ?quoting=none. "
        "If that is one cell, say so with ?quoting=doubled.",
        parts={"line": line, "option": "quoting"},
    )


def _could_be_whole_rows(cells: list[str], layout: Layout) -> bool:
    """Whether most lines of a row would have the header's cells, if the quotes around its line ends were text."""
    delimiter = layout.dialect.delimiter
    text = delimiter.join(cell if _LINE_END.search(cell) else "_" for cell in cells)
    lines = [line for line in _LINE_END.split(text) if line]
    width = len(layout.header)
    whole_rows = [
        line for line in lines if width - 1 in (line.count(delimiter), line.removesuffix(delimiter).count(delimiter))
    ]
    return len(lines) > 1 and 2 * len(whole_rows) > len(lines)


def _find_merged_records(grid: Grid, layout: Layout) -> int | None:
    """The first row of several lines of which each, if its quotes were text, would be like the file's records."""
    delimiter = layout.dialect.delimiter
    width = len(layout.header)
    columns = figure_columns([_cells_of(grid, index) for index in range(min(grid.frame.height, SAMPLE_ROWS))])
    if len(columns) < 2:  # free text has one figure in the right place too often
        return None
    has_enough_delimiters = pl.all().str.count_matches(delimiter, literal=True) >= width - 1
    is_suspect = grid.frame[grid.multiline].select(pl.any_horizontal(has_enough_delimiters)).to_series()
    for position in np.flatnonzero(is_suspect):
        index: int = grid.multiline[position]
        rows = [line.split(delimiter) for line in _LINE_END.split(delimiter.join(_cells_of(grid, index)))]
        if all(len(row) == width and all(is_figure(row[column]) for column in columns) for row in rows):
            return index
    return None


def _find_faults(grid: Grid, layout: Layout, options: ReadOptions) -> dict[int, str]:
    """By index, what is wrong with each ragged row, note and total. Unless those are reported, the first is raised."""
    row_count = grid.frame.height
    footer_rows = 0 if options.skip_footer is not None or grid.is_cut_short else _count_footer_rows(grid)
    faults = {}
    for index in sorted({*grid.ragged, *range(row_count - footer_rows, row_count)}):
        is_in_footer = index >= row_count - footer_rows
        if index in grid.ragged:
            error = _ragged_row(grid.ragged[index], layout, footer_rows if is_in_footer else 0, is_first=index == 0)
        else:
            error = _footer_row(grid, index, layout, footer_rows)
        if not options.reports_bad_rows:
            raise error
        faults[index] = error.detail
    return faults


def _count_footer_rows(grid: Grid) -> int:
    """How many of the last rows are ragged, or look like notes or totals."""
    row_count = grid.frame.height
    count = 0
    for index in reversed(range(max(row_count - MAX_FOOTER_ROWS, 1), row_count)):
        if index not in grid.ragged and not _is_footer(grid, index):
            break
        count += 1
    return count


def _is_footer(grid: Grid, index: int) -> bool:
    cells = _cells_of(grid, index)
    if not may_be_footer(cells):
        return False
    rows = [_cells_of(grid, above) for above in range(min(index, SAMPLE_ROWS))]
    while rows and may_be_footer(rows[-1]):  # in a short file, the sample reaches into the footer
        rows.pop()
    return looks_like_footer(cells, rows)


def _footer_row(grid: Grid, index: int, layout: Layout, footer_rows: int) -> InvalidInput:
    unit = layout.dialect.row_unit
    number = int(grid.numbers[index])
    return InvalidInput(
        "footer_row",
        f"{unit.capitalize()} {number} is {quote(_cells_of(grid, index), width=200)}, which looks like a note or a "
        "total under the table.",
        remedy=f"Leave it out with ?skip_footer={footer_rows}. If it is a record, say so with ?skip_footer=0.",
        parts=place_parts(unit, number) | {"option": "skip_footer"},
    )


def _ragged_row(row: Row, layout: Layout, footer_rows: int, *, is_first: bool) -> InvalidInput:
    """`footer_rows` is the size of the footer that the row may belong to, or 0."""
    header = layout.header
    cells = row.cells
    parts: dict[str, object] = {"line": row.number, "cells": len(cells), "header_cells": len(header)}
    remedy = "Put quotes around a cell that holds the delimiter, and give each row all of its cells."
    if is_first and count_filled(cells) > len(header):
        remedy += (
            " If the header lacks a name, as it does for R's row names, give all the names with ?column_names=a,b,c"
            f" and ?header_row={layout.lines_before}."
        )
        parts["option"] = "column_names"
    elif footer_rows:
        remedy += f" If it is a note or a total under the table, leave it out with ?skip_footer={footer_rows}."
        parts["option"] = "skip_footer"
    elif any("\n" in cell or layout.dialect.delimiter in cell for cell in cells):
        remedy += " If quotes in this file are plain text, say so with ?quoting=none."
        parts["option"] = "quoting"
    where = f"it ends before {quote(header[len(cells)])}" if len(cells) < len(header) else f"past {quote(header[-1])}"
    cause = (
        f"Line {row.number} is {quote(cells, width=200)}: "
        f"the header has {len(header)} cells, and it has {len(cells)} ({where})."
    )
    return InvalidInput("ragged_row", cause, remedy=remedy, parts=parts)


def _warn_of_delimiter(grid: Grid, layout: Layout) -> list[Notice]:
    """A warning if spaces were taken for the delimiter, or if a lone column seems to be several."""
    if layout.dialect.delimiter == " ":
        cause = "Spaces were taken to separate the columns."
        remedy = "If the file has one column, read it with ?delimiter=comma."
        return [Notice("spaces_as_delimiter", cause, remedy=remedy, parts={"option": "delimiter"})]
    if len(layout.header) > 1:
        return []
    lines = [layout.header[0], *grid.frame.to_series().head(SAMPLE_ROWS).drop_nulls()]
    for delimiter, spelling in _UNUSUAL_DELIMITERS.items():
        widths = [count_filled(line.split(delimiter)) for line in lines]
        usual_width = mode(widths)
        if min(widths[0], usual_width) > 1 and 2 * widths.count(usual_width) > len(widths):
            cause = "The file was read as one column."
            remedy = f"If it has several, read it with ?delimiter={spelling}."
            return [Notice("one_column", cause, remedy=remedy, parts={"option": "delimiter", "value": spelling})]
    return []
