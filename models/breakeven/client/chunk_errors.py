"""Restates the server's error about one chunk as an error about the whole table.

The server sees each chunk as a table of its own, so it counts records and rows from the chunk's start.
"""

import re
import sys
from dataclasses import replace

import numpy as np

from breakeven._base.arrays import Ints
from breakeven.errors import BreakevenError, Fault, InvalidInput, invalid_records
from breakeven.tables.cells import Cells
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, invalid_rows
from breakeven.tables.sources import raw_table

_RECORDS_POINTER = "/records/"
_RECORD = re.compile(r"/records/\d+(?:/|$)")
# Errors in how a column of text is written. They name rows in their sentence, and point to no record.
_COLUMN_ERROR_CODES = ("ambiguous_date", "ambiguous_number", "mixed_units")


def restate_for_whole_table(
    error: BreakevenError, chunk_body: bytes, options: ReadOptions, *, first_record: int
) -> BreakevenError:
    """The error for the chunk that starts at `first_record`, with records and rows counted from the table's start.

    It also says that the records before the chunk were decided.
    """
    if first_record == 0:
        return error

    records = range(first_record, sys.maxsize)
    return with_decided_records(_restate(error, chunk_body, options, records), first_record)


def restate_for_unsorted_table(
    error: BreakevenError, chunk_body: bytes, options: ReadOptions, *, order: Ints, first_record: int
) -> BreakevenError:
    """As `restate_for_whole_table`, where the table's rows are sent in this `order`, which is that of their times."""
    restated = _restate(error, chunk_body, options, order[first_record:])
    if first_record > 0:
        decided = f"The {first_record:,} earliest records were decided, and are replayed if they are sent again."
        restated.remedy = f"{restated.remedy} {decided}".lstrip()
        restated.parts["decided_records"] = first_record
    return restated


def renumber_records(error: BreakevenError, records: range | Ints) -> BreakevenError:
    """The error for a chunk, whose records have these numbers in the whole table."""
    faults = [_renumber_fault(fault, records) for fault in error.faults]
    if error.code == "invalid_record" and faults[0].pointer.startswith(_RECORDS_POINTER):
        return invalid_records(faults)
    return type(error)(error.code, error.cause, remedy=error.remedy, parts=error.parts, faults=faults)


def _restate(error: BreakevenError, chunk_body: bytes, options: ReadOptions, records: range | Ints) -> BreakevenError:
    if error.code in _COLUMN_ERROR_CODES:
        return _reproduce_column_error(error, chunk_body, options, records)
    return renumber_records(error, records)


def with_decided_records(error: BreakevenError, count: int) -> BreakevenError:
    """Adds to an error that so many records before it were decided, if any were."""
    if count > 0:
        error.remedy = f"{error.remedy} Records before {count:,} were decided.".lstrip()
        error.parts["decided_records"] = count
    return error


def restate_for_file(error: InvalidInput, chunk: RawTable, *, first_record: int) -> InvalidInput:
    """An error about records of a chunk, in terms of the lines or sheet rows that the server never saw."""
    if error.code != "invalid_record" or chunk.row_unit == "row":
        return error
    record_faults = [fault for fault in error.faults if _RECORD.match(fault.pointer)]
    if not record_faults:
        return error
    located = invalid_rows(chunk, {int(fault.pointer.split("/")[2]) - first_record: fault for fault in record_faults})
    parts = error.parts | located.parts
    return InvalidInput(error.code, located.cause, remedy=error.remedy, parts=parts, faults=located.faults)


def shift_fault(fault: Fault, first_record: int) -> Fault:
    """Add `first_record` to the number in a pointer such as `/records/3/amount`. Other faults stay as they are."""
    return _renumber_fault(fault, range(first_record, sys.maxsize))


def _renumber_fault(fault: Fault, records: range | Ints) -> Fault:
    if not fault.pointer.startswith(_RECORDS_POINTER):
        return fault
    number, slash, field = fault.pointer.removeprefix(_RECORDS_POINTER).partition("/")
    if not number.isdecimal():
        return fault
    return Fault(f"{_RECORDS_POINTER}{records[int(number)]}{slash}{field}", fault.detail)


def _reproduce_column_error(
    error: BreakevenError, chunk_body: bytes, options: ReadOptions, records: range | Ints
) -> BreakevenError:
    """Read the refused column here, with the server's own reader, to get its error with the whole table's rows.

    It returns `error` itself if the column cannot be told, or is read here without an error.
    """
    table = raw_table(chunk_body, options)
    table = replace(table, row_numbers=np.asarray(records[: table.rows]) + 1)
    column = error.parts.get("column")
    if column not in table.columns:
        return error
    cells = Cells(table, options)
    try:
        if error.code == "ambiguous_date":
            cells.times(column)
        else:
            cells.numbers(column)
    except InvalidInput as reproduced:
        return reproduced
    return error
