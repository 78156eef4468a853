"""Cuts delimited text into cells, and finds the line on which each row starts.

polars reads a regular file. Any other is first rewritten as one, by the slow reader.
"""

from __future__ import annotations

import csv
import io
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from breakeven._base.arrays import Ints
from breakeven._base.lazy_imports import pl
from breakeven.tables.csv_layout import Layout
from breakeven.tables.csv_rows import Dialect, Row, RowReader, count_filled
from breakeven.tables.options import ReadOptions

MAX_FOOTER_ROWS = 10  # so many rows at the end are looked at for notes and totals

_ZLIB_MAGIC = (b"x\x01", b"x^", b"x\xda")
_PIECE_BYTES = 2**17  # scanned at a time, so that it stays in the processor's cache

_Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Grid:
    """The rows under a header, as text, and the line or sheet row of each.

    `ragged` has, by index, the rows with too few or too many cells, which are empty in `frame`. `multiline` has the
    indices of the rows that span several lines. With `is_cut_short`, reading stopped soon after a ragged row.
    """

    frame: pl.DataFrame
    numbers: range | Ints
    ragged: dict[int, Row] = field(default_factory=dict)
    multiline: list[int] = field(default_factory=list)
    is_cut_short: bool = False


def read_grid(text: str, layout: Layout, options: ReadOptions) -> Grid:
    """Reads the rows of `text` that `layout` points to."""
    has_lone_returns = "\r" in text and text.count("\r") > text.count("\r\n")  # as an old Mac ends its lines
    grid = None if has_lone_returns else _read_if_regular(text, layout, options)
    return grid or _read_slowly(text, layout, options)


def _parse(data: bytes, dialect: Dialect, *, skip_lines: int, width: int) -> pl.DataFrame:
    return pl.read_csv(
        data,
        has_header=False,
        skip_lines=skip_lines,
        separator=dialect.delimiter,
        quote_char=None if dialect.quoting == "none" else '"',
        schema={str(index): pl.String for index in range(width)},
        raise_if_empty=False,
    )


def _read_if_regular(text: str, layout: Layout, options: ReadOptions) -> Grid | None:
    """The rows as polars reads them; None where it fails, or may have misread."""
    dialect = layout.dialect
    start = layout.start
    if start == 0:  # polars would take some first bytes for a mark of compression
        text = "\n" + text
        start = 1
    if dialect.delimiter == " " or not text.endswith("\n", 0, start) or text[:2].encode().startswith(_ZLIB_MAGIC):
        return None
    if dialect.quoting == "backslash" and "\\" in text:
        return None
    if text.endswith(("\n\n", "\n\r\n")):
        text = text.rstrip("\r\n") + "\n"
    data = text.encode()
    body = np.frombuffer(data, np.uint8)[len(text[:start].encode()) :]
    lines = sum(int(np.count_nonzero(body[piece] == ord("\n"))) for piece in _pieces(body))
    if not text.endswith("\n"):
        lines += 1
    options.check_shape(lines, len(layout.header))
    has_quotes = dialect.quoting != "none" and text.find('"', start) >= 0
    if has_quotes and not _quotes_enclose_cells(body, dialect.delimiter):
        return None
    try:
        frame = _parse(data, dialect, skip_lines=text.count("\n", 0, start), width=len(layout.header))
    except pl.exceptions.PolarsError:
        return None
    if _was_padded(frame, text, start, dialect.delimiter, has_quotes=has_quotes):
        return None
    first = layout.lines_before + 1
    if not has_quotes or lines == frame.height or dialect.row_unit == "sheet row":
        return Grid(frame, range(first, first + frame.height))
    line_offsets = _count_lines_above_rows(body)[: frame.height]
    multiline = np.flatnonzero(np.diff(line_offsets, append=lines) > 1)
    return Grid(frame, first + line_offsets, multiline=multiline.tolist())


def _pieces(body: _Bytes) -> list[slice]:
    return [slice(start, start + _PIECE_BYTES) for start in range(0, len(body), _PIECE_BYTES)]


def _quotes_enclose_cells(body: _Bytes, delimiter: str) -> bool:
    """Whether each quote starts a cell, ends one, or is doubled inside one. polars drops any other without a word."""
    may_touch_quote = np.zeros(256, bool)
    may_touch_quote[list(f'{delimiter}\r\n"'.encode())] = True
    quotes_before = 0
    for piece in _pieces(body):
        quotes = np.flatnonzero(body[piece] == ord('"'))
        opening = quotes[quotes_before % 2 :: 2]
        closing = quotes[1 - quotes_before % 2 :: 2]
        # A quote at either end of the text is clipped to itself, and so passes.
        for outer_neighbours in (opening + (piece.start - 1), closing + (piece.start + 1)):
            if not may_touch_quote.take(body.take(outer_neighbours, mode="clip")).all():
                return False
        quotes_before += len(quotes)
    return quotes_before % 2 == 0


def _count_lines_above_rows(body: _Bytes) -> Ints:
    """For each row, how many lines lie above it. A line's end is a row's end if the quotes before it are paired."""
    quotes = np.flatnonzero(body == ord('"'))
    line_ends = np.flatnonzero(body == ord("\n"))
    ends_row = np.searchsorted(quotes, line_ends) % 2 == 0
    return np.concatenate([[0], np.flatnonzero(ends_row) + 1])


def _was_padded(frame: pl.DataFrame, text: str, start: int, delimiter: str, *, has_quotes: bool) -> bool:
    """Whether polars filled blank lines or short rows with nulls. Then the text has too few delimiters."""
    if not frame.to_series(-1).has_nulls():
        return False
    delimiters = text.count(delimiter, start)
    if has_quotes:  # those inside cells separate nothing
        delimiters -= sum(frame.select(pl.all().str.count_matches(delimiter, literal=True).sum()).row(0))
    return delimiters != frame.height * (frame.width - 1)


def _read_slowly(text: str, layout: Layout, options: ReadOptions) -> Grid:
    """Rewrites the rows as plain CSV, without blank lines and trailing delimiters, and reads that."""
    width = len(layout.header)
    options.check_shape(max(text.count("\n", layout.start), text.count("\r", layout.start)), width)
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(range(width))
    numbers: list[int] = []
    ragged: dict[int, Row] = {}
    multiline = []
    rows_wanted = None
    line_end = "\n" if "\n" in text else "\r"
    for row in RowReader(text, layout.dialect, layout.start, layout.lines_before):
        if len(row.cells) < width and not count_filled(row.cells):
            continue
        if len(numbers) == rows_wanted:
            break
        if layout.dialect.row_unit == "line" and text.find(line_end, row.start, row.end - 1) >= 0:
            multiline.append(len(numbers))
        if len(row.cells) >= width and not count_filled(row.cells[width:]):
            writer.writerow(row.cells[:width])
        else:
            if not ragged and not options.reports_bad_rows and not options.skip_footer:
                rows_wanted = len(numbers) + MAX_FOOTER_ROWS + 1  # enough to tell whether it starts a footer
            ragged[len(numbers)] = row
            writer.writerow([""] * width)
        numbers.append(row.number)
    options.check_shape(len(numbers), width)
    frame = _parse(output.getvalue().encode(), Dialect(","), skip_lines=1, width=width)
    return Grid(frame, np.array(numbers, np.int64), ragged, multiline, is_cut_short=len(numbers) == rows_wanted)
