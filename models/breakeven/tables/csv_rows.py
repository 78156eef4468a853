"""The slow and strict reader of delimited text, which says on which line a row starts and what is wrong with it."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from breakeven.errors import InvalidInput, TooLarge
from breakeven.tables.options import Quoting
from breakeven.tables.raw import RowUnit

MAX_LINE_LENGTH = 2**20

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))  # the module has no limit for one reader alone

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

_BACKSLASH = re.compile(r'(?P<escape>\\["\\])|\\')


class Dialect(NamedTuple):
    """How cells are written. In the text of a sheet, a row counts once however many lines its cells have."""

    delimiter: str
    quoting: Quoting = "doubled"
    row_unit: RowUnit = "line"


class Row(NamedTuple):
    """A row's cells, the line or sheet row on which it starts, and where in the text it starts and ends."""

    cells: list[str]
    number: int
    start: int
    end: int


class RowReader:
    """Reads the rows of `text` from `start` on. `lines_before` lines or sheet rows lie above that place."""

    def __init__(self, text: str, dialect: Dialect, start: int = 0, lines_before: int = 0) -> None:
        self._text = text
        self._dialect = dialect
        self._position = start
        self._lines_read = lines_before

    def __iter__(self) -> Iterator[Row]:
        rows = csv.reader(
            self._read_lines(),
            delimiter=self._dialect.delimiter,
            quoting=csv.QUOTE_NONE if self._dialect.quoting == "none" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self._dialect.quoting == "backslash" else None,
            skipinitialspace=True,
            strict=True,
        )
        is_sheet = self._dialect.row_unit == "sheet row"
        number = self._lines_read + 1
        start = self._position
        try:
            for cells in rows:
                yield Row(cells, number, start, self._position)
                number = number + 1 if is_sheet else self._lines_read + 1
                start = self._position
        except csv.Error as error:
            raise unreadable_row(self._text[start : self._position], number, self._dialect, str(error)) from None

    def _read_lines(self) -> Iterator[str]:
        has_escapes = self._dialect.quoting == "backslash"
        for line in LINE.finditer(self._text, self._position):
            self._position = line.end()
            self._lines_read += 1
            if line.end() - line.start() > MAX_LINE_LENGTH:
                raise TooLarge(
                    "record_too_large",
                    f"Line {self._lines_read} is over {MAX_LINE_LENGTH:,} characters.",
                    remedy="Check the file.",
                    parts={"line": self._lines_read, "limit": MAX_LINE_LENGTH},
                )
            yield _escape_lone_backslashes(line.group()) if has_escapes else line.group()


def count_filled(cells: list[str]) -> int:
    """How many cells hold more than spaces."""
    return len([cell for cell in cells if cell.strip()])


def unreadable_row(row_text: str, line: int, dialect: Dialect, reason: str) -> InvalidInput:
    """The error for a row whose quotes do not pair up."""
    if dialect.quoting == "doubled" and '\\"' in row_text:
        remedy = 'If the file writes a quote inside a cell as \\", as Spark and R do, say so with ?quoting=backslash.'
    else:
        remedy = (
            "If quotes in this file are plain text, say so with ?quoting=none. "
            "Or else close the quote, and double each quote inside a quoted cell."
        )
    cause = f"The row that starts on line {line} cannot be read: {reason}."
    return InvalidInput("unreadable_file", cause, remedy=remedy, parts={"line": line, "option": "quoting"})


def _escape_lone_backslashes(line: str) -> str:
    r"""Only `\"` and `\\` are escapes. The `csv` module would drop the backslash of `\N` or `C:\temp` too."""
    return _BACKSLASH.sub(lambda match: match["escape"] or "\\\\", line)
