"""Queueing, finding, cancelling, ending and deleting jobs. What a runner does with them is in `claims.py`."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from breakeven.errors import Conflict, NotFound, Overloaded, quote
from breakeven_service.core.clock import now
from breakeven_service.core.settings import Settings
from breakeven_service.db import blobs
from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database
from breakeven_service.db.models import DatasetRow, JobRow
from breakeven_service.db.pages import Page, PageQuery, read_page
from breakeven_service.db.sqlite_file import wipe_deleted
from breakeven_service.http.problems import to_problem
from breakeven_service.jobs.schemas import UNFINISHED_STATES, Job, JobState


@dataclass(frozen=True)
class NewJob:
    """A request that has been validated, and is ready to be queued.

    `request` is JSON, stored with the job and shown to callers. A later release must still be able to run it.
    `dataset` cannot be deleted until the job ends, and `file` is stored for as long.
    """

    request: dict[str, Any]
    dataset: DatasetRow | None = None
    file: bytes | None = None


def validate_and_enqueue(
    database: Database, settings: Settings, kind: str, validate: Callable[[], NewJob], *, by: str
) -> Job:
    """Queues the job that `validate` returns.

    Validating may read a whole dataset, so it is done before the write lock is taken. If the dataset is deleted or
    replaced in between, the request is validated again.
    """
    while True:
        new_job = validate()
        job = enqueue(database, settings, kind, new_job, by=by)
        if job is not None:
            return job


def enqueue(database: Database, settings: Settings, kind: str, new_job: NewJob, *, by: str) -> Job | None:
    """Adds a job to the queue. Returns None, and adds nothing, if its dataset is no longer the one that was read."""
    with ExitStack() as stack:
        blob = None
        if new_job.file is not None:
            blob = stack.enter_context(blobs.staged(database, new_job.file))
        session = stack.enter_context(database.write())
        if new_job.dataset is not None and not _is_still_stored(session, new_job.dataset):
            return None
        _check_queue_has_room(session, settings.max_queued_jobs)
        row = JobRow(
            id=uuid.uuid4().hex,
            number=next_number(session, "jobs"),
            kind=kind,
            request=new_job.request,
            dataset=None if new_job.dataset is None else new_job.dataset.name,
            blob_id=None if blob is None else blobs.publish(session, blob),
            attempts=0,
            created_at=now(),
            created_by=by,
        )
        mark_queued(row)
        session.add(row)
        return Job.model_validate(row)


def get_job(database: Database, job_id: str) -> Job:
    with database.read() as session:
        return Job.model_validate(_find_job(session, job_id))


def list_jobs(database: Database, query: PageQuery, *, kind: str | None = None) -> Page[Job]:
    """A page of all jobs, or of those of one kind, newest first."""
    jobs = select(JobRow)
    if kind is not None:
        jobs = jobs.where(JobRow.kind == kind)
    with database.read() as session:
        return read_page(session, jobs, JobRow.number, query, Job.model_validate, descending=True)


def count_unfinished(database: Database) -> dict[str, int]:
    """How many jobs are queued, and how many running."""
    counts = dict.fromkeys(UNFINISHED_STATES, 0)
    by_state = select(JobRow.state, func.count()).where(JobRow.state.in_(UNFINISHED_STATES)).group_by(JobRow.state)
    with database.read() as session:
        for state, count in session.execute(by_state):
            counts[state] = count
    return counts


def cancel_job(database: Database, job_id: str) -> Job:
    """Ends the job, whose runner then finds its claim lost and kills the process. Cancelling twice is no error."""
    with database.write() as session:
        row = _find_job(session, job_id)
        if row.state in UNFINISHED_STATES:
            end_job(session, row, "cancelled", error=Conflict("job_cancelled", "The job was cancelled."))
        elif row.state != "cancelled":
            raise Conflict(
                "job_finished",
                f"The job has {row.state} already, so there is nothing to cancel.",
                parts={"state": row.state},
            )
    return Job.model_validate(row)


def delete_job(database: Database, job_id: str) -> None:
    """Deletes a job that has ended, with its request and its result or error. A version that it made stays."""
    with database.write() as session:
        row = _find_job(session, job_id)
        if row.state in UNFINISHED_STATES:
            raise Conflict(
                "job_unfinished", f"The job is {row.state}.", remedy="Cancel it first.", parts={"state": row.state}
            )
        session.delete(row)
    wipe_deleted(database.file)


def mark_queued(row: JobRow) -> None:
    """Makes a job free for any runner to take, with no progress."""
    row.state = "queued"
    row.stage = "queued"
    row.progress = 0.0
    row.claim = None
    row.lease_until = None


def end_job(
    session: Session,
    row: JobRow,
    state: JobState,
    *,
    result: dict[str, Any] | None = None,
    error: BaseException | None = None,
) -> None:
    """Gives a job its final state, and lets go of its claim, its dataset and its file."""
    row.state = state
    row.stage = state
    row.result = result
    row.error = None if error is None else to_problem(error).model_dump()
    if state == "succeeded":
        row.progress = 1.0
    row.finished_at = now()

    row.claim = None
    row.lease_until = None
    row.dataset = None
    blob_id = row.blob_id
    if blob_id is not None:
        row.blob_id = None
        blobs.unpublish(session, blob_id)  # a runner's next sweep deletes its chunks


def _is_still_stored(session: Session, dataset: DatasetRow) -> bool:
    stored = session.get(DatasetRow, dataset.name)
    return stored is not None and stored.digest == dataset.digest


def _check_queue_has_room(session: Session, limit: int) -> None:
    queued = session.scalars(select(func.count()).where(JobRow.state == "queued")).one()
    if queued >= limit:
        raise Overloaded(
            "too_many_jobs",
            f"{limit:,} jobs are waiting already.",
            remedy="Cancel some, or send this one later.",
            parts={"limit": limit},
        )


def _find_job(session: Session, job_id: str) -> JobRow:
    row = session.get(JobRow, job_id)
    if row is None:
        raise NotFound(
            "job_not_found",
            f"There is no job {quote(job_id)}.",
            remedy="GET /v1/jobs lists them.",
            parts={"job": job_id},
        )
    return row
