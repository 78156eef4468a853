from __future__ import annotations

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from breakeven import Client
from breakeven.errors import InvalidInput, shown
from breakeven.files import write_atomically
from breakeven.frames import pl
from breakeven.scoring import Scoring
from breakeven.tables.write import write_table
from breakeven_service.cli.arguments import reading, rows, stated
from breakeven_service.cli.parser import FORMATS, STANDARD_INPUT
from breakeven_service.cli.terminal import Exit, line, percent, print_json, progress_bar, say, table, warn

_SHOWN_ROWS = 20


def score(client: Client, arguments: Namespace) -> Exit:
    output = None if arguments.output == STANDARD_INPUT else arguments.output
    kind = _format(arguments, output)
    options = stated(arguments, ("keep", "explain", "on_error")) | reading(arguments)
    policy = _downloaded(arguments.name) if arguments.offline else client.policy(arguments.name)
    with progress_bar() as progress:
        results: pl.DataFrame = policy.score(rows(arguments), progress=progress, **options)
    if output is not None:
        write_atomically(output, _encoded(results, kind))
    elif sys.stdout.isatty():
        _print(results, kind)
    else:
        sys.stdout.buffer.write(_encoded(results, kind))
    return _summarise(results, reports_errors=arguments.on_error == "report")


def _downloaded(path: str) -> Scoring:
    from breakeven import LocalPolicy

    policy = LocalPolicy.load(path)
    warn(policy.warnings)
    return policy


def _format(arguments: Namespace, output: str | None) -> str | None:
    """Settled first, so that nothing is decided whose results have nowhere to go."""
    kind: str | None = arguments.format or ("json" if arguments.json else None)
    if output is None:
        if kind in ("parquet", "arrow", "xlsx") and sys.stdout.isatty():
            raise InvalidInput("invalid_input", f"A terminal cannot show {kind}. Name a file with -o.")
        return kind
    if Path(output).is_dir() or not Path(output).parent.is_dir():
        raise InvalidInput("invalid_input", f"{shown(output)} cannot be written. Name a file in a folder that exists.")
    if arguments.file != STANDARD_INPUT and Path(output).is_file() and Path(output).samefile(arguments.file):
        raise InvalidInput("invalid_input", f"{shown(output)} is the input, which would be lost. Name another file.")
    if (kind := kind or Path(output).suffix[1:].lower() or "csv") not in FORMATS:
        raise InvalidInput("invalid_input", f"{shown(output)} has no known ending. Use one of {', '.join(FORMATS)}.")
    return kind


def _encoded(results: pl.DataFrame, kind: Any) -> bytes:
    if kind in ("json", "jsonl"):
        return (results.write_json() + "\n" if kind == "json" else results.write_ndjson()).encode()
    return write_table(results, kind or "csv")


def _print(results: pl.DataFrame, kind: str | None) -> None:
    if kind == "json":
        print_json(json.loads(results.write_json()))
    elif kind is not None:
        for text in _encoded(results, kind).decode().split("\n")[:-1]:
            line(text)
    else:
        some = results.head(_SHOWN_ROWS)
        columns = [column for column in some.get_columns() if column.count()]
        table([column.name for column in columns], zip(*columns, strict=True))
        if len(results) > len(some):
            say(f"These are the first {len(some)} rows. For all of them, name a file with -o.")


def _summarise(results: pl.DataFrame, *, reports_errors: bool) -> Exit:
    def counts(name: str) -> list[tuple[str, int]]:
        return results[name].drop_nulls().value_counts(sort=True).head(_SHOWN_ROWS).rows()

    decided = results["action"].count()
    shares = ", ".join(f"{action} {count:,} ({percent(count / decided)})" for action, count in counts("action"))
    say(f"Decided {decided:,} of {len(results):,} rows" + (f": {shares}." if shares else "."))
    warn(f"{warning} Rows: {count:,}." for warning, count in counts("warning")[:5])
    if not reports_errors or decided == len(results):
        return Exit.DONE
    say(f"Rows with an error: {len(results) - decided:,}. The first: {results['error'].drop_nulls()[0]}")
    return Exit.PARTLY_DONE
