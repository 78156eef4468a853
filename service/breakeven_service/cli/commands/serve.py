"""`breakeven serve`: run the API, and by default its jobs too."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven_service.cli.local import add_local_command
from breakeven_service.cli.option_types import parse_count
from breakeven_service.cli.options import Commands, add_dask_option

if TYPE_CHECKING:
    from breakeven_service.core.settings import Settings


def register(commands: Commands) -> None:
    parser = add_local_command(commands, "serve", "run the API, and its training jobs", serve)
    parser.add_argument("--host", help="default 127.0.0.1; any but loopback requires a key")
    parser.add_argument("--port", type=parse_count, help="default 8000")
    parser.add_argument("--workers", type=parse_count, default=1, help="scoring processes; default 1")
    parser.add_argument("--no-jobs", action="store_true", help="leave training to `breakeven worker`")
    add_dask_option(parser)


def serve(settings: Settings, arguments: Namespace) -> None:
    from breakeven_service.runtime import server

    server.serve(settings, workers=arguments.workers, runs_jobs=not arguments.no_jobs)
