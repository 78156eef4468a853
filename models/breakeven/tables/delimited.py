"""Reads CSV and its kin, with every cell as text.

polars reads a regular file. Any other is first rewritten as one, by a slow reader that says what is wrong with a row.
"""

from __future__ import annotations

import csv
import io
from bisect import bisect

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip, quote
from breakeven.tables.csv_layout import Layout, RowReader, count_filled
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, empty_rows_warning

_ZLIB_MAGIC = (b"x\x01", b"x^", b"x\xda")


def read_delimited(text: str, options: ReadOptions, layout: Layout | None = None) -> RawTable:
    """Reads a delimited file. A part of a larger file is given that file's `layout`."""
    layout = layout or Layout.of(text)
    lines = text.count("\n") + _count_lone_returns(text)
    options.check_shape(lines - 1, len(layout.header))
    faults: dict[int, str] = {}
    frame = _read_if_regular(text, layout)
    if frame is None:
        regular_text, faults = _rewrite_as_regular(text, layout, options)
        frame = _parse(regular_text, skip_lines=1, delimiter=",", width=len(layout.header))
    empty_rows = [row for row in _find_empty_rows(frame) if row not in faults]
    if empty_rows:
        frame = frame.filter(pl.repeat(True, len(frame), eager=True).scatter(empty_rows, False))
    table = RawTable.of(layout.header, frame, decimal="." if layout.delimiter == "," else None)
    if empty_rows:
        table.warnings.append(empty_rows_warning(len(empty_rows)))
    for title in layout.titles:
        table.warnings.append(
            Notice(
                "title_left_out",
                f"The line {quote(title)} above the header was left out.",
                parts={"value": clip(title)},
            )
        )
    # Rows are numbered anew, without the empty ones.
    rows_after_gaps = {row - empty_before for empty_before, row in enumerate(empty_rows)}
    table.gaps = sorted(row for row in rows_after_gaps if row < len(frame))
    table.faults = {row - bisect(empty_rows, row): detail for row, detail in faults.items()}
    return table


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


def _count_lone_returns(text: str) -> int:
    """How many lines end in a carriage return alone, as on an old Mac."""
    if "\r" not in text:
        return 0
    return text.count("\r") - text.count("\r\n")


def _parse(text: str, *, skip_lines: int, delimiter: str, width: int) -> pl.DataFrame:
    schema = {str(index): pl.String for index in range(width)}
    return pl.read_csv(
        text.encode(), has_header=False, skip_lines=skip_lines, separator=delimiter, schema=schema, raise_if_empty=False
    )


def _read_if_regular(text: str, layout: Layout) -> pl.DataFrame | None:
    """The rows as polars reads them; None where it fails, or may have misread."""
    has_quotes = text.find('"', layout.start) >= 0
    has_space_before_quote = has_quotes and f'{layout.delimiter} "' in text
    header_ends_in_newline = text.endswith("\n", 0, layout.start)
    looks_compressed = text[:2].encode().startswith(_ZLIB_MAGIC)  # to polars, as a header such as x^2 does
    if _count_lone_returns(text) or has_space_before_quote or not header_ends_in_newline or looks_compressed:
        return None
    if text.endswith(("\n\n", "\n\r\n")):
        text = text.rstrip("\r\n") + "\n"
    header_lines = text.count("\n", 0, layout.start)
    try:
        frame = _parse(text, skip_lines=header_lines, delimiter=layout.delimiter, width=len(layout.header))
    except pl.exceptions.PolarsError:
        return None
    # polars pads blank lines and short rows with nulls, without a word. Then the text has too few delimiters.
    if frame.to_series(-1).has_nulls():
        delimiters = text.count(layout.delimiter, layout.start)
        if has_quotes:  # those inside cells separate nothing
            delimiters -= sum(frame.select(pl.all().str.count_matches(layout.delimiter, literal=True).sum()).row(0))
        if delimiters != frame.height * (frame.width - 1):
            return None
    return frame


def _rewrite_as_regular(text: str, layout: Layout, options: ReadOptions) -> tuple[str, dict[int, str]]:
    """The rows as plain CSV under one line, without blank lines and trailing delimiters; and the faults by row.

    A ragged row is an error, unless the options report bad rows: then it is left empty, and has a fault.
    """
    reader = RowReader(text, layout.delimiter, layout.start, options.lines_before)
    width = len(layout.header)
    faults = {}
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(range(width))
    rows = (row for row in reader if len(row) >= width or count_filled(row))
    for index, row in enumerate(rows):
        if len(row) >= width and not count_filled(row[width:]):
            writer.writerow(row[:width])
            continue
        error = _ragged_row(row, layout.header, reader.line_number)
        if not options.reports_bad_rows:
            raise error
        faults[index] = error.detail
        writer.writerow([""] * width)
    return output.getvalue(), faults


def _ragged_row(row: list[str], header: list[str], line: int) -> InvalidInput:
    where = f"it ends before {quote(header[len(row)])}" if len(row) < len(header) else f"past {quote(header[-1])}"
    return InvalidInput(
        "ragged_row",
        f"Line {line} is {quote(row, width=200)}: the header has {len(header)} cells, and it has {len(row)} ({where}).",
        remedy="Put quotes around a cell that holds the delimiter, and remove notes and totals.",
        parts={"line": line, "cells": len(row), "header_cells": len(header)},
    )
