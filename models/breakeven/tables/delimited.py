"""CSV and its kin: finds the delimiter and the header, and reads every cell as text."""

from __future__ import annotations

import csv
import io
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, TooLarge, quote
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable

MAX_LINE_LENGTH = 2**20

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 60
_ZLIB_MARKS = (b"x\x01", b"x^", b"x\xda")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SEP_LINE = re.compile(r'"?sep=([,;\t|])"?[,;\t|]*(?=[\r\n])', re.IGNORECASE)


class _Rows:
    """The rows of `text` from `start` on; `position` and `line` follow the last row read."""

    def __init__(self, text: str, delimiter: str, start: int = 0, lines_before: int = 0) -> None:
        self.position = start
        self.line = lines_before + len(_LINE.findall(text, 0, start))
        self._text, self._delimiter = text, delimiter

    def _lines(self) -> Iterator[str]:
        for line in _LINE.finditer(self._text, self.position):
            self.position, self.line = line.end(), self.line + 1
            if line.end() - line.start() > MAX_LINE_LENGTH:
                raise TooLarge(
                    "record_too_large", f"Line {self.line} is over {MAX_LINE_LENGTH:,} characters. Check the file."
                )
            yield line[0]

    def __iter__(self) -> Iterator[list[str]]:
        rows = csv.reader(self._lines(), delimiter=self._delimiter, skipinitialspace=True, strict=True)
        first_line = self.line + 1
        try:
            for row in rows:
                yield row
                first_line = self.line + 1
        except csv.Error as error:
            raise InvalidInput(
                "unreadable_file",
                f"The row that starts on line {first_line} cannot be read: {error}. Check that its quotes are "
                "closed, and that a quote inside a quoted cell is doubled.",
            ) from None


class Layout(NamedTuple):
    """`start` is where the rows under the header start."""

    delimiter: str
    header: list[str]
    titles: list[str]
    start: int

    @classmethod
    def of(cls, text: str) -> Layout:
        stated = _SEP_LINE.match(text)
        delimiter = stated[1] if stated else max(_DELIMITERS, key=lambda each: _fit(text, each))
        return cls(delimiter, *_find_header(text, delimiter, stated.end() if stated else 0))


def read_delimited(text: str, options: ReadOptions, layout: Layout | None = None) -> RawTable:
    delimiter, header, titles, start = layout or Layout.of(text)
    options.check_shape(text.count("\n") + _lone_returns(text) - 1, len(header))
    faults: dict[int, str] = {}
    frame = _read_regular(text, start, delimiter, len(header))
    if frame is None:
        rows = _Rows(text, delimiter, start, options.lines_before)
        frame = _parse(_made_regular(rows, header, faults if options.reports_bad_rows else None), 1, ",", len(header))
    if empty := _empty_rows(frame, faults):
        frame = frame.filter(pl.repeat(True, len(frame), eager=True).scatter(empty, False))
    table = RawTable.of(header, frame, decimal="." if delimiter == "," else None)
    table.warnings += [f"Empty rows were left out: {len(empty):,}."] * bool(empty)
    table.gaps = sorted({row - before for before, row in enumerate(empty)} - {len(frame)})
    table.warnings += [f"The line {quote(title)} above the header was left out." for title in titles]
    table.faults = {row - bisect(empty, row): detail for row, detail in faults.items()}
    return table


def _empty_rows(frame: pl.DataFrame, faults: dict[int, str]) -> list[int]:
    """Those of nothing but delimiters, as a spreadsheet saves them. In a lone column, `""` is a missing value."""
    rows = None
    for column in frame.get_columns() if frame.width > 1 else ():
        is_blank = (column if rows is None else column[rows]).str.strip_chars().fill_null("") == ""
        if (rows := is_blank.arg_true() if rows is None else rows.filter(is_blank)).is_empty():
            break
    return [] if rows is None else [row for row in rows.to_list() if row not in faults]


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _fit(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows `delimiter` cuts into the same number of cells, and that number."""
    widths: Counter[int] = Counter()
    with suppress(InvalidInput):
        for row in islice(_Rows(text, delimiter), _SAMPLE_ROWS):
            widths[len(row)] += len(row) > 1
    return max(((count, width) for width, count in widths.items() if count), default=(0, 0))


def _find_header(text: str, delimiter: str, start: int) -> tuple[list[str], list[str], int]:
    """The header, the titles above it, and where the rows under it start."""
    rows = _Rows(text, delimiter, start)
    sample = [(row, rows.position) for row in islice((row for row in rows if _filled(row)), _SAMPLE_ROWS)]
    if not sample:
        raise InvalidInput("empty_file", "The file is empty. Send a header row and rows under it.")
    counts = sorted(_filled(row) for row, _ in sample)
    usual = counts[-1 - len(counts) // 10]  # a few ragged rows are reported later

    def is_title(row: list[str]) -> bool:
        return 2 * _filled(row) < usual or (_filled(row) == 1 < usual and bool(row[0].strip()))

    place = next(place for place, (row, _) in enumerate(sample) if not is_title(row))
    titles = [" ".join(filter(None, row)) for row, _ in sample[:place]]
    return sample[place][0], titles, sample[place][1]


def _lone_returns(text: str) -> int:
    return text.count("\r") - text.count("\r\n") if "\r" in text else 0


def _parse(text: str, skip_lines: int, delimiter: str, width: int) -> pl.DataFrame:
    schema = {str(place): pl.String for place in range(width)}
    return pl.read_csv(
        text.encode(), has_header=False, skip_lines=skip_lines, separator=delimiter, schema=schema, raise_if_empty=False
    )


def _read_regular(text: str, start: int, delimiter: str, width: int) -> pl.DataFrame | None:
    """None where polars fails, or may have misread: it pads blank lines and short rows without a word."""
    has_quotes = text.find('"', start) >= 0
    if _lone_returns(text) or (has_quotes and f'{delimiter} "' in text) or not text.endswith("\n", 0, start):
        return None
    if text[:2].encode().startswith(_ZLIB_MARKS):  # polars would take a header such as x^2 for a compressed file
        return None
    if text.endswith(("\n\n", "\n\r\n")):
        text = text.rstrip("\r\n") + "\n"
    try:
        frame = _parse(text, text.count("\n", 0, start), delimiter, width)
    except pl.exceptions.PolarsError:
        return None
    if frame.to_series(-1).has_nulls():
        inside = frame.select(pl.all().str.count_matches(delimiter, literal=True).sum()).row(0) if has_quotes else ()
        if text.count(delimiter, start) - sum(inside) != frame.height * (width - 1):
            return None
    return frame


def _made_regular(rows: _Rows, header: list[str], faults: dict[int, str] | None) -> str:
    """The rows as plain CSV under one line, without blank lines and trailing delimiters.

    A ragged row is an error, or with `faults` an empty row that is listed there.
    """
    regular, width = io.StringIO(), len(header)
    writer = csv.writer(regular)
    writer.writerow(range(width))
    for number, row in enumerate(row for row in rows if len(row) >= width or _filled(row)):
        if len(row) < width or _filled(row[width:]):
            where = f"it ends before {quote(header[len(row)])}" if len(row) < width else f"past {quote(header[-1])}"
            detail = (
                f"Line {rows.line} is {quote(row, width=200)}: the header has {width} cells, and it has {len(row)} "
                f"({where}). Put quotes around a cell that holds the delimiter, and remove notes and totals."
            )
            if faults is None:
                raise InvalidInput("ragged_row", detail)
            faults[number], row = detail, [""] * width
        writer.writerow(row[:width])
    return regular.getvalue()
