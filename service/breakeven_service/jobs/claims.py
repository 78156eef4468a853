"""A runner's claim on a job: taken under a lease, renewed while the job runs, and checked by every write.

If a runner dies, its lease runs out and another takes the job under a new claim. So a job may run twice, but only the
newest claim can store a result.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import and_, or_, select
from sqlalchemy.orm import Session

from breakeven.errors import Failure
from breakeven_service.core.clock import now
from breakeven_service.db.database import Database
from breakeven_service.db.models import JobRow
from breakeven_service.jobs.operations import end_job, mark_queued

LEASE = timedelta(seconds=10)
MAX_ATTEMPTS = 3

_ANY_UNFINISHED_SQL = "SELECT 1 FROM jobs WHERE state IN ('queued', 'running') LIMIT 1"


@dataclass(frozen=True)
class Claim:
    """The right to work on a job. It holds for as long as the job's row has this `token`."""

    job_id: str
    token: str


class ClaimLost(Exception):
    """The job was cancelled, has ended, or has been claimed by another runner."""


def claim_next(database: Database) -> Claim | None:
    """Claims the oldest job that is queued, or whose runner has let its lease run out.

    If that job has used up its attempts, it fails and nothing is claimed.
    """
    if not _has_unfinished_job(database):
        return None
    is_abandoned = and_(JobRow.state == "running", JobRow.lease_until < now())
    oldest_free = select(JobRow).where(or_(JobRow.state == "queued", is_abandoned)).order_by(JobRow.number).limit(1)
    with database.read() as session:  # while another runner works, this one must not keep taking the write lock
        if session.scalar(oldest_free) is None:
            return None
    with database.write() as session:
        row = session.scalar(oldest_free)
        if row is None:
            return None
        if row.attempts >= MAX_ATTEMPTS:
            end_job(session, row, "failed", error=_too_many_attempts())
            return None
        claim = Claim(job_id=row.id, token=uuid.uuid4().hex)
        row.state = "running"
        row.stage = "starting"
        row.progress = 0.0
        row.attempts += 1
        row.claim = claim.token
        row.lease_until = now() + LEASE
    return claim


@contextmanager
def claimed_transaction(database: Database, claim: Claim) -> Iterator[tuple[Session, JobRow]]:
    """A write transaction in which the claim is known to hold, with the job's row. Raises ClaimLost if it does not."""
    with database.write() as session:
        row = session.get(JobRow, claim.job_id)
        if row is None or row.claim != claim.token:
            raise ClaimLost
        yield session, row


def renew_lease(database: Database, claim: Claim) -> None:
    with claimed_transaction(database, claim) as (_, row):
        row.lease_until = now() + LEASE


def requeue_job(database: Database, claim: Claim, *, counts_as_attempt: bool) -> None:
    with claimed_transaction(database, claim) as (_, row):
        if not counts_as_attempt:
            row.attempts -= 1
        mark_queued(row)


def fail_job(database: Database, claim: Claim, error: BaseException) -> None:
    with claimed_transaction(database, claim) as (session, row):
        end_job(session, row, "failed", error=error)


def _has_unfinished_job(database: Database) -> bool:
    """Asks in plain SQL and takes no lock, because an idle runner asks often and may share a process with scoring."""
    with database.engine.connect() as connection:
        return connection.exec_driver_sql(_ANY_UNFINISHED_SQL).first() is not None


def _too_many_attempts() -> Failure:
    return Failure(
        "job_died",
        f"The job's process died {MAX_ATTEMPTS} times, most likely for want of memory.",
        remedy="Give the worker more, or use fewer rows or columns.",
        parts={"attempts": MAX_ATTEMPTS},
    )
