"""What the database's errors mean, and what may be logged of them."""

import errno
import sqlite3

from sqlalchemy import ExceptionContext, exc

from breakeven.errors import BreakevenError

# The database could not be reached or written. The same request may succeed later.
DATABASE_ERRORS = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)

_SAFE_TO_QUOTE = (*DATABASE_ERRORS, exc.DBAPIError, sqlite3.Error, BreakevenError, OSError)
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite calls a write past a quota an I/O error.
_SQLITE_DISK_FULL = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_POSTGRESQL_DISK_FULL = "53100"
_POSTGRESQL_CANNOT_WRITE = ("25006", "42501")  # read_only_sql_transaction, insufficient_privilege


def loggable_reason(error: BaseException) -> str:
    """Why an operation failed, in words that are safe to log.

    That is the first line of the driver's message, because later lines may quote data. Of an error that is not the
    database's, only the type is given.
    """
    is_from_postgresql = hasattr(error, "sqlstate")
    if not (is_from_postgresql or isinstance(error, _SAFE_TO_QUOTE)):
        return type(error).__name__
    return str(_driver_error(error)).strip().partition("\n")[0]


def is_disk_full(error: BaseException) -> bool:
    """Whether the operating system, SQLite or PostgreSQL says that there is no space left."""
    cause = _driver_error(error)
    return (
        getattr(cause, "errno", None) in _DISK_FULL_ERRNOS
        or getattr(cause, "sqlite_errorname", None) in _SQLITE_DISK_FULL
        or getattr(cause, "sqlstate", None) == _POSTGRESQL_DISK_FULL
    )


def is_damaged_file(error: BaseException) -> bool:
    """Whether SQLite found its file corrupt, or found that it is no database."""
    return sqlite_result_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def sqlite_result_code(error: BaseException) -> int:
    """SQLite's primary result code, which is the low byte of its extended one; 0 for any other error."""
    extended_code: int = getattr(_driver_error(error), "sqlite_errorcode", 0)
    return extended_code & 0xFF


def treat_read_only_as_outage(context: ExceptionContext) -> BaseException | None:
    """An engine's `handle_error` hook, which makes a PostgreSQL that refuses writes one of `DATABASE_ERRORS`.

    The pool's connections are dropped too: after a failover, they lead to what is now a standby.
    """
    if getattr(context.original_exception, "sqlstate", None) not in _POSTGRESQL_CANNOT_WRITE:
        return None
    context.is_disconnect = True
    return exc.OperationalError(None, None, context.original_exception, connection_invalidated=True)


def _driver_error(error: BaseException) -> BaseException:
    """The error inside SQLAlchemy's wrapper, if it has one."""
    if isinstance(error, exc.StatementError) and error.orig is not None:
        return error.orig
    return error
