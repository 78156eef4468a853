"""From a file or a folder to a file of results, and one of rejects."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from breakeven._base.files import atomically, check_output
from breakeven.errors import InvalidInput, quote
from breakeven.scoring.bulk.deciding import Task
from breakeven.scoring.bulk.run import Run
from breakeven.scoring.interface import ValidatedOptions
from breakeven.tables.sources import read_options
from breakeven.tables.write import TableFormat, format_by_name, write_frames

if TYPE_CHECKING:
    from breakeven.scoring.local import LocalPolicy


@contextmanager
def decided_files(
    policy: LocalPolicy,
    source: Path,
    asked: ValidatedOptions,
    *,
    output: Path | None,
    kind: TableFormat,
    rejects: Path | None,
    dask: str | None,
) -> Iterator[Run]:
    """Writes the rejects and `output`. With no `output`, the block reads the results from the run."""
    is_file = output is not None and (output.is_file() or not output.exists())
    if asked.on_error == "reject" and rejects is None:
        if output is None or not is_file:
            raise InvalidInput("invalid_input", "Name a file for the rejects, or one for the output.", at="/rejects")
        rejects = output.with_name(f"{output.stem}.rejects.csv")
    _check_places(source, output, rejects, asked)
    options = replace(read_options(asked.file), reports_bad_rows=asked.on_error != "fail")
    task = Task(policy=policy, options=options, keep=asked.keep, explain=asked.explain, on_error=asked.on_error)
    run = Run(task, source, kind, asked.progress)
    with ExitStack() as stack:
        if output is not None and is_file:
            folder = output.resolve().with_name(f".{output.name}.breakeven")
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="breakeven-")), "work")
        stack.enter_context(run.finished(folder, dask))
        if rejects is not None and run.summary.bad_rows:
            with atomically(rejects) as file:
                write_frames(run.frames("rejects"), format_by_name(rejects), file)
            run.summary.rejects = str(rejects)
        if output is not None:
            with atomically(output, draft_in=folder) as file:
                write_frames(run.frames(), kind, file)
        if rejects is not None and rejects.is_file() and not run.summary.bad_rows:
            rejects.unlink()  # an earlier run's
        yield run


def _check_places(source: Path, output: Path | None, rejects: Path | None, asked: ValidatedOptions) -> None:
    for path in filter(None, (output, rejects)):
        check_output(path, source)
    if rejects is not None:
        format_by_name(rejects)
        if asked.on_error != "reject":
            raise InvalidInput("invalid_input", f"With on_error {asked.on_error} there are no rejects.", at="/rejects")
        if output is not None and rejects.resolve() == output.resolve():
            raise InvalidInput("invalid_input", f"{quote(str(rejects))} is the output. Name another.", at="/rejects")
