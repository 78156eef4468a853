"""Tells from a sample of rows whether one of them is a header, a record or a note.

All of it rests on one contrast: a header has words where the rows under it have figures, that is numbers or dates.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from breakeven.tables.csv_rows import count_filled

Sample = Sequence[list[str]]

_FIGURE = re.compile(r"[-+($€£¥ ]*+[.,]?\d[-+\d.,:/'T ]*+(?:[eE][-+]?\d++)?[%)Z$€£]?")
_NO_VALUE = re.compile(r"\W*+(?:n|na|n/a|nan|nat|null|none|inf)?\W*+", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|summe|gesamt)\b.*", re.IGNORECASE)
_YEARS = range(1900, 2100)
_WORDS_IN_A_SENTENCE = 5


def is_figure(cell: str) -> bool:
    """Whether a cell looks like a number or a date. This is a glance, and not how its value is read."""
    return _FIGURE.fullmatch(cell.strip()) is not None


def figure_columns(rows: Sample) -> list[int]:
    """The columns that have more figures than words."""
    width = max(map(len, rows), default=0)
    return [column for column in range(width) if _has_figures(rows, column)]


def looks_like_record(row: list[str], rows_below: Sample) -> bool:
    """Whether the row that should be the header is like the rows under it."""
    rows_below = [other for other in rows_below if other != row]  # a header may be repeated on each page
    if not rows_below:
        return False
    if any(_is_word(cell) and _has_figures(rows_below[:9], column) for column, cell in enumerate(row)):
        return False
    figures = [cell for column, cell in enumerate(row) if is_figure(cell) and _has_figures(rows_below, column)]
    if figures:
        return not _are_numbered_names(figures, is_whole_row=len(figures) == count_filled(row))
    return 2 * _count_recurring(row, rows_below) > len(row) > 1


def looks_like_header(row: list[str], rows_below: Sample) -> bool:
    """Whether a row is all different words, which the rows under it do not repeat."""
    names = [cell for cell in row if cell.strip()]
    if not all(map(_is_word, names)) or len(set(names)) < len(names):
        return False
    return len(rows_below) > 0 and _count_recurring(row, rows_below) == 0


def may_be_footer(row: list[str]) -> bool:
    """Whether a row starts with a word such as "Total", or has only some words in its first cell. This is quick."""
    label = next((cell.strip() for cell in row if cell.strip()), "")
    if _TOTAL.fullmatch(label):
        return True
    return " " in label and label == row[0].strip() and count_filled(row) == 1 and _is_word(label)


def looks_like_footer(row: list[str], records: Sample) -> bool:
    """Whether one of the last rows is a total or a note, and not one more of these records."""
    if len(row) < 2 or len(records) < 2 or not may_be_footer(row):
        return False
    filled = [column for column, cell in enumerate(row) if cell.strip()]
    label = row[filled[0]].strip()
    if _TOTAL.fullmatch(label):
        is_category = any(_TOTAL.fullmatch(cell) for cell in _cells_in(records, filled[0]))
        return not is_category and _is_total(row, records, filled)
    if _has_figures(records, 0):
        return True
    is_sentence = len(label.split()) >= _WORDS_IN_A_SENTENCE or ": " in label
    return is_sentence and all(count_filled(record) > 1 for record in records)


def _is_total(row: list[str], rows_above: Sample, filled: list[int]) -> bool:
    """Whether a row that starts with a word such as "Total" is one, and not a record of a firm such as Total Energy."""
    label_column, *other_columns = filled
    if any(_is_word(row[column]) for column in other_columns):
        return False
    is_label_alone = len(row[label_column].split()) == 1 or row[label_column].strip().lower() == "grand total"
    return is_label_alone or not other_columns or _has_figures(rows_above, label_column)


def _is_word(cell: str) -> bool:
    return not is_figure(cell) and _NO_VALUE.fullmatch(cell) is None


def _cells_in(rows: Sample, column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row)]


def _has_figures(rows: Sample, column: int) -> bool:
    cells = _cells_in(rows, column)
    figures = len([cell for cell in cells if is_figure(cell)])
    if 2 * figures > len(cells):
        return True
    return figures > len([cell for cell in cells if _is_word(cell)])


def _count_recurring(row: list[str], other_rows: Sample) -> int:
    """How many of a row's filled cells stand again in their own column."""
    return len([cell for column, cell in enumerate(row) if cell.strip() and cell in _cells_in(other_rows, column)])


def _are_numbered_names(figures: list[str], *, is_whole_row: bool) -> bool:
    """Whether figures count in even steps, as years do, and the names that pandas gives to unnamed columns."""
    if not all(figure.strip().isdecimal() and len(figure) < 10 for figure in figures):
        return False
    numbers = [int(figure) for figure in figures]
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if len(steps) > 1 or min(steps, default=1) < 1:
        return False
    if steps == {1} and numbers[0] in _YEARS:
        return True
    if is_whole_row:  # with no word beside them, 1, 2, 3 could as well be a record
        return numbers == list(range(len(numbers)))
    return len(numbers) > 2
