"""Declares and runs the commands that call a server. Each handler is given a `Client`."""

from __future__ import annotations

import argparse
import atexit
import gc
import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from enum import IntEnum
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, NoReturn

from breakeven.errors import BreakevenError, clip, status_of
from breakeven_service.cli.options import Commands
from breakeven_service.cli.remedies import describe
from breakeven_service.cli.terminal import print_note

if TYPE_CHECKING:
    from breakeven import Client


class ExitCode(IntEnum):
    """How a command ended. The last two are a shell's codes for SIGINT and SIGPIPE."""

    DONE = 0
    FAILED = 1
    USAGE = 2  # argparse's own
    INVALID = 3
    NOT_FOUND = 4
    CONFLICT = 5
    NOT_ALLOWED = 6
    UNAVAILABLE = 7
    PARTLY_DONE = 8
    INTERRUPTED = 130
    PIPE_CLOSED = 141


# A handler that returns None is done.
RemoteHandler = Callable[["Client", Namespace], ExitCode | None]

_EXIT_CODE_BY_STATUS: dict[int, ExitCode] = {
    HTTPStatus.UNAUTHORIZED: ExitCode.NOT_ALLOWED,
    HTTPStatus.FORBIDDEN: ExitCode.NOT_ALLOWED,
    HTTPStatus.NOT_FOUND: ExitCode.NOT_FOUND,
    HTTPStatus.CONFLICT: ExitCode.CONFLICT,
    HTTPStatus.PRECONDITION_FAILED: ExitCode.CONFLICT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: ExitCode.INVALID,
    HTTPStatus.UNPROCESSABLE_ENTITY: ExitCode.INVALID,
    HTTPStatus.TOO_MANY_REQUESTS: ExitCode.UNAVAILABLE,
    HTTPStatus.SERVICE_UNAVAILABLE: ExitCode.UNAVAILABLE,
}


def add_remote_command(commands: Commands, name: str, summary: str, handler: RemoteHandler) -> ArgumentParser:
    """Add a command that calls a server, with `--url` and `--json`. Return its parser, for its own options."""
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = commands.add_parser(name, help=summary, description=description)
    parser.set_defaults(run=partial(_run_and_exit, handler))
    # Their defaults are on the root parser. One here would undo the `--json` in `policy --json show`.
    parser.add_argument(
        "--url", default=argparse.SUPPRESS, help="the server; default BREAKEVEN_URL, or http://127.0.0.1:8000"
    )
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    return parser


def add_remote_group(commands: Commands, name: str, summary: str, list_handler: RemoteHandler) -> Commands:
    """Add a command that has actions, of which `list` is the default. Return the set to add the others to."""
    parser = add_remote_command(commands, name, summary, list_handler)
    actions = parser.add_subparsers(metavar="ACTION")
    add_remote_command(actions, "list", "list them", list_handler)
    return actions


def _run_and_exit(handler: RemoteHandler, arguments: Namespace) -> NoReturn:
    atexit.register(gc.freeze)  # or the garbage collections at exit walk every imported module
    sys.exit(int(_run(handler, arguments)))


def _run(handler: RemoteHandler, arguments: Namespace) -> ExitCode:
    """Call the handler with a client. An error that a user can act on is printed, and becomes an exit code."""
    try:
        from breakeven import Client

        with Client(arguments.url) as client:
            exit_code = handler(client, arguments)
        sys.stdout.flush()
    except BreakevenError as error:
        _print_error(error, as_json=arguments.json)
        return _EXIT_CODE_BY_STATUS.get(status_of(error), ExitCode.FAILED)
    except BrokenPipeError:
        # Python flushes standard output again as it exits, and would complain of the closed pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.PIPE_CLOSED
    except OSError as error:
        _print_error(_as_file_error(error), as_json=arguments.json)
        return ExitCode.FAILED
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    return ExitCode.DONE if exit_code is None else exit_code


def _as_file_error(error: OSError) -> BreakevenError:
    if not error.filename:
        return BreakevenError("file_error", f"{error.strerror}.")
    file = str(error.filename)
    return BreakevenError("file_error", f"{file}: {error.strerror}.", parts={"file": clip(file)})


def _print_error(error: BreakevenError, *, as_json: bool) -> None:
    if as_json:
        problem = {
            "code": error.code,
            "detail": error.detail,
            "cause": error.cause,
            "remedy": error.remedy,
            "parts": error.parts,
            "errors": [fault._asdict() for fault in error.faults],
        }
        print_note(json.dumps(problem))
        return
    print_note(f"breakeven: {describe(error)}")
    for fault in error.faults[1:]:  # the first is in the description
        print_note(f"  {fault.pointer}: {fault.detail}")
