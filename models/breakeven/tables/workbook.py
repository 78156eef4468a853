"""Excel workbooks. A process of its own turns the sheet into text: a damaged one can end the process that reads it."""

import io
import json
import os
import subprocess
import sys
import zipfile

from breakeven.errors import InvalidInput, TooLarge
from breakeven.tables.delimited import read_delimited
from breakeven.tables.options import UNPACKED_MULTIPLE, ReadOptions
from breakeven.tables.raw import RawTable

REFUSED = 3  # the child's exit code when it answers with an error

_DAMAGED = "The file is a damaged workbook, or a zip archive that is no workbook. Save it again as .xlsx, or as CSV."


def read_workbook(data: bytes, options: ReadOptions) -> RawTable:
    """One sheet, under the rules for CSV. A formula is read as the value that was saved with it."""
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
        raise (TooLarge if error["is_too_large"] else InvalidInput)(error["code"], error["detail"])
    if child.returncode:
        raise InvalidInput("unreadable_file", f"{_DAMAGED} Stray cells far from the table can also cause this.")
    return read_delimited("sep=,\n" + child.stdout.decode(), options)


def _unpacked_bytes(data: bytes, limit: int) -> int:
    """As the archive declares them. The child's memory is limited by this figure, so understating gains nothing."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InvalidInput("unreadable_file", _DAMAGED) from None
    if size > limit:
        raise TooLarge("too_large", f"The workbook unpacks to more than {limit:,} bytes. Send less, or send CSV.")
    return size
