"""A history's catalog, which says what it keeps. Its row is also the lock on that history.

The names of these structs' fields are the stored format.
"""

import hashlib
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, select, update

from breakeven.model.form import History, HistoryInput
from breakeven_service.db.database import LOCK_TIMEOUTS_ON_POSTGRESQL
from breakeven_service.db.models import HistoryRow

NO_ACTION = ""  # of a record that the policy did not decide
# A view that no live revision uses is kept up so long: for its builder, and for requests that are under way.
GRACE_SECONDS = 120.0

AssumedOutcomes = tuple[tuple[str, int], ...]  # by action, sorted: the outcome of a record that has none reported


class LogIdentity(NamedTuple):
    """The `log_id` and `secret` of a policy. A new one needs them for its history, before it is stored."""

    id: int
    secret: str


class View(msgspec.Struct, frozen=True, kw_only=True):
    """The states that `layout`, a history with no features, makes of the records.

    While it is built, it holds the records whose ids are at most `built_to`. Unless the live revision uses it, it is
    kept up until `needed_until`, in seconds since 1970, and then dropped.
    """

    id: int
    layout: History
    assumed: AssumedOutcomes
    built_to: str | None = None
    needed_until: float | None = None

    @property
    def reach(self) -> float:
        """For how many seconds a record, or its outcome, still counts."""
        return self.layout.horizon + (self.layout.outcome_delay or 0)

    def renewed(self, now: float) -> "View":
        return self if self.needed_until is None else replace(self, needed_until=now + GRACE_SECONDS)


class Catalog(msgspec.Struct, frozen=True, kw_only=True):
    """`inputs` are what is kept of a record. They only grow, so an older record has the first few.

    `sources` are the files and kept records that were loaded, each as a name and the number of inputs at that time.
    Records are kept for `kept_seconds`, which is the longest that any view has needed, so that a rollback finds them.
    Those before `dropped_before` were dropped.
    """

    id: int
    secret: bytes
    inputs: tuple[HistoryInput, ...] = ()
    views: tuple[View, ...] = ()
    sources: tuple[tuple[str, int], ...] = ()
    kept_seconds: float = 0.0
    dropped_before: float | None = None

    @property
    def live_view(self) -> View | None:
        return next((view for view in self.views if view.needed_until is None), None)

    def view_by_id(self, view_id: int) -> View | None:
        return next((view for view in self.views if view.id == view_id), None)

    def find_view(self, layout: History, assumed: AssumedOutcomes) -> View | None:
        return next((view for view in self.views if (view.layout, view.assumed) == (layout, assumed)), None)

    def with_view(self, view: View) -> "Catalog":
        """The catalog with this view, in the place of any of its id."""
        return replace(self, views=(*(each for each in self.views if each.id != view.id), view))


def history_secret(policy_secret: str) -> bytes:
    """The secret of keys' hashes. Decisions' fingerprints are made of those, so it outlasts a deleted history."""
    return hashlib.blake2b(b"history", key=bytes.fromhex(policy_secret), digest_size=32).digest()


def layout_of(history: History) -> History:
    """What the states depend on. Versions that have the same share a view."""
    return replace(history, features=())


def read_catalog(connection: Connection, log_id: int) -> Catalog | None:
    stored = connection.scalar(select(HistoryRow.catalog).where(HistoryRow.log_id == log_id))
    return None if stored is None else decode_catalog(stored)


def lock_catalog(connection: Connection, log_id: int) -> Catalog | None:
    """Reads the catalog in a write transaction, after which no other can change this history.

    Call it before changing any decision of the log: a commit that holds this lock may wait for those.
    """
    statement = f"SELECT catalog FROM histories WHERE log_id = {log_id:d}"
    if connection.dialect.name != "sqlite":  # where a write transaction has the only lock already
        statement = f"{statement} AND (SELECT ({LOCK_TIMEOUTS_ON_POSTGRESQL})) IS NOT NULL FOR UPDATE"
    stored = connection.exec_driver_sql(statement).scalar()
    return None if stored is None else decode_catalog(stored)


def save_catalog(connection: Connection, log_id: int, catalog: Catalog) -> None:
    connection.execute(update(HistoryRow).where(HistoryRow.log_id == log_id).values(catalog=encode_catalog(catalog)))


def encode_catalog(catalog: Catalog) -> bytes:
    return msgspec.json.encode(catalog)


@lru_cache(maxsize=256)
def decode_catalog(stored: bytes) -> Catalog:
    return msgspec.json.decode(stored, type=Catalog)
