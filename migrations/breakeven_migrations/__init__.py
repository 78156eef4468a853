"""The schema's history. The service runs it at start, inside a transaction that holds its write lock."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

_FOLDER = Path(__file__).parent

# Oldest first. Each file's name starts with its revision, as in 0001_first_schema.py.
REVISIONS = sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))
SELECT_REVISION = text("SELECT version_num FROM alembic_version")


def revision_of(connection: Connection) -> str | None:
    """The revision of the database's schema; None for a database that Breakeven has never opened."""
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(SELECT_REVISION)
    return revision


def upgrade(connection: Connection, to: str = REVISIONS[-1]) -> None:
    """Runs the migrations up to the revision `to`, in the connection's transaction."""
    from alembic import command, config  # slow to import, and most starts have nothing to migrate

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(settings, to)
