"""`breakeven restore`: fill a new database from a backup."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from breakeven_service.cli.local import add_local_command, report_database_copy
from breakeven_service.cli.options import Commands, add_file_argument

if TYPE_CHECKING:
    from breakeven_service.core.settings import Settings


def register(commands: Commands) -> None:
    parser = add_local_command(commands, "restore", "fill a new database from a backup", restore)
    add_file_argument(parser, "file")


def restore(settings: Settings, arguments: Namespace) -> None:
    from breakeven_service.db import backup
    from breakeven_service.runtime import server

    path = Path(arguments.file)
    with server.open_database(settings) as database:
        counts = backup.restore(database, path)
    report_database_copy(f"Restored from {path}", counts)
