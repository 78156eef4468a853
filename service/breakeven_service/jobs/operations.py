"""A job's life: queued, claimed under a lease, and ended once."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import and_, func, or_, select
from sqlalchemy.orm import Session

from breakeven.errors import Conflict, Failure, NotFound, Overloaded, quote
from breakeven_service.core.clock import now
from breakeven_service.core.settings import Settings
from breakeven_service.db import blobs
from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database
from breakeven_service.db.models import JobRow
from breakeven_service.db.pages import Page, PageQuery, page_of
from breakeven_service.http.problems import problem_of
from breakeven_service.jobs.schemas import UNFINISHED, Job, JobState

LEASE = timedelta(seconds=10)
MAX_ATTEMPTS = 3
OUTAGE = 75  # the exit code of a job's process that lost the database, which costs the job no attempt

_ANY_UNFINISHED = f"SELECT 1 FROM jobs WHERE state IN {UNFINISHED} LIMIT 1"


@dataclass(frozen=True)
class Claim:
    job_id: str
    token: str


class ClaimLost(Exception):
    """The job was cancelled, has ended, or is another worker's now."""


def enqueue(
    session: Session,
    kind: str,
    request: dict[str, Any],
    *,
    by: str,
    dataset: str | None = None,
    blob_id: str | None = None,
) -> Job:
    if session.scalar(select(func.count()).where(JobRow.state == "queued")) >= (most := Settings().max_queued_jobs):  # type: ignore[operator]
        raise Overloaded("too_many_jobs", f"{most:,} jobs are waiting already. Cancel some, or send this one later.")
    row = JobRow(
        id=uuid.uuid4().hex,
        number=next_number(session, "jobs"),
        kind=kind,
        request=request,
        dataset=dataset,
        blob_id=blob_id,
        attempts=0,
        created_at=now(),
        created_by=by,
    )
    _queue(row)
    session.add(row)
    return Job.model_validate(row)


def get_job(database: Database, job_id: str) -> Job:
    with database.read() as session:
        return Job.model_validate(_find(session, job_id))


def list_jobs(database: Database, query: PageQuery) -> Page[Job]:
    with database.read() as session:
        return page_of(session, select(JobRow), JobRow.number, query, Job.model_validate, descending=True)


def count_unfinished(database: Database) -> dict[str, int]:
    counts = select(JobRow.state, func.count()).where(JobRow.state.in_(UNFINISHED)).group_by(JobRow.state)
    with database.read() as session:
        return dict.fromkeys(UNFINISHED, 0) | dict(session.execute(counts).all())


def cancel_job(database: Database, job_id: str) -> Job:
    with database.write() as session:
        row = _find(session, job_id)
        if row.state in UNFINISHED:
            end(session, row, "cancelled", error=Conflict("job_cancelled", "The job was cancelled."))
        elif row.state != "cancelled":
            raise Conflict("job_finished", f"The job has {row.state} already, so there is nothing to cancel.")
    return Job.model_validate(row)


def claim_next(database: Database) -> Claim | None:
    """The oldest job that is queued, or whose worker has let its lease run out."""
    with database.engine.connect() as connection:  # light, and with no lock: an idle runner may share a scoring process
        if connection.exec_driver_sql(_ANY_UNFINISHED).first() is None:
            return None
    is_free = or_(JobRow.state == "queued", and_(JobRow.state == "running", JobRow.lease_until < now()))
    oldest = select(JobRow).where(is_free).order_by(JobRow.number).limit(1)
    with database.read() as session:  # while another runner works, this one must not keep taking the write lock
        if session.scalar(oldest) is None:
            return None
    with database.write() as session:
        if (row := session.scalar(oldest)) is None:
            return None
        if row.attempts >= MAX_ATTEMPTS:
            detail = (
                f"The job's process died {MAX_ATTEMPTS} times, most likely for want of memory. "
                "Give the worker more, or use fewer rows or columns."
            )
            end(session, row, "failed", error=Failure("job_died", detail))
            return None
        claim = Claim(row.id, uuid.uuid4().hex)
        row.state, row.stage, row.progress, row.attempts = "running", "starting", 0.0, row.attempts + 1
        row.claim, row.lease_until = claim.token, now() + LEASE
    return claim


@contextmanager
def claimed(database: Database, claim: Claim) -> Iterator[tuple[Session, JobRow]]:
    """A write transaction in which the claim is known to hold."""
    with database.write() as session:
        row = session.get(JobRow, claim.job_id)
        if row is None or row.claim != claim.token:
            raise ClaimLost
        yield session, row


def renew(database: Database, claim: Claim) -> None:
    with claimed(database, claim) as (_, row):
        row.lease_until = now() + LEASE


def release(database: Database, claim: Claim, *, counts_as_attempt: bool) -> None:
    with claimed(database, claim) as (_, row):
        row.attempts -= not counts_as_attempt
        _queue(row)


def fail(database: Database, claim: Claim, error: BaseException) -> None:
    with claimed(database, claim) as (session, row):
        end(session, row, "failed", error=error)


def end(
    session: Session,
    row: JobRow,
    state: JobState,
    *,
    result: dict[str, Any] | None = None,
    error: BaseException | None = None,
) -> None:
    blob_id = row.blob_id
    row.state = row.stage = state
    row.result, row.error = result, None if error is None else problem_of(error).model_dump()
    row.progress = 1.0 if state == "succeeded" else row.progress
    row.claim = row.lease_until = row.dataset = row.blob_id = None
    row.finished_at = now()
    if blob_id is not None:
        blobs.unpublish(session, blob_id)  # the workers' sweep takes its chunks


def _queue(row: JobRow) -> None:
    row.state = row.stage = "queued"
    row.progress, row.claim, row.lease_until = 0.0, None, None


def _find(session: Session, job_id: str) -> JobRow:
    if (row := session.get(JobRow, job_id)) is None:
        raise NotFound("job_not_found", f"There is no job {quote(job_id)}. GET /v1/jobs lists them.")
    return row
