"""Reads Excel workbooks, in a process of its own (`sheet.py`): a damaged one can end the process that reads it."""

import io
import json
import os
import subprocess
import sys
import zipfile

from breakeven.errors import InvalidInput, TooLarge, kind_of
from breakeven.tables.delimited import read_sheet
from breakeven.tables.options import UNPACKED_MULTIPLE, ReadOptions
from breakeven.tables.raw import RawTable

REFUSED = 3  # the child's exit code when it answers with an error

_DAMAGED = "The file is a damaged workbook, or a zip archive that is no workbook."
_SAVE_AGAIN = "Save it again as .xlsx, or as CSV."


def read_workbook(data: bytes, options: ReadOptions) -> RawTable:
    """Reads one sheet, under the rules for CSV. A formula is read as the value that was saved with it."""
    request = {
        "sheet": options.sheet,
        "decimal": options.decimal,
        "max_cells": options.max_cells,
        "unpacked_bytes": _unpacked_bytes(data, UNPACKED_MULTIPLE * options.max_bytes),
    }
    child = subprocess.run(
        [sys.executable, "-P", "-m", "breakeven.tables.sheet"],
        input=json.dumps(request).encode() + b"\n" + data,
        capture_output=True,
        check=False,
        env=os.environ | {"POLARS_MAX_THREADS": "1"},
    )
    if child.returncode == REFUSED:
        error = json.loads(child.stdout)
        error_class = kind_of(error["status"])
        raise error_class(error["code"], error["cause"], remedy=error["remedy"], parts=error["parts"])
    if child.returncode != 0:
        remedy = f"{_SAVE_AGAIN} Stray cells far from the table can also cause this."
        raise InvalidInput("unreadable_file", _DAMAGED, remedy=remedy)
    return read_sheet(child.stdout.decode(), options)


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
