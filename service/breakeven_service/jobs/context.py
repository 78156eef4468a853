import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import joblib
from sqlalchemy.orm import Session

from breakeven._base.dask_cluster import connected
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.errors import DATABASE_ERRORS
from breakeven_service.db.models import JobRow
from breakeven_service.jobs.operations import Claim, claimed, end

_REPORT_SECONDS = 0.2


class JobContext:
    """What a job's work is handed. It stores its result, and calls `end`, inside one `claimed` transaction."""

    def __init__(self, database: Database, claim: Claim, settings: Settings) -> None:
        self.database = database
        self._settings = settings
        self._claim = claim
        self._next_report = 0.0
        with self.claimed() as (_, job):
            self.job = job

    @contextmanager
    def cores(self) -> Iterator[int]:
        """How many folds to fit at once. Inside the block they go to the Dask cluster, if one is set."""
        if self._settings.dask_address is None:
            yield self._settings.job_cores or min(joblib.cpu_count(), 8)
            return
        with connected(self._settings.dask_address) as client, joblib.parallel_config("dask", client=client):
            yield -1

    def claimed(self) -> AbstractContextManager[tuple[Session, JobRow]]:
        return claimed(self.database, self._claim)

    def succeed(self, result: dict[str, Any]) -> None:
        """For work that stores nothing but its result."""
        with self.claimed() as (session, job):
            end(session, job, "succeeded", result=result)

    def progress(self, share: float, stage: str) -> None:
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _REPORT_SECONDS
            with suppress(*DATABASE_ERRORS), self.claimed() as (_, job):
                job.progress, job.stage = max(job.progress, min(float(share), 0.99)), stage
