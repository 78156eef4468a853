"""Reads an upload. A large one gets a process of its own, so that it can neither stall nor kill a scoring worker."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from breakeven.errors import BreakevenError, TooLarge
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.table import Table

_APART_FROM_BYTES = 2**18


class ParsedUpload(NamedTuple):
    digest: str
    details: dict[str, Any]
    parquet: bytes

    @classmethod
    def of(cls, table: Table) -> "ParsedUpload":
        columns = [
            {"name": name, "type": table.type_of(name), "missing": column.null_count()}
            for name, column in table.columns.items()
        ]
        details = {"rows": table.rows, "columns": columns, "warnings": table.warnings}
        return cls(table.digest(), details, table.to_parquet())


def parse_upload(data: bytes, options: ReadOptions) -> ParsedUpload:
    if len(data) < _APART_FROM_BYTES:
        return _parse(data, options)
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
    # Both pickles are our own. The child's stderr is dropped, because a crash may quote the file.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdin is not None
        with suppress(BrokenPipeError):
            pickle.dump((data, options), child.stdin)  # which, unlike dumps, makes no copy of the file
        answer = child.communicate()[0]
    if child.returncode:
        raise TooLarge(
            "upload_failed",
            f"The process that read the file died (exit code {child.returncode}), most likely for want of memory. "
            "Send fewer rows or columns, or send Parquet, which needs least.",
        )
    outcome: ParsedUpload | BreakevenError = pickle.loads(answer)
    if isinstance(outcome, BreakevenError):
        raise outcome
    return outcome


def _parse(data: bytes, options: ReadOptions) -> ParsedUpload:
    return ParsedUpload.of(typed_table(read_file(data, options), options))


def main() -> None:
    os.nice(5)
    try:
        outcome: ParsedUpload | BreakevenError = _parse(*pickle.load(sys.stdin.buffer))
    except BreakevenError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)
