from __future__ import annotations

import json
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from breakeven import Client
from breakeven._base.files import atomically, check_output
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput
from breakeven.scoring.bulk.summary import Summary
from breakeven.scoring.interface import ValidatedOptions
from breakeven.tables.write import TableFormat, format_by_name, write_frames, write_table
from breakeven_service.cli.arguments import reading, rows, standard_input, stated
from breakeven_service.cli.options import STANDARD_INPUT
from breakeven_service.cli.terminal import Exit, line, percent, print_json, progress_bar, say, table, warn

_SHOWN_ROWS = 20


def score(client: Client, arguments: Namespace) -> Exit:
    output = None if arguments.output in (None, STANDARD_INPUT) else Path(arguments.output)
    kind = _format(arguments, output)
    options = stated(arguments, ("keep", "explain", "on_error")) | reading(arguments)
    if arguments.offline or (arguments.name.endswith(".policy") and Path(arguments.name).is_file()):
        return _summarise(_score_here(arguments, options, output, kind))
    if arguments.dask or arguments.rejects or arguments.on_error == "reject" or Path(arguments.file).is_dir():
        raise InvalidInput(
            "invalid_input",
            f"A folder, --dask and rejects need a downloaded policy. Run `breakeven policy download {arguments.name}`, "
            f"and score with {arguments.name}.policy.",
        )
    with progress_bar() as progress:
        results: pl.DataFrame = client.policy(arguments.name).score(rows(arguments), progress=progress, **options)
    if output is None:
        _show([results], kind, len(results))
    else:
        with atomically(output) as file:
            write_frames([results], kind or "csv", file)
    return _summarise(Summary.of(results))


def _score_here(arguments: Namespace, options: Any, output: Path | None, kind: TableFormat | None) -> Summary:
    from breakeven import LocalPolicy
    from breakeven.scoring.bulk.files import decided_files

    policy, rejects = LocalPolicy.load(arguments.name), arguments.rejects and Path(arguments.rejects)
    warn(policy.warnings)
    has_place = rejects or (output is not None and (output.is_file() or not output.exists()))
    with _as_file(arguments.file) as source, ExitStack() as stack:
        with progress_bar() as progress:
            asked = ValidatedOptions.of(
                {"on_error": "reject" if has_place else "fail", "progress": progress} | options, bulk=True
            )
            places: Any = {"output": output, "kind": kind or "csv", "rejects": rejects, "dask": arguments.dask}
            run = stack.enter_context(decided_files(policy, source, asked, **places))
        if output is None:
            _show(run.frames(), kind, run.summary.rows)
    return run.summary


@contextmanager
def _as_file(name: str) -> Iterator[Path]:
    """What comes through a pipe is copied to disk, because a column may have to be read twice."""
    if name != STANDARD_INPUT and (Path(name).is_file() or Path(name).is_dir()):
        yield Path(name)
        return
    with tempfile.NamedTemporaryFile(prefix="breakeven-") as copy:
        with standard_input() if name == STANDARD_INPUT else Path(name).open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield Path(copy.name)


def _format(arguments: Namespace, output: Path | None) -> TableFormat | None:
    """Settled first, so that nothing is decided whose results have nowhere to go."""
    kind: TableFormat | None = arguments.format or ("json" if arguments.json else None)
    if output is None:
        if kind in ("parquet", "arrow", "xlsx") and sys.stdout.isatty():
            raise InvalidInput("invalid_input", f"A terminal cannot show {kind}. Name a file with -o.")
        return kind
    check_output(output, None if arguments.file == STANDARD_INPUT else Path(arguments.file))
    return kind or format_by_name(output)


def _show(frames: Iterable[pl.DataFrame], kind: TableFormat | None, rows: int) -> None:
    if not sys.stdout.isatty():
        write_frames(frames, kind or "csv", sys.stdout.buffer)
    elif kind == "json":
        print_json(json.loads(write_table(pl.concat(frames), kind)))
    elif kind is not None:
        for text in write_table(pl.concat(frames), kind).decode().split("\n")[:-1]:
            line(text)
    else:
        some = next(iter(frames)).head(_SHOWN_ROWS)
        columns = [column for column in some.get_columns() if column.count()]
        table([column.name for column in columns], zip(*columns, strict=True))
        if rows > len(some):
            say(f"These are the first {len(some)} rows. For all of them, name a file with -o.")


def _summarise(summary: Summary) -> Exit:
    def commonest(counts: dict[str, int]) -> list[tuple[str, int]]:
        return sorted(counts.items(), key=lambda each: -each[1])

    decided = summary.rows - summary.bad_rows
    shares = ", ".join(
        f"{action} {count:,} ({percent(count / decided)})" for action, count in commonest(summary.actions)
    )
    say(f"Decided {decided:,} of {summary.rows:,} rows" + (f": {shares}." if shares else "."))
    if summary.resumed_rows:
        say(f"Of these, {summary.resumed_rows:,} were kept from a run that was interrupted.")
    warn([*summary.notes, *(f"{warning} Rows: {count:,}." for warning, count in commonest(summary.warnings)[:5])])
    if not summary.bad_rows:
        return Exit.DONE
    where = f", in {summary.rejects}" if summary.rejects else ""
    say(f"Rows with an error: {summary.bad_rows:,}{where}. The first: {summary.first_error}")
    return Exit.PARTLY_DONE
