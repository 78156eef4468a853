"""A backup is a SQLite file of one moment's state, whichever database it came from. Restoring migrates it."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import JSON, Connection, MetaData, Table, func, insert, select

from breakeven._base.files import check_output
from breakeven.errors import Conflict, InvalidInput, quote
from breakeven_migrations import revision_of, upgrade
from breakeven_service.core.settings import Settings
from breakeven_service.db import blobs
from breakeven_service.db.database import Database, check_known
from breakeven_service.db.lease import live_change
from breakeven_service.db.models import Chunk

_MARK = 0x42524B42  # SQLite's application id, by which a backup may replace an earlier one and nothing else
_LARGE_ROWS, _SMALL_ROWS = 4, 2000  # at a time


def back_up(database: Database, path: Path) -> dict[str, int]:
    """Changes nothing in `database`, not even its schema. Answers how many rows each table has."""
    check_output(path, None)
    if path.exists() and not _is_backup(path):
        raise Conflict("not_a_backup", f"{quote(str(path))} is no backup, and would be lost. Name another file.")
    if database.file is not None and not database.file.exists():
        raise _no_database()
    with tempfile.TemporaryDirectory(prefix=".breakeven-", dir=path.parent) as folder:
        draft = Path(folder, "backup")
        with database.read() as session:
            if (revision := revision_of(session.connection())) is None:
                raise _no_database()
            if database.file is None:
                check_known(revision)
                with _opened(draft) as copy, copy.write(any_schema=True) as writing:
                    upgrade(writing.connection(), revision)
                    _copy(session.connection(), writing.connection())
        if database.file is not None:
            _snapshot(database.file, draft)
        with _opened(draft) as copy:
            counts = _counted(copy)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA application_id = {_MARK}")
        draft.chmod(0o600)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    return counts


def restore(database: Database, path: Path) -> dict[str, int]:
    """All or nothing, into a migrated database that has never been used. `path` is only read."""
    path.stat()
    with tempfile.TemporaryDirectory(prefix="breakeven-") as folder:
        try:
            _snapshot(path, draft := Path(folder, "backup"))
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
            raise _unreadable(path) from None
        with _opened(draft) as copy:
            with copy.read() as session:
                if revision_of(session.connection()) is None:
                    raise _unreadable(path)
            copy.migrate()
            counts = _counted(copy)
            with copy.read() as session, live_change(database) as writing:
                if any(writing.execute(select(table).limit(1)).first() for table in _tables(writing.connection())):
                    detail = "The database has been used, and restoring never overwrites. Restore into a new one."
                    raise Conflict("database_not_empty", detail)
                _copy(session.connection(), writing.connection())
    return counts


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    with closing(Database(Settings(database_url=SecretStr(f"sqlite:///{path}")))) as database:
        yield database


def _snapshot(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source.resolve().as_uri() + "?mode=ro", uri=True, timeout=30)) as connection:
        connection.execute("VACUUM INTO ?", [str(target)])


def _tables(connection: Connection) -> list[Table]:
    """As they are in the database, parents first. An old schema has other ones than this program declares."""
    metadata = MetaData()
    metadata.reflect(connection)
    for column in (column for table in metadata.tables.values() for column in table.columns):
        column.type = JSON(none_as_null=True) if isinstance(column.type, JSON) else column.type
    return [table for table in metadata.sorted_tables if table.name != "alembic_version"]


def _copy(source: Connection, target: Connection) -> None:
    """The SQLite side names the tables, because a PostgreSQL database may hold others' too."""
    sources, targets = ({table.name: table for table in _tables(each)} for each in (source, target))
    for name in sources if source.dialect.name == "sqlite" else targets:
        at_once = _LARGE_ROWS if name == Chunk.__tablename__ else _SMALL_ROWS
        with source.execute(select(sources[name]).execution_options(yield_per=at_once)) as result:
            for rows in result.partitions():
                target.execute(insert(targets[name]), [row._asdict() for row in rows])


def _counted(copy: Database) -> dict[str, int]:
    """The rows of each table, and under `damaged` the models and datasets that do not match their checksums."""
    with copy.read() as session:
        tables = _tables(session.connection())
        return {table.name: session.scalar(select(func.count()).select_from(table)) or 0 for table in tables} | {
            "damaged": blobs.count_damaged(session)
        }


def _is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(72)
    return not head or (head.startswith(b"SQLite format 3\0") and head[68:] == _MARK.to_bytes(4))


def _no_database() -> InvalidInput:
    detail = "There is no database to back up. Set BREAKEVEN_DATA_DIR or BREAKEVEN_DATABASE_URL as the server has it."
    return InvalidInput("no_database", detail)


def _unreadable(path: Path) -> InvalidInput:
    return InvalidInput("unreadable_file", f"{quote(str(path))} is no backup, or is damaged. Nothing was restored.")
