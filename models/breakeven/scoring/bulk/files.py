"""Scores a file or a folder into a file of results, and one of rejects."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from breakeven._base.files import check_output, is_regular_file, open_atomically
from breakeven.errors import InvalidInput, quote
from breakeven.scoring.bulk.run import Run
from breakeven.scoring.bulk.task import BulkPolicy, Task
from breakeven.scoring.interface import ValidatedOptions
from breakeven.tables.sources import read_options
from breakeven.tables.write import TableFormat, format_by_name, write_frames


@contextmanager
def score_to_files(
    policy: BulkPolicy,
    source: Path,
    options: ValidatedOptions,
    *,
    output: Path | None,
    kind: TableFormat,
    rejects: Path | None,
    dask: str | None,
) -> Iterator[Run]:
    """Decides `source`, writes the rejects, and writes `output` in the format `kind`. Then it yields the run.

    With no `output`, the block reads the results from the run. `dask` is the address of a Dask scheduler.
    """
    output_file = output if output is not None and is_regular_file(output) else None
    if options.on_error == "reject" and rejects is None:
        if output_file is None:
            raise InvalidInput("invalid_input", "Name a file for the rejects, or one for the output.", at="/rejects")
        rejects = output_file.with_name(f"{output_file.stem}.rejects.csv")
    if output is not None:
        check_output(output, source)
    if rejects is not None:
        _check_rejects_path(rejects, source, output, options.on_error)

    reading = replace(
        read_options(options.file_options),
        needed_fields=tuple(policy.fields),
        reports_bad_rows=options.on_error != "fail",
    )
    task = Task(
        policy=policy,
        options=reading,
        keep=options.keep,
        explain=options.explain,
        on_error=options.on_error,
        writes_workbook=kind == "xlsx",
    )
    run = Run(task, source, kind, options.progress)
    with _checkpoint_folder(output_file) as folder, run.decide_all(folder, dask):
        has_bad_rows = run.summary.bad_rows > 0
        if rejects is not None and has_bad_rows:
            with open_atomically(rejects) as file:
                write_frames(run.reject_frames(), format_by_name(rejects), file)
            run.summary.rejects = str(rejects)
        if output is not None:
            with open_atomically(output, draft_in=folder) as file:
                write_frames(run.result_frames(), kind, file)
        if rejects is not None and not has_bad_rows and rejects.is_file():
            rejects.unlink()  # an earlier run's
        yield run


@contextmanager
def _checkpoint_folder(output_file: Path | None) -> Iterator[Path]:
    """A hidden folder beside the output, where the same command finds it again. With no such file, a temporary one."""
    if output_file is not None:
        yield output_file.resolve().with_name(f".{output_file.name}.breakeven")
        return
    with tempfile.TemporaryDirectory(prefix="breakeven-") as parent:
        yield Path(parent, "work")


def _check_rejects_path(rejects: Path, source: Path, output: Path | None, on_error: str) -> None:
    check_output(rejects, source)
    format_by_name(rejects)  # refuses an ending that names no format
    if on_error != "reject":
        raise InvalidInput(
            "invalid_input",
            f"With on_error {on_error} there are no rejects.",
            parts={"option": "on_error", "value": on_error},
            at="/rejects",
        )
    if output is not None and rejects.resolve() == output.resolve():
        raise InvalidInput(
            "invalid_input",
            f"{quote(str(rejects))} is the output.",
            remedy="Name another.",
            parts={"path": str(rejects)[:200]},
            at="/rejects",
        )
