"""Keeps SQLite's files private, and free of what has been deleted."""

import sqlite3
import stat
import time
from contextlib import closing, suppress
from pathlib import Path

from breakeven_service.core.logs import log
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.db.errors import loggable_reason

_SUFFIXES = ("", "-wal", "-shm")
_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO

_MAX_REWRITTEN_BYTES = 32 * MEGABYTE  # rewriting holds up every writer, and so the decisions that must be stored
_WAIT_SECONDS = 5.0
_ATTEMPT_SECONDS = 0.05  # an attempt to empty the WAL holds up writers while it waits for readers
_PAUSE_SECONDS = 0.1


def make_private(file: Path) -> None:
    """Makes the database's files readable by their owner alone. Call it before connecting.

    A missing database is made here, because SQLite gives the files that it adds that one's mode. A file that exists is
    never opened: closing it would drop the locks of this process's connections.
    """
    file = file.resolve()
    with suppress(OSError):  # it exists, or else connecting fails too and says why
        file.touch(mode=0o600, exist_ok=False)
    for suffix in _SUFFIXES:
        path = Path(f"{file}{suffix}")
        try:
            mode = stat.S_IMODE(path.stat().st_mode)
            if mode & _GROUP_AND_OTHERS:
                path.chmod(mode & ~_GROUP_AND_OTHERS)
        except FileNotFoundError:
            continue
        except OSError as error:  # such as a file that another user owns
            log.warning("Others may be able to read %s: %s", path, error.strerror)


def wipe_deleted(file: Path | None) -> None:
    """Removes the copies of deleted rows from the files. Call it after the commit. PostgreSQL has no `file`.

    `secure_delete` overwrites a row where it is. It misses the copy that a row may leave in a page's unused space as
    it moves to another, which goes only when the file is rewritten.
    """
    if file is None:
        return
    if file.stat().st_size <= _MAX_REWRITTEN_BYTES:
        try:
            with closing(sqlite3.connect(file, timeout=_WAIT_SECONDS)) as connection:
                connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; VACUUM")
        except sqlite3.DatabaseError as error:  # the deletion has committed, and must not be answered as failed
            log.warning("The database was not rewritten after a deletion: %s", loggable_reason(error))
    empty_wal(file, wait_seconds=_WAIT_SECONDS)


def empty_wal(file: Path | None, *, wait_seconds: float = 0.0) -> None:
    """Cuts the WAL, which holds earlier states of pages, to nothing.

    That cannot be done while a reader needs such a state. Housekeeping then tries again.
    """
    if file is None:
        return
    deadline = time.monotonic() + wait_seconds
    try:
        with closing(sqlite3.connect(file, timeout=_ATTEMPT_SECONDS)) as connection:
            while not _try_to_empty_wal(connection) and time.monotonic() < deadline:
                time.sleep(_PAUSE_SECONDS)
    except sqlite3.DatabaseError as error:
        log.warning("The database's WAL was not emptied: %s", loggable_reason(error))


def _try_to_empty_wal(connection: sqlite3.Connection) -> bool:
    connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # does the copying, and holds up no writer
    is_busy, _frames, _copied_frames = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy
