"""Declares and runs the commands that need no server. Each handler is given the service's `Settings`."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from breakeven.errors import BreakevenError
from breakeven_service.cli.arguments import given_options
from breakeven_service.cli.options import Commands

if TYPE_CHECKING:
    from breakeven_service.core.settings import Settings

LocalHandler = Callable[["Settings", Namespace], None]

_TABLES_IN_A_BACKUP_SUMMARY = ("datasets", "versions", "policies", "decisions")


def add_local_command(commands: Commands, name: str, summary: str, handler: LocalHandler) -> ArgumentParser:
    """Add a command that works on this machine's settings and database. Return its parser, for its own options."""
    parser = commands.add_parser(name, help=summary)
    parser.set_defaults(run=partial(_run, handler))
    return parser


def report_database_copy(heading: str, counts: Mapping[str, int]) -> None:
    """Print what a backup or a restore copied. If any of it is damaged, exit with code 1."""
    contents = ", ".join(f"{table} {counts[table]:,}" for table in _TABLES_IN_A_BACKUP_SUMMARY)
    print(f"{heading}: {contents}.")
    if counts["damaged"]:
        sys.exit(f"breakeven: {counts['damaged']} of its models and datasets are damaged. Keep your earlier backups.")


def _run(handler: LocalHandler, arguments: Namespace) -> None:
    """Call the handler with the settings. An error that a user can act on is printed, and the exit code is 1."""
    import sqlite3

    from pydantic import ValidationError
    from sqlalchemy.exc import DBAPIError

    from breakeven_service.db.errors import loggable_reason
    from breakeven_service.http.problems import to_problem

    try:
        handler(_load_settings(arguments), arguments)
    except ValidationError as error:
        prefix = "a BREAKEVEN_* setting is wrong: " if error.title == "Settings" else ""
        sys.exit(f"breakeven: {prefix}{to_problem(error).detail}")
    except (DBAPIError, sqlite3.Error) as error:
        sys.exit(f"breakeven: the database cannot be used: {loggable_reason(error)}")
    except (BreakevenError, OSError) as error:
        sys.exit(f"breakeven: {error}")


def _load_settings(arguments: Namespace) -> Settings:
    """The settings in the environment, overridden by `--host`, `--port` and `--dask` where a command has those."""
    from breakeven_service.core.settings import Settings

    if "dask" in arguments and arguments.dask:
        os.environ["BREAKEVEN_DASK_ADDRESS"] = arguments.dask  # a job's process reads its settings there
    return Settings(**given_options(arguments, ("host", "port")))
