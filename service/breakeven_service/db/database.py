"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from breakeven.errors import Failure, Unavailable
from breakeven_migrations import CURRENT, REVISIONS, revision_of, upgrade
from breakeven_service.core.settings import Settings
from breakeven_service.db.audit import record_changes

_WRITE_LOCK = 0x42524B56  # any number, as long as every replica takes the same
_BUSY_SECONDS = 20
# A writer that freezes loses its turn, and a host that vanishes is noticed in seconds and not in hours.
_TAKE_TURN = (
    f"SELECT set_config('lock_timeout', '{_BUSY_SECONDS}s', true), "
    f"set_config('idle_in_transaction_session_timeout', '60s', true), pg_advisory_xact_lock({_WRITE_LOCK})"
)
_ON_POSTGRESQL = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15_000}


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url_of(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.file = Path(url.database or "") if self.is_sqlite else None
        self.engine = create_engine(
            url,
            connect_args={"timeout": _BUSY_SECONDS} if self.is_sqlite else _ON_POSTGRESQL,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _set_up_sqlite)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Sees the database as it was at one moment."""
        with self._transaction("BEGIN", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ") as session:
            yield session

    @contextmanager
    def write(self, *, any_schema: bool = False) -> Iterator[Session]:
        """Commits at its end. Writers take turns, so what one has checked still holds when it commits."""
        with self._transaction("BEGIN IMMEDIATE", _TAKE_TURN) as session:
            if not any_schema:  # another replica may have been upgraded since this one started
                check_known(session.scalar(CURRENT))
            event.listen(session, "before_flush", record_changes)
            yield session

    @contextmanager
    def _transaction(self, on_sqlite: str, on_postgresql: str) -> Iterator[Session]:
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            session.execute(text(on_sqlite if self.is_sqlite else on_postgresql))
            yield session

    def migrate(self) -> None:
        """Takes no lock and writes nothing if there is nothing to do, so a server starts on a full disk too."""
        with self.read() as session:
            if check_known(revision_of(session.connection())) == REVISIONS[-1]:
                return
        with self.write(any_schema=True) as session:
            check_known(revision_of(session.connection()))
            upgrade(session.connection())

    def close(self) -> None:
        self.engine.dispose()


def check_known(revision: str | None) -> str | None:
    if revision is not None and revision not in REVISIONS:
        detail = f"The database has schema {revision}, which a newer Breakeven wrote."
        raise Unavailable("newer_database", f"{detail} Upgrade this one; nothing was changed.")
    return revision


def _url_of(settings: Settings) -> URL:
    if settings.database_url is None:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "breakeven.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        url = URL.create("")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise Failure(
        "invalid_setting",
        "BREAKEVEN_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.",
    )


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `Database` begins each transaction itself
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # a change of journal does not wait for its lock
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # an erased record must not stay readable in the file
