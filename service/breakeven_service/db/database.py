"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from breakeven.errors import Failure, Unavailable, quote_all
from breakeven_migrations import REVISIONS, find_version_table, read_revision, revision_of, upgrade
from breakeven_service.core.hang_up import current_hang_up, stop_if_abandoned
from breakeven_service.core.settings import Settings
from breakeven_service.db.audit import record_changes
from breakeven_service.db.errors import sqlite_result_code, treat_read_only_as_outage
from breakeven_service.db.models import Row
from breakeven_service.db.sqlite_file import make_private

_LOCK_TIMEOUT_SECONDS = 20
_ADVISORY_LOCK_ID = 0x42524B56  # any number, as long as every replica takes the same
_PAUSE_SECONDS = 0.005

# The second setting makes a writer that freezes lose its locks.
LOCK_TIMEOUTS_ON_POSTGRESQL = (
    f"set_config('lock_timeout', '{_LOCK_TIMEOUT_SECONDS}s', true) || "
    "set_config('idle_in_transaction_session_timeout', '60s', true)"
)
_TAKE_POSTGRESQL_WRITE_LOCK = f"SELECT {LOCK_TIMEOUTS_ON_POSTGRESQL}, pg_advisory_xact_lock({_ADVISORY_LOCK_ID})"
_POSTGRESQL_OPTIONS = {
    # A host that vanishes is noticed in seconds, and not in hours.
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
    # No prepared statements: behind a pooler, each transaction may run in a session that has not prepared them.
    "prepare_threshold": None,
}


class Database:
    """A pool of connections, which hands out transactions. `file` is None on PostgreSQL."""

    def __init__(self, settings: Settings) -> None:
        url = _database_url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.file = Path(url.database or "") if self.is_sqlite else None
        self.engine = create_engine(
            url,
            connect_args={"timeout": _LOCK_TIMEOUT_SECONDS} if self.is_sqlite else _POSTGRESQL_OPTIONS,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
        )
        if self.is_sqlite:
            event.listen(self.engine, "do_connect", lambda *_: make_private(Path(url.database or "")))
            event.listen(self.engine, "connect", _set_up_sqlite)
        else:
            event.listen(self.engine, "handle_error", treat_read_only_as_outage)
        self._version_table: str | None = None

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A transaction that sees the database as it was at one moment."""
        begin = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        with self._transaction(begin) as session, self._stopping_on_hang_up(session):
            yield session

    @contextmanager
    def write(self, *, any_schema: bool = False) -> Iterator[Session]:
        """A transaction that commits at its end, with its entries in the audit trail.

        Writers take turns, so what one has checked still holds when it commits.
        """
        begin = "BEGIN IMMEDIATE" if self.is_sqlite else _TAKE_POSTGRESQL_WRITE_LOCK
        with self._transaction(begin) as session:
            if not any_schema:  # another replica may have been upgraded since this one started
                self._check_schema(session.connection())
            event.listen(session, "before_flush", record_changes)
            yield session

    def let_others_write(self) -> None:
        """Call it between a long task's transactions. SQLite keeps no queue for its lock, so others would starve."""
        time.sleep(_PAUSE_SECONDS)

    def migrate(self) -> None:
        """Brings the schema up to date.

        With nothing to do, it takes no lock and writes nothing, so a server starts on a full disk too.
        """
        with self.read() as session:
            revision = revision_of(session.connection())
        check_schema_is_known(revision)
        if revision == REVISIONS[-1]:
            return
        with self.write(any_schema=True) as session:
            revision = revision_of(session.connection())
            check_schema_is_known(revision)
            if revision is None:
                _check_table_names_are_free(session.connection())
            upgrade(session.connection())

    def close(self) -> None:
        self.engine.dispose()

    def _check_schema(self, connection: Connection) -> None:
        if self._version_table is None:
            self._version_table = find_version_table(connection)
        check_schema_is_known(read_revision(connection, self._version_table))

    @contextmanager
    def _stopping_on_hang_up(self, session: Session) -> Iterator[None]:
        """Ends a report's read when its caller hangs up: the statement that runs fails, and no other begins."""
        hang_up = current_hang_up.get()
        if hang_up is None:
            yield
            return
        event.listen(session, "do_orm_execute", lambda _: stop_if_abandoned())
        driver: Any = session.connection().connection.driver_connection
        try:
            with hang_up.interruptible_by(driver.interrupt if self.is_sqlite else driver.cancel_safe):
                yield
        finally:
            if hang_up.has_happened:
                session.invalidate()  # or a late interrupt could hit the connection's next user
        stop_if_abandoned()

    @contextmanager
    def _transaction(self, first_statement: str) -> Iterator[Session]:
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            session.execute(text(first_statement))
            yield session


def check_schema_is_known(revision: str | None) -> None:
    """Refuses a database that a newer release has migrated. None stands for an empty one."""
    if revision is not None and revision not in REVISIONS:
        raise Unavailable(
            "newer_database",
            f"The database has schema {revision}, which a newer Breakeven wrote.",
            remedy="Upgrade this one; nothing was changed.",
            parts={"schema": revision},
        )


def _check_table_names_are_free(connection: Connection) -> None:
    taken = sorted(Row.metadata.tables.keys() & set(inspect(connection).get_table_names()))
    if taken:
        raise Failure(
            "table_names_taken",
            f"Another application has the tables {quote_all(taken)} in this database. Nothing was changed.",
            remedy="Name a database of Breakeven's own in BREAKEVEN_DATABASE_URL.",
            parts={"tables": taken},
        )


def _database_url(settings: Settings) -> URL:
    """The configured URL with our driver; by default that of a SQLite file in the data folder, which is made."""
    if settings.database_url is None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "breakeven.db"))
    invalid_url = Failure(
        "invalid_setting",
        "BREAKEVEN_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.",
        parts={"setting": "BREAKEVEN_DATABASE_URL"},
    )
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        raise invalid_url from None  # the parser's own message may quote the password
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise invalid_url


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `Database` begins each transaction itself
    _turn_on_wal(connection)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # an erased record must not stay readable in the file


def _turn_on_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that a change of journal needs, so this does."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if sqlite_result_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
