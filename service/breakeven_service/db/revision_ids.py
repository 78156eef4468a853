"""The identity of a revision, on which all that a worker remembers of one is keyed."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple, Self

from sqlalchemy import Connection, select

from breakeven_service.db.models import PolicyRow, RevisionRow

# Joins a policy to its live revision.
IS_LIVE = (PolicyRow.name == RevisionRow.policy) & (PolicyRow.revision == RevisionRow.number)


class RevisionId(NamedTuple):
    """Names one revision for ever.

    A number alone does not: it is given again after a restore, or a failover that loses commits. So is a `log_id`.
    """

    policy: str
    number: int
    created_at: datetime  # to the microsecond

    @classmethod
    def of(cls, row: RevisionRow) -> Self:
        return cls(row.policy, row.number, row.created_at)


def find_existing(connection: Connection, ids: Collection[RevisionId], *, lock: bool = False) -> set[RevisionId]:
    """Those of these revisions that the database has. With `lock`, none can be deleted until the transaction ends."""
    query = select(RevisionRow.policy, RevisionRow.number, RevisionRow.created_at).where(
        RevisionRow.policy.in_({each.policy for each in ids}), RevisionRow.number.in_({each.number for each in ids})
    )
    if lock:
        query = query.with_for_update(read=True, key_share=True)
    return {RevisionId(*row) for row in connection.execute(query)}.intersection(ids)
