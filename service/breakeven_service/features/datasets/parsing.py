"""Reads an upload. A large one gets a process of its own, so that it can neither stall nor kill a scoring worker."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from breakeven.errors import BreakevenError, TooLarge, warnings_as_json
from breakeven.tables.infer import typed_table
from breakeven.tables.notation import notation_as_json
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.table import Table
from breakeven_service.core.settings import Settings
from breakeven_service.jobs.limits import ProcessLimits

# What is read in the worker's own process: a small file, unless it unpacks to a large table.
_SMALL_FILE_BYTES = 2**18
_SMALL_TABLE_BYTES = 2**20
_SMALL_TABLE_CELLS = 2**20

_CHECK_LIMITS_EVERY_SECONDS = 0.05


class ParsedUpload(NamedTuple):
    """A typed table, ready to be stored. `details` are those of a `DatasetRow`.

    `stated_columns` are those whose type the caller stated.
    """

    digest: str
    details: dict[str, Any]
    parquet: bytes
    stated_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table) -> "ParsedUpload":
        columns = []
        for name, column in table.columns.items():
            column_type = "text" if table.holds_text(name) else table.type_of(name)
            description = {"name": name, "type": column_type, "missing": column.null_count()}
            if name in table.notations:
                description["notation"] = notation_as_json(table.notations[name])
            columns.append(description)
        details = {"rows": table.rows, "columns": columns, **warnings_as_json(table.warnings)}
        return cls(table.digest(), details, table.to_parquet())


def parse_upload(data: bytes, options: ReadOptions, settings: Settings) -> ParsedUpload:
    """Reads a file as a typed table, under the memory and time limits of a job."""
    if len(data) < _SMALL_FILE_BYTES:
        with suppress(TooLarge):
            return _parse(data, replace(options, max_bytes=_SMALL_TABLE_BYTES, max_cells=_SMALL_TABLE_CELLS))
    return _parse_in_child_process(data, options, settings)


def _parse(data: bytes, options: ReadOptions) -> ParsedUpload:
    raw = replace(read_file(data, options), json_text="")  # frees the text, which only scoring needs
    upload = ParsedUpload.of(typed_table(raw, options))
    return upload._replace(stated_columns=tuple(options.types))


def _parse_in_child_process(data: bytes, options: ReadOptions, settings: Settings) -> ParsedUpload:
    command = [sys.executable, "-P", "-c", f"from {__name__} import child_main; child_main()"]
    # Both pickles are our own. The child's stderr is dropped, because a crash may quote the file.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdin is not None
        limits = ProcessLimits(settings, child.pid)
        with suppress(BrokenPipeError):
            pickle.dump((data, options), child.stdin)  # which, unlike dumps, makes no copy of the file
            child.stdin.close()
        child.stdin = None  # or `communicate` would flush the closed pipe
        output = _wait_for_output(child, limits)
    if child.returncode != 0:
        raise TooLarge(
            "upload_failed",
            f"The process that read the file died (exit code {child.returncode}), most likely for want of memory.",
            remedy="Send fewer rows or columns, or send Parquet, which needs least.",
            parts={"exit_code": child.returncode},
        )
    result: ParsedUpload | BreakevenError = pickle.loads(output)
    if isinstance(result, BreakevenError):
        raise result
    return result


def _wait_for_output(child: subprocess.Popen[bytes], limits: ProcessLimits) -> bytes:
    """All that the child writes. If it breaks a limit first, it is killed and that error is raised."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            output, _ = child.communicate(timeout=_CHECK_LIMITS_EVERY_SECONDS)
            return output
        limit_error = limits.find_violation()
        if limit_error is not None:
            child.kill()
            raise limit_error


def child_main() -> None:
    """The child process: a pickled file and its options in, the pickled table or error out."""
    os.nice(5)  # scoring comes first
    data, options = pickle.load(sys.stdin.buffer)
    result: ParsedUpload | BreakevenError
    try:
        result = _parse(data, options)
    except BreakevenError as error:
        result = error
    del data
    pickle.dump(result, sys.stdout.buffer)
