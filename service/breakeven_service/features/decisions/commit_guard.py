"""Keeps decisions out of the log if their revision is gone, or their key revoked, by the time of the commit."""

from collections.abc import Set
from typing import NamedTuple

from sqlalchemy import Connection

from breakeven.errors import BreakevenError
from breakeven_service.core.context import Credential
from breakeven_service.db.credentials import check_credential
from breakeven_service.db.lease import read_change_mark
from breakeven_service.db.revision_ids import RevisionId
from breakeven_service.features.policies.operations import check_revision_exists


class Origin(NamedTuple):
    """The revision that made a request's decisions, and the key that asked for them."""

    revision: RevisionId
    credential: Credential


class OriginsRefused(Exception):
    """Some requests of a group may no longer be stored. `errors` has the answer for each of their origins."""

    def __init__(self, errors: dict[Origin, BreakevenError]) -> None:
        self.errors = errors


class CommitGuard:
    """Commits a transaction only if its origins still hold. Not thread-safe.

    An origin is looked up once, and again after each change to keys or policies. That first look-up locks the revision,
    so a policy cannot be deleted as having no decisions while its first ones are being committed.
    """

    def __init__(self) -> None:
        self._change_mark: int | None = None
        self._confirmed: set[Origin] = set()  # under that mark

    def mark_that_confirms(self, origins: Set[Origin]) -> int | None:
        """The change mark under which all of these were found to hold, if there is one."""
        return self._change_mark if origins <= self._confirmed else None

    def commit(self, connection: Connection, origins: Set[Origin]) -> None:
        """Commits, or else rolls back and raises `OriginsRefused`."""
        change_mark = read_change_mark(connection)
        if change_mark != self._change_mark:
            self._change_mark = change_mark
            self._confirmed.clear()
        errors: dict[Origin, BreakevenError] = {}
        for origin in origins - self._confirmed:
            try:
                check_credential(connection, origin.credential)
                check_revision_exists(connection, origin.revision, lock=True)
            except BreakevenError as error:
                errors[origin] = error
        if errors:
            connection.rollback()
            raise OriginsRefused(errors)
        connection.commit()
        self._confirmed |= origins
