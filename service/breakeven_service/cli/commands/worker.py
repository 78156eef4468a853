"""`breakeven worker`: run jobs in a process that serves no requests."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from breakeven_service.cli.local import add_local_command
from breakeven_service.cli.options import Commands, add_dask_option

if TYPE_CHECKING:
    from breakeven_service.core.settings import Settings


def register(commands: Commands) -> None:
    parser = add_local_command(commands, "worker", "run training jobs apart from the API", run_worker)
    add_dask_option(parser)


def run_worker(settings: Settings, arguments: Namespace) -> None:
    from breakeven_service.runtime import server

    server.work(settings)
