"""Backing up and restoring.

A backup is a SQLite file of one moment's state, whichever database it came from. Restoring migrates it.
"""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import SecretStr
from sqlalchemy import JSON, Connection, MetaData, Table, delete, func, insert, select
from sqlalchemy.orm import Session

from breakeven._base.files import check_output
from breakeven.errors import Conflict, InvalidInput, quote
from breakeven_migrations import revision_of, upgrade
from breakeven_service.core.settings import Settings
from breakeven_service.db import blobs
from breakeven_service.db.database import Database, check_schema_is_known
from breakeven_service.db.errors import is_damaged_file
from breakeven_service.db.lease import live_change
from breakeven_service.db.models import Chunk, DecisionRow, Row, TallyRow

# A backup is marked with this SQLite application id, so that it may replace an earlier backup and nothing else.
_APPLICATION_ID = 0x42524B42
_APPLICATION_ID_BYTES = slice(68, 72)  # of a SQLite file's header
_SQLITE_MAGIC = b"SQLite format 3\0"

# Running servers may write these into a new database. With no policy or blob that they belong to, they are litter.
_DEPENDENT_TABLES = (Chunk, DecisionRow, TallyRow)

_ROWS_PER_INSERT = 2000
_CHUNKS_PER_INSERT = 4  # each is megabytes long


def back_up(database: Database, path: Path) -> dict[str, int]:
    """Writes a backup to `path`, and returns its row counts. Nothing changes in `database`, not even its schema."""
    check_output(path, None)
    if path.exists() and not _may_be_replaced(path):
        raise Conflict(
            "not_a_backup",
            f"{quote(str(path))} is no backup, and would be lost.",
            remedy="Name another file.",
            parts={"file": str(path)},
        )
    with tempfile.TemporaryDirectory(prefix=".breakeven-", dir=path.parent) as folder:
        draft = Path(folder, "backup")
        if database.file is None:
            _copy_from_postgresql(database, draft)
        else:
            _copy_from_sqlite(database, database.file, draft)
        with _open_sqlite(draft) as copy:
            counts = _count_rows(copy)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA application_id = {_APPLICATION_ID}")
        draft.chmod(0o600)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    return counts


def restore(database: Database, path: Path) -> dict[str, int]:
    """Copies the backup at `path` into a migrated database that has never been used, and returns its row counts.

    It is all or nothing, and `path` is only read.
    """
    path.stat()  # a missing file is reported as that, and not as a damaged backup
    with tempfile.TemporaryDirectory(prefix="breakeven-") as folder:
        draft = Path(folder, "backup")
        try:
            _vacuum_into(path, draft)
        except sqlite3.DatabaseError as error:
            if is_damaged_file(error):
                raise _unreadable_backup(path) from None
            raise
        with _open_sqlite(draft) as copy:
            with copy.read() as session:
                if revision_of(session.connection()) is None:
                    raise _unreadable_backup(path)
            copy.migrate()
            counts = _count_rows(copy)
            with copy.read() as source, live_change(database) as target:
                _check_is_unused(target)
                for table in _DEPENDENT_TABLES:
                    target.connection().execute(delete(table))
                _copy_rows(source.connection(), target.connection())
    return counts


def _copy_from_sqlite(database: Database, file: Path, draft: Path) -> None:
    if not file.exists():  # connecting would make it
        raise _no_database()
    with database.read() as session:
        _require_revision(session)
    _vacuum_into(file, draft)


def _copy_from_postgresql(database: Database, draft: Path) -> None:
    with database.read() as source:
        revision = _require_revision(source)
        check_schema_is_known(revision)
        with _open_sqlite(draft) as copy, copy.write(any_schema=True) as target:
            upgrade(target.connection(), revision)
            _copy_rows(source.connection(), target.connection())


def _require_revision(session: Session) -> str:
    revision = revision_of(session.connection())
    if revision is None:
        raise _no_database()
    return revision


def _check_is_unused(session: Session) -> None:
    dependent_names = [table.__tablename__ for table in _DEPENDENT_TABLES]
    for table in _reflect_tables(session.connection()):
        if table.name not in dependent_names and session.execute(select(table).limit(1)).first():
            raise Conflict(
                "database_not_empty",
                "The database has been used, and restoring never overwrites.",
                remedy="Restore into a new one.",
            )


@contextmanager
def _open_sqlite(path: Path) -> Iterator[Database]:
    with closing(Database(Settings(database_url=SecretStr(f"sqlite:///{path}")))) as database:
        yield database


def _vacuum_into(source: Path, target: Path) -> None:
    """Copies one moment's state of a SQLite file, which others may be writing."""
    with closing(sqlite3.connect(source.resolve().as_uri() + "?mode=ro", uri=True, timeout=30)) as connection:
        connection.execute("VACUUM INTO ?", [str(target)])


def _reflect_tables(connection: Connection) -> list[Table]:
    """Our tables as the database has them, parents first. An old schema lacks some, and their newer columns."""
    metadata = MetaData()
    metadata.reflect(connection, only=lambda name, _: name in Row.metadata.tables)
    for table in metadata.tables.values():
        for column in table.columns:
            if isinstance(column.type, JSON):
                column.type = JSON(none_as_null=True)
    return metadata.sorted_tables


def _copy_rows(source: Connection, target: Connection) -> None:
    """Copies every table. At least one side is SQLite, and it names them: PostgreSQL may hold others' tables too."""
    source_tables = {table.name: table for table in _reflect_tables(source)}
    target_tables = {table.name: table for table in _reflect_tables(target)}
    names = list(source_tables if source.dialect.name == "sqlite" else target_tables)
    for name in names:
        batch_size = _CHUNKS_PER_INSERT if name == Chunk.__tablename__ else _ROWS_PER_INSERT
        with source.execute(select(source_tables[name]).execution_options(yield_per=batch_size)) as result:
            for rows in result.partitions():
                target.execute(insert(target_tables[name]), [row._asdict() for row in rows])


def _count_rows(database: Database) -> dict[str, int]:
    """The rows of each table, and under `damaged` the models and datasets that do not match their checksums."""
    counts = {}
    with database.read() as session:
        for table in _reflect_tables(session.connection()):
            counts[table.name] = session.scalar(select(func.count()).select_from(table)) or 0
        counts["damaged"] = blobs.count_damaged(session)
    return counts


def _may_be_replaced(path: Path) -> bool:
    """Whether the file is empty, or an earlier backup."""
    with path.open("rb") as file:
        header = file.read(_APPLICATION_ID_BYTES.stop)
    if not header:
        return True
    return header.startswith(_SQLITE_MAGIC) and header[_APPLICATION_ID_BYTES] == _APPLICATION_ID.to_bytes(4)


def _no_database() -> InvalidInput:
    return InvalidInput(
        "no_database",
        "There is no database to back up.",
        remedy="Set BREAKEVEN_DATA_DIR or BREAKEVEN_DATABASE_URL as the server has it.",
    )


def _unreadable_backup(path: Path) -> InvalidInput:
    cause = f"{quote(str(path))} is no backup, or is damaged. Nothing was restored."
    return InvalidInput("unreadable_file", cause, parts={"file": str(path)})
