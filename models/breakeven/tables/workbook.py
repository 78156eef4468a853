"""Reads Excel workbooks, in a process of its own (`sheet.py`): a damaged one can end the process that reads it."""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import zipfile

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, TooLarge, kind_of
from breakeven.tables.csv_layout import Layout
from breakeven.tables.delimited import read_sheet
from breakeven.tables.numbers import as_percentages
from breakeven.tables.options import UNPACKED_MULTIPLE, DecimalMark, ReadOptions
from breakeven.tables.raw import RawTable, SheetColumn
from breakeven.tables.sheet_cells import CellKind
from breakeven.tables.sheet_formats import currency_of, is_percentage

REFUSED = 3  # the child's exit code when it answers with an error

# A child that prints a Rust backtrace at its memory limit can deadlock, and so never end.
_CHILD_ENVIRONMENT = {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0"}
_DAMAGED = "The file is a damaged workbook, or a zip archive that is no workbook."
_SAVE_AGAIN = "Save it again as .xlsx, or as CSV."


def read_workbook(data: bytes, options: ReadOptions) -> RawTable:
    """Reads one sheet, under the rules for CSV. A formula is read as the value that was saved with it."""
    request = {
        "sheet": options.sheet,
        "max_cells": options.max_cells,
        "unpacked_bytes": _unpacked_bytes(data, UNPACKED_MULTIPLE * options.max_bytes),
    }
    child = subprocess.run(
        [sys.executable, "-P", "-m", "breakeven.tables.sheet"],
        input=json.dumps(request).encode() + b"\n" + data,
        capture_output=True,
        check=False,
        env=os.environ | _CHILD_ENVIRONMENT,
    )
    if child.returncode == REFUSED:
        error = json.loads(child.stdout)
        error_class = kind_of(error["status"])
        raise error_class(error["code"], error["cause"], remedy=error["remedy"], parts=error["parts"])
    if child.returncode != 0:
        remedy = f"{_SAVE_AGAIN} Stray cells far from the table, or a long text in many cells, can also cause this."
        raise InvalidInput("unreadable_file", _DAMAGED, remedy=remedy)
    report, _, arrow_stream = child.stdout.partition(b"\n")
    table = _build_table(pl.read_ipc_stream(arrow_stream), options)
    filled_cells = json.loads(report)["filled_cells"]
    if filled_cells:
        cause = f"A cell that is merged across rows was read in each of them. Cells filled in: {filled_cells:,}."
        table.warnings.append(Notice("merged_cells", cause, parts={"cells": filled_cells}))
    return table


def _build_table(sheet: pl.DataFrame, options: ReadOptions) -> RawTable:
    """Finds the table among a sheet's cells, as in a CSV file. `sheet`'s columns are named by their indices."""
    text = sheet.select(pl.col(index).struct.field("text").alias(index) for index in sheet.columns)
    csv = text.write_csv(include_header=False)
    table = read_sheet(csv, options)
    sheet_rows = np.asarray(table.row_numbers, np.int64) - 1
    for heading, index in zip(Layout.of_sheet(csv, options).header, sheet.columns, strict=False):
        name = heading.strip()
        if name in table.columns:
            cells = sheet[index].gather(sheet_rows).alias("")
            table.sheet_columns[name] = SheetColumn(int(index), cells)
            table.columns[name] = _as_written(cells, options.decimal or ".")
            if (cells.struct.field("number") % 1 != 0).any():  # a whole number has no mark
                table.number_columns.add(name)
    return table


def _as_written(cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    """A column's text, with its numbers written in the decimal mark and the units that a CSV file would have."""
    fields = cells.struct.unnest()
    text = fields["text"]
    formats = fields["format"].drop_nulls().unique().to_list()
    currencies = {each: currency_of(each) for each in formats if currency_of(each) is not None}
    has_percentages = any(map(is_percentage, formats))
    if decimal == "." and not currencies and not has_percentages:
        return text.alias("")

    is_number = (fields["kind"] == CellKind.NUMBER) & text.cast(pl.Float64, strict=False).is_not_null()
    numbers = text.set(~is_number.fill_null(False), None)
    units = fields["format"].replace_strict(currencies, default=None, return_dtype=pl.String)
    if has_percentages:  # a plain 0.05 among them is 5%, because a workbook stores each as a fraction
        numbers = numbers.zip_with(units.is_not_null(), as_percentages(numbers.cast(pl.Float64)))
    numbers = numbers.str.replace(".", decimal, literal=True) + (" " + units).fill_null("")
    return numbers.zip_with(numbers.is_not_null(), text).alias("")


def _unpacked_bytes(data: bytes, limit: int) -> int:
    """The size that the archive declares. The child's memory is limited by it, so understating gains nothing."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InvalidInput("unreadable_file", _DAMAGED, remedy=_SAVE_AGAIN) from None
    if size > limit:
        cause = f"The workbook unpacks to more than {limit:,} bytes."
        raise TooLarge("too_large", cause, remedy="Send less, or send CSV.", parts={"limit": limit})
    return size
