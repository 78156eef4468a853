"""Restates the server's error about one chunk as an error about the whole table.

The server sees each chunk as a table of its own, so it counts records and rows from the chunk's start.
"""

import re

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

    faults = [shift_fault(fault, first_record) for fault in error.faults]
    if error.code == "invalid_record" and faults[0].pointer.startswith(_RECORDS_POINTER):
        renumbered: BreakevenError = invalid_records(faults)
    elif error.code in _COLUMN_ERROR_CODES:
        renumbered = _reproduce_column_error(error, chunk_body, options, first_record)
        faults = renumbered.faults
    else:
        renumbered = error

    restated = type(error)(
        error.code, renumbered.cause, remedy=renumbered.remedy, parts=renumbered.parts, faults=faults
    )
    return with_decided_records(restated, first_record)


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
    if not fault.pointer.startswith(_RECORDS_POINTER):
        return fault
    number, slash, field = fault.pointer.removeprefix(_RECORDS_POINTER).partition("/")
    if not number.isdecimal():
        return fault
    return Fault(f"{_RECORDS_POINTER}{first_record + int(number)}{slash}{field}", fault.detail)


def _reproduce_column_error(
    error: BreakevenError, chunk_body: bytes, options: ReadOptions, first_record: int
) -> BreakevenError:
    """Read the refused column here, with the server's own reader, to get its error with `first_record` added.

    It returns `error` itself if the column cannot be told, or is read here without an error.
    """
    table = raw_table(chunk_body, options).after_rows(first_record)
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
