"""What the database's errors mean."""

import errno
import sqlite3

from sqlalchemy import exc

from breakeven.errors import BreakevenError

DATABASE_ERRORS = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)


def database_reason(error: BaseException) -> str:
    """The driver's first line; later ones may quote data."""
    is_plain = isinstance(error, (*DATABASE_ERRORS, exc.DBAPIError, BreakevenError, OSError)) or hasattr(
        error, "sqlstate"
    )
    is_plain |= isinstance(error, sqlite3.Error)
    return str(getattr(error, "orig", error)).strip().partition("\n")[0] if is_plain else type(error).__name__


def is_disk_full(error: BaseException) -> bool:
    """SQLite calls a write past a quota an I/O error. 53100 is PostgreSQL's `disk_full`."""
    cause = getattr(error, "orig", error)
    return (
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        or getattr(cause, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
        or getattr(cause, "sqlstate", None) == "53100"
    )
