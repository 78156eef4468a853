"""Writes small workbooks, and reads the cells of one."""

import io
from typing import Any, NamedTuple

import openpyxl


class Formatted(NamedTuple):
    """A value with a number format."""

    value: Any
    number_format: str


def book_of(rows, *, first_row=1, first_column=1):
    """An openpyxl workbook. Text such as `#REF!` becomes an error, and `=A1` a formula with no saved value."""
    book = openpyxl.Workbook()
    for row, values in enumerate(rows, start=first_row):
        for column, value in enumerate(values, start=first_column):
            cell = book.active.cell(row, column)
            if isinstance(value, Formatted):
                cell.value = value.value
                cell.number_format = value.number_format
            else:
                cell.value = value
    return book


def saved(book):
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def workbook(rows, **position):
    return saved(book_of(rows, **position))


def cells_by_name(data):
    """Each column's openpyxl cells, under the name in its first row."""
    sheet = openpyxl.load_workbook(io.BytesIO(data), data_only=True).active
    return {header.value: cells for header, *cells in sheet.iter_cols()}


def values_by_name(data):
    return {name: [cell.value for cell in cells] for name, cells in cells_by_name(data).items()}
