"""`breakeven backup`: copy the whole database to a file."""

from __future__ import annotations

from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from breakeven_service.cli.local import add_local_command, report_database_copy
from breakeven_service.cli.options import Commands, add_file_argument

if TYPE_CHECKING:
    from breakeven_service.core.settings import Settings


def register(commands: Commands) -> None:
    parser = add_local_command(commands, "backup", "copy the whole database to a file, while it is in use", back_up)
    add_file_argument(parser, "file")


def back_up(settings: Settings, arguments: Namespace) -> None:
    from breakeven_service.db import backup
    from breakeven_service.db.database import Database

    path = Path(arguments.file)
    with closing(Database(settings)) as database:  # opened as it is: a backup must not migrate it
        counts = backup.back_up(database, path)
    report_database_copy(f"Backed up to {path}", counts)
