"""Where the results of `breakeven score` go, and the summary that follows them. This module is slow to import."""

from __future__ import annotations

import json
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from breakeven._base.files import check_output, open_atomically
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput
from breakeven.scoring.bulk.summary import Summary
from breakeven.tables.write import TableFormat, format_by_name, write_frames, write_table
from breakeven_service.cli.options import STANDARD_STREAM
from breakeven_service.cli.terminal import (
    format_percent,
    print_json,
    print_line,
    print_note,
    print_table,
    print_warning,
)

_BINARY_FORMATS = ("parquet", "arrow", "xlsx")
_MAX_TERMINAL_ROWS = 20
_MAX_PRINTED_WARNINGS = 5


class Destination(NamedTuple):
    """Where results go. No `path` means standard output, and no `chosen_format` that the user named none for it."""

    path: Path | None
    chosen_format: TableFormat | None

    @property
    def format(self) -> TableFormat:
        """The format for a file or a pipe."""
        return self.chosen_format or "csv"


def choose_destination(arguments: Namespace) -> Destination:
    """Settle and check the destination. Call it first, so that nothing is decided whose results have nowhere to go."""
    chosen_format: TableFormat | None = arguments.format
    if chosen_format is None and arguments.json:
        chosen_format = "json"

    if arguments.output in (None, STANDARD_STREAM):
        if chosen_format in _BINARY_FORMATS and sys.stdout.isatty():
            raise InvalidInput(
                "invalid_input",
                f"A terminal cannot show {chosen_format}.",
                remedy="Name a file with -o.",
                parts={"format": chosen_format},
            )
        return Destination(None, chosen_format)

    path = Path(arguments.output)
    input_path = None if arguments.file == STANDARD_STREAM else Path(arguments.file)
    check_output(path, input_path)
    return Destination(path, chosen_format or format_by_name(path))


def write_results(frames: Iterable[pl.DataFrame], destination: Destination, *, total_rows: int = 0) -> None:
    """Write results to a file, which appears only when it is complete, or to standard output.

    A terminal is shown the first of `total_rows`.
    """
    if destination.path is not None:
        with open_atomically(destination.path) as file:
            write_frames(frames, destination.format, file)
    elif not sys.stdout.isatty():
        write_frames(frames, destination.format, sys.stdout.buffer)
    elif destination.chosen_format is None:
        _print_first_rows(next(iter(frames)), total_rows)
    else:
        _print_on_terminal(pl.concat(frames), destination.chosen_format)


@contextmanager
def spooled(frames: Iterable[pl.DataFrame]) -> Iterator[Iterator[pl.DataFrame]]:
    """Take all the frames into a temporary file, and then give them again one at a time."""
    with tempfile.TemporaryFile(prefix="breakeven-") as file:
        sizes = [file.write(write_table(frame, "arrow")) for frame in frames]
        file.seek(0)
        yield (pl.read_ipc_stream(file.read(size)) for size in sizes)


def print_summary(summary: Summary) -> None:
    """Say on standard error how many rows got each action, and what went wrong."""
    decided_rows = summary.rows - summary.bad_rows
    action_shares = [
        f"{action} {count:,} ({format_percent(count / decided_rows)})"
        for action, count in Counter(summary.actions).most_common()
    ]
    ending = f": {', '.join(action_shares)}." if action_shares else "."
    print_note(f"Decided {decided_rows:,} of {summary.rows:,} rows{ending}")
    if summary.resumed_rows:
        print_note(f"Of these, {summary.resumed_rows:,} were kept from a run that was interrupted.")

    for note in summary.notes:
        print_warning(note)
    commonest_warnings = Counter(summary.warnings).most_common(_MAX_PRINTED_WARNINGS)
    for warning, count in commonest_warnings:
        print_warning(f"{warning} Rows: {count:,}.")

    if summary.bad_rows:
        where = f", in {summary.rejects}" if summary.rejects else ""
        print_note(f"Rows with an error: {summary.bad_rows:,}{where}. The first: {summary.first_error}")


def _print_first_rows(results: pl.DataFrame, total_rows: int) -> None:
    """Print the start of the results as a table, without the columns that are empty there."""
    first_rows = results.head(_MAX_TERMINAL_ROWS)
    columns = [column for column in first_rows.get_columns() if column.count() > 0]
    print_table([column.name for column in columns], zip(*columns, strict=True))
    if total_rows > len(first_rows):
        print_note(f"These are the first {len(first_rows)} rows. For all of them, name a file with -o.")


def _print_on_terminal(results: pl.DataFrame, text_format: TableFormat) -> None:
    """Print all the results in a text format, with control characters escaped."""
    content = write_table(results, text_format)
    if text_format == "json":
        print_json(json.loads(content))
        return
    *lines, _after_last_newline = content.decode().split("\n")
    for line in lines:
        print_line(line)
