"""Reads an upload. A large one gets a process of its own, so that it can neither stall nor kill a scoring worker."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from breakeven.errors import BreakevenError, TooLarge
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.table import Table
from breakeven_service.core.settings import Settings
from breakeven_service.jobs.limits import Limits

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


def parse_upload(data: bytes, options: ReadOptions, settings: Settings) -> ParsedUpload:
    if len(data) < _APART_FROM_BYTES:
        with suppress(TooLarge):  # a small file may unpack to a large table
            return _parse(data, replace(options, max_bytes=4 * _APART_FROM_BYTES, max_cells=4 * _APART_FROM_BYTES))
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
    # Both pickles are our own. The child's stderr is dropped, because a crash may quote the file.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdin is not None
        limits = Limits(settings, child.pid)
        with suppress(BrokenPipeError):
            pickle.dump((data, options), child.stdin)  # which, unlike dumps, makes no copy of the file
            child.stdin.close()
        child.stdin = None
        while (answer := _answer_of(child)) is None:
            if broken := limits.broken():
                child.kill()
                raise broken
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


def _answer_of(child: subprocess.Popen[bytes]) -> bytes | None:
    with suppress(subprocess.TimeoutExpired):
        return child.communicate(timeout=0.05)[0]
    return None


def _parse(data: bytes, options: ReadOptions) -> ParsedUpload:
    return ParsedUpload.of(typed_table(read_file(data, options), options))


def main() -> None:
    os.nice(5)
    try:
        outcome: ParsedUpload | BreakevenError = _parse(*pickle.load(sys.stdin.buffer))
    except BreakevenError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)
