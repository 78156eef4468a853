import time
from contextlib import AbstractContextManager, suppress

from sqlalchemy.orm import Session

from breakeven_service.jobs.operations import Claim, claimed
from breakeven_service.jobs.tables import JobRow
from breakeven_service.storage.database import Database
from breakeven_service.web.problems import DATABASE_ERRORS

_REPORT_SECONDS = 0.2


class JobContext:
    """What a job's work is handed. It stores its result, and calls `end`, inside one `claimed` transaction."""

    def __init__(self, database: Database, claim: Claim, *, cores: int) -> None:
        self.database = database
        self.cores = cores
        self._claim = claim
        self._next_report = 0.0
        with self.claimed() as (_, job):
            self.job = job

    def claimed(self) -> AbstractContextManager[tuple[Session, JobRow]]:
        return claimed(self.database, self._claim)

    def progress(self, share: float, stage: str) -> None:
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _REPORT_SECONDS
            with suppress(*DATABASE_ERRORS), self.claimed() as (_, job):
                job.progress, job.stage = max(job.progress, min(float(share), 0.99)), stage
