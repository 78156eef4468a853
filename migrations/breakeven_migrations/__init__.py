"""The schema's history. The service runs it at start, inside a transaction that holds its write lock."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

_FOLDER = Path(__file__).parent


class NewerDatabase(Exception):
    pass


def upgrade(connection: Connection) -> None:
    """Each file in `versions` starts with its revision."""
    known = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))
    current = None
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current not in (None, *known):
        raise NewerDatabase(
            f"The database has schema {current}, which a newer Breakeven wrote. Upgrade this one; nothing was changed."
        )
    if current != known[-1]:
        from alembic import command, config  # slow to import, and most starts have nothing to migrate

        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(settings, "head")
