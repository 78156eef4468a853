"""Finds a delimited file's layout: its delimiter, its header, and any titles above that."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from breakeven.errors import InvalidInput, TooLarge

MAX_LINE_LENGTH = 2**20

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 60
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
# Excel takes a first line such as `sep=;` to name the delimiter.
_SEP_LINE = re.compile(r'"?sep=(?P<delimiter>[,;\t|])"?[,;\t|]*(?=[\r\n])', re.IGNORECASE)


class Layout(NamedTuple):
    """How a delimited file is laid out. `start` is the position in its text of the first row under the header."""

    delimiter: str
    header: list[str]
    titles: list[str]
    start: int

    @classmethod
    def of(cls, text: str) -> Layout:
        sep_line = _SEP_LINE.match(text)
        if sep_line:
            return _find_header(text, sep_line["delimiter"], sep_line.end())
        delimiter = max(_DELIMITERS, key=lambda candidate: _rate_delimiter(text, candidate))
        return _find_header(text, delimiter, 0)


class RowReader:
    """Reads the rows of `text` from `start` on, with the standard library's slow and strict reader.

    `position` is the end of the last row read, and `line_number` its last line.
    """

    def __init__(self, text: str, delimiter: str, start: int = 0, lines_before: int = 0) -> None:
        self.position = start
        self.line_number = lines_before + len(_LINE.findall(text, 0, start))
        self._text = text
        self._delimiter = delimiter

    def __iter__(self) -> Iterator[list[str]]:
        rows = csv.reader(self._read_lines(), delimiter=self._delimiter, skipinitialspace=True, strict=True)
        first_line = self.line_number + 1
        try:
            for row in rows:
                yield row
                first_line = self.line_number + 1
        except csv.Error as error:
            raise InvalidInput(
                "unreadable_file",
                f"The row that starts on line {first_line} cannot be read: {error}.",
                remedy="Check that its quotes are closed, and that a quote inside a quoted cell is doubled.",
                parts={"line": first_line},
            ) from None

    def _read_lines(self) -> Iterator[str]:
        for line in _LINE.finditer(self._text, self.position):
            self.position = line.end()
            self.line_number += 1
            if line.end() - line.start() > MAX_LINE_LENGTH:
                raise TooLarge(
                    "record_too_large",
                    f"Line {self.line_number} is over {MAX_LINE_LENGTH:,} characters.",
                    remedy="Check the file.",
                    parts={"line": self.line_number, "limit": MAX_LINE_LENGTH},
                )
            yield line.group()


def count_filled(row: list[str]) -> int:
    """How many cells hold more than spaces."""
    return sum(1 for cell in row if cell.strip())


def _rate_delimiter(text: str, delimiter: str) -> tuple[int, int]:
    """How many of the first rows `delimiter` cuts into the same number of cells, and that number. More is better."""
    rows_by_width: Counter[int] = Counter()
    with suppress(InvalidInput):  # under a wrong delimiter, quotes may seem unclosed
        for row in islice(RowReader(text, delimiter), _SAMPLE_ROWS):
            if len(row) > 1:
                rows_by_width[len(row)] += 1
    return max(((rows, width) for width, rows in rows_by_width.items()), default=(0, 0))


def _find_header(text: str, delimiter: str, start: int) -> Layout:
    """The header is the first row that is not a title."""
    reader = RowReader(text, delimiter, start)
    filled_rows = (row for row in reader if count_filled(row))
    rows_and_ends = [(row, reader.position) for row in islice(filled_rows, _SAMPLE_ROWS)]
    if not rows_and_ends:
        raise InvalidInput("empty_file", "The file is empty.", remedy="Send a header row and rows under it.")
    widths = sorted((count_filled(row) for row, _ in rows_and_ends), reverse=True)
    usual_width = widths[len(widths) // 10]  # the 90th percentile: a few ragged rows are reported later
    titles: list[str] = []
    for row, end in rows_and_ends:
        if not _is_title(row, usual_width):
            return Layout(delimiter, row, titles, end)
        titles.append(" ".join(cell for cell in row if cell))
    raise AssertionError("a row of the usual width is no title")


def _is_title(row: list[str], usual_width: int) -> bool:
    """Whether a row fills under half of the usual cells, or only the first of several."""
    filled = count_filled(row)
    fills_only_first = filled == 1 and row[0].strip() != ""
    return 2 * filled < usual_width or (fills_only_first and usual_width > 1)
