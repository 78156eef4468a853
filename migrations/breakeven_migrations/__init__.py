"""The schema's history. The service runs it at start, inside a transaction that holds its write lock."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection


class NewerDatabase(Exception):
    pass


def upgrade(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    current = MigrationContext.configure(connection).get_current_revision()
    if current not in {None, *(each.revision for each in ScriptDirectory.from_config(config).walk_revisions())}:
        raise NewerDatabase(
            f"The database has schema {current}, which a newer Breakeven wrote. Upgrade this one; nothing was changed."
        )
    command.upgrade(config, "head")
