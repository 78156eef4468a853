"""The schema's history. The service runs it at start, inside a transaction that holds its write lock."""

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

_FOLDER = Path(__file__).parent

# Oldest first. Each file's name starts with its revision, as in 0001_first_schema.py.
REVISIONS = sorted(path.name.partition("_")[0] for path in _FOLDER.glob("versions/[0-9]*.py"))

_ALEMBICS_TABLE = "alembic_version"
_OWN_TABLE = "breakeven_version"
_TABLE_OF_EVERY_REVISION = "blob_chunks"


def find_version_table(connection: Connection) -> str:
    """The name of the table that holds the schema's revision, or that will.

    It is Alembic's usual one, unless another application that shares the database had that first.
    """
    tables = inspect(connection).get_table_names()
    usual_is_anothers = _ALEMBICS_TABLE in tables and _TABLE_OF_EVERY_REVISION not in tables
    return _OWN_TABLE if _OWN_TABLE in tables or usual_is_anothers else _ALEMBICS_TABLE


def read_revision(connection: Connection, version_table: str) -> str | None:
    """The revision in a version table, which must exist."""
    revision: str | None = connection.scalar(select(table(version_table, column("version_num"))))
    return revision


def revision_of(connection: Connection) -> str | None:
    """The revision of the database's schema; None for a database that Breakeven has never opened."""
    version_table = find_version_table(connection)
    if not inspect(connection).has_table(version_table):
        return None
    return read_revision(connection, version_table)


def upgrade(connection: Connection, to: str = REVISIONS[-1]) -> None:
    """Runs the migrations up to the revision `to`, in the connection's transaction."""
    from alembic import command, config  # slow to import, and most starts have nothing to migrate

    settings = config.Config(attributes={"connection": connection, "version_table": find_version_table(connection)})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(settings, to)
