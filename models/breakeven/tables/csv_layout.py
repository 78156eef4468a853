"""Finds a delimited file's layout: its delimiter, its header, and any titles above that."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from breakeven.errors import InvalidInput, quote
from breakeven.tables.csv_rows import LINE, Dialect, Row, RowReader, count_filled
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RowUnit, place_parts
from breakeven.tables.row_roles import figure_columns, looks_like_header, looks_like_record

SAMPLE_ROWS = 60

_USUAL_DELIMITERS = ",;\t|"
# Excel takes a first line such as `sep=;` to name the delimiter.
_SEP_LINE = re.compile(r'"?sep=(?P<delimiter>[,;\t|])"?[,;\t|]*(?:\r\n|\r|\n)', re.IGNORECASE)


class Layout(NamedTuple):
    """How a delimited file is laid out.

    `start` is the position in its text of the first row under the header, and `lines_before` the number of lines or
    sheet rows above that row.
    """

    dialect: Dialect
    header: list[str]
    titles: list[str]
    start: int
    lines_before: int

    @classmethod
    def of(cls, text: str, options: ReadOptions) -> Layout:
        """The layout of a file, from the start of its text."""
        sep_line = _SEP_LINE.match(text)
        lines_before = 1 if sep_line else 0
        if options.header_row:
            lines_before = max(options.header_row - 1, lines_before)
        start = max((line.end() for line in islice(LINE.finditer(text), lines_before)), default=0)
        dialect = Dialect(",", options.quoting or "doubled")
        delimiter = options.delimiter or (sep_line["delimiter"] if sep_line else _find_delimiter(text, dialect, start))
        dialect = dialect._replace(delimiter=delimiter)
        return _find_header(text, _sample(RowReader(text, dialect, start, lines_before)), dialect, options)

    @classmethod
    def of_sheet(cls, text: str, options: ReadOptions) -> Layout:
        """The layout of a sheet that was written as plain CSV, from its row `options.lines_before + 1` on."""
        dialect = Dialect(",", row_unit="sheet row")
        rows = RowReader(text, dialect, lines_before=options.lines_before)
        return _find_header(text, _sample(rows, first_number=options.header_row or 0), dialect, options)

    def of_later_part(self, lines_before: int) -> Layout:
        """The layout of a text that holds later rows of the same file, and no header."""
        return self._replace(titles=[], start=0, lines_before=lines_before)


def _sample(rows: RowReader, *, first_number: int = 0) -> list[Row]:
    """The first rows that are not empty."""
    filled_rows = (row for row in rows if row.number >= first_number and "".join(row.cells).strip())
    return list(islice(filled_rows, SAMPLE_ROWS))


def _find_delimiter(text: str, dialect: Dialect, start: int) -> str:
    """The usual delimiter that cuts the first rows most evenly; or a space, if the first line has none of them."""
    lines = [line.group() for line in islice(LINE.finditer(text, start), SAMPLE_ROWS)]
    first_line = next((line for line in lines if line.strip()), "")
    has_usual_delimiter = any(delimiter in first_line for delimiter in _USUAL_DELIMITERS)
    if not has_usual_delimiter and _is_cut_by_spaces(text, dialect, start):
        return " "
    head = "".join(lines)
    candidates = [delimiter for delimiter in _USUAL_DELIMITERS if delimiter in head] or [","]
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda delimiter: _rate_delimiter(text, dialect._replace(delimiter=delimiter), start))


def _rate_delimiter(text: str, dialect: Dialect, start: int) -> tuple[int, int]:
    """How many of the first rows a delimiter cuts into the same number of cells, and that number. More is better."""
    rows_by_width: Counter[int] = Counter()
    with suppress(InvalidInput):  # under a wrong delimiter, quotes may seem unclosed
        for row in islice(RowReader(text, dialect, start), SAMPLE_ROWS):
            if len(row.cells) > 1:
                rows_by_width[len(row.cells)] += 1
    return max(((rows, width) for width, rows in rows_by_width.items()), default=(0, 0))


def _is_cut_by_spaces(text: str, dialect: Dialect, start: int) -> bool:
    """Whether spaces cut the first rows into three or more columns, some of figures. Two may be a date and its time."""
    try:
        rows = _sample(RowReader(text, dialect._replace(delimiter=" "), start))
    except InvalidInput:
        return False
    widths = {count_filled(row.cells) for row in rows}
    is_even = len(widths) == 1 or _has_row_names(text, rows)
    return is_even and min(widths) > 2 and bool(figure_columns([row.cells for row in rows[1:]]))


def _find_header(text: str, rows: list[Row], dialect: Dialect, options: ReadOptions) -> Layout:
    """The header is the row that the options name, or else the first that is not a title."""
    if options.header_row and (not rows or rows[0].number != options.header_row):
        raise InvalidInput(
            "no_header",
            f"There is no header on {dialect.row_unit} {options.header_row}, which is empty or past the end.",
            remedy=f"Give the number of the header's {dialect.row_unit}, counting from 1.",
            parts=place_parts(dialect.row_unit, options.header_row) | {"option": "header_row"},
        )
    if not rows:
        raise InvalidInput("empty_file", "The file is empty.", remedy="Send a header row and rows under it.")
    if options.header_row == 0 or (options.header_row is None and options.column_names):
        return _layout_without_header(rows, dialect, options)

    title_count = 0 if options.header_row else _count_titles([row.cells for row in rows])
    titles = rows[:title_count]
    rows = rows[title_count:]
    header = rows[0]
    names = ["", *header.cells] if _has_row_names(text, rows) else header.cells
    if options.header_row is None:
        _check_header(header._replace(cells=names), rows[1:], dialect.row_unit, options)
    header_lines = 1 if dialect.row_unit == "sheet row" else len(LINE.findall(text, header.start, header.end))
    lines_before = header.number - 1 + header_lines
    return Layout(dialect, list(options.column_names) or names, _as_titles(titles), header.end, lines_before)


def _layout_without_header(rows: list[Row], dialect: Dialect, options: ReadOptions) -> Layout:
    """Columns have the stated names, or else numbered ones. Only a lone cell above wider rows is a title."""
    title_count = next((index for index, row in enumerate(rows) if len(row.cells) > 1), 0)
    first_row = rows[title_count]
    if options.header_row is None:
        _check_no_header(first_row, rows[title_count + 1 :], dialect.row_unit, options)
    names = list(options.column_names)
    if not names:
        width = len(first_row.cells)
        while width > 1 and not first_row.cells[width - 1].strip() and dialect.delimiter == " ":
            width -= 1  # spaces at the end of a line separate nothing
        names = [f"column_{number}" for number in range(1, width + 1)]
    return Layout(dialect, names, _as_titles(rows[:title_count]), first_row.start, first_row.number - 1)


def _as_titles(rows: list[Row]) -> list[str]:
    return [" ".join(cell for cell in row.cells if cell) for row in rows]


def _count_titles(rows: list[list[str]]) -> int:
    """How many rows stand above the header."""
    widths = [count_filled(row) for row in rows]
    usual_width = sorted(widths, reverse=True)[len(widths) // 10]  # the 90th percentile: ragged rows are reported later
    count = next(index for index, row in enumerate(rows) if not _is_short_title(row, usual_width))
    widest = widths.index(max(widths))
    if widest <= count:
        return count
    lacks_only_index_name = not rows[count][0].strip() and widths[count] == widths[widest] - 1
    if not lacks_only_index_name and _heads_the_rows(rows[widest], rows[widest + 1 :]):
        return widest
    return count


def _is_short_title(row: list[str], usual_width: int) -> bool:
    """Whether a row fills under half of the usual cells, or only the first of several."""
    filled = count_filled(row)
    fills_only_first = filled == 1 and row[0].strip() != ""
    return 2 * filled < usual_width or (fills_only_first and usual_width > 1)


def _heads_the_rows(row: list[str], rows_below: list[list[str]]) -> bool:
    """Whether a row that is wider than all above it is the header, and not a ragged record."""
    if not looks_like_header(row, rows_below) or len(rows_below[0]) < count_filled(row):
        return False
    return bool(figure_columns(rows_below)) or count_filled(rows_below[0]) == count_filled(row)


def _has_row_names(text: str, rows: list[Row]) -> bool:
    """Whether each row starts with a quoted name of its own that the header leaves out, as R's write.table has it."""
    if len(rows) < 2 or not all(text.startswith('"', row.start) for row in rows):
        return False
    header, *records = rows
    if any(len(row.cells) != len(header.cells) + 1 for row in records):
        return False
    ends_in_delimiters = 2 * len([row for row in records if row.cells[-1].strip()]) <= len(records)
    return not ends_in_delimiters and len({row.cells[0] for row in records}) == len(records)


def _check_header(header: Row, rows_below: list[Row], unit: RowUnit, options: ReadOptions) -> None:
    """Refuses a header that looks like a record, and a first record that looks like a header."""
    records = [row.cells for row in rows_below]
    if looks_like_record(header.cells, records):
        raise InvalidInput(
            "no_header",
            f"The file seems to have no header: {unit} {header.number} is {quote(header.cells, width=200)}, "
            "like the rows under it.",
            remedy="If it has none, say so with ?header_row=0, or name its columns with ?column_names=a,b,c. "
            f"If these are the names, say so with ?header_row={header.number}.",
            parts=place_parts(unit, header.number) | {"option": "header_row"},
        )
    if options.reports_bad_rows or not records or records[0] == header.cells:
        return
    if looks_like_header(records[0], records[1:]) and _count_names_over_figures(records, options) > 1:
        second = rows_below[0]
        raise InvalidInput(
            "two_headers",
            f"The file seems to have two headers: {unit} {header.number} is {quote(header.cells, width=100)}, and "
            f"{unit} {second.number} is {quote(second.cells, width=100)}.",
            remedy=f"Take the names from the second with ?header_row={second.number}; to use others, add "
            f"?column_names=a,b,c. If the second is a record, say so with ?header_row={header.number}.",
            parts=place_parts(unit, second.number) | {"option": "header_row"},
        )


def _check_no_header(first_row: Row, rows_below: list[Row], unit: RowUnit, options: ReadOptions) -> None:
    """Refuses a file that was given names for its columns, and seems to have its own."""
    rows = [row.cells for row in (first_row, *rows_below)]
    if looks_like_header(rows[0], rows[1:]) and _count_names_over_figures(rows, options) > 0:
        raise InvalidInput(
            "two_headers",
            f"The columns were given names, and {unit} {first_row.number} looks like a header too: "
            f"{quote(first_row.cells, width=200)}.",
            remedy=f"Replace it with ?header_row={first_row.number}. If it is a record, say so with ?header_row=0.",
            parts=place_parts(unit, first_row.number) | {"option": "header_row"},
        )


def _count_names_over_figures(rows: list[list[str]], options: ReadOptions) -> int:
    """How many of the first row's cells stand above a column of figures, and are not stated to mean no value."""
    no_value = {"", *(word.casefold() for word in options.missing)}
    cells = [rows[0][column] for column in figure_columns(rows[1:]) if column < len(rows[0])]
    return len([cell for cell in cells if cell.strip().casefold() not in no_value])
