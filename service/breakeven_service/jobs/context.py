"""What a job's work is handed."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy.orm import Session

from breakeven_service.core.settings import Settings
from breakeven_service.db import blobs
from breakeven_service.db.database import Database
from breakeven_service.db.errors import DATABASE_ERRORS
from breakeven_service.jobs.claims import Claim, claimed_transaction
from breakeven_service.jobs.operations import end_job

_SECONDS_BETWEEN_REPORTS = 0.2
_MAX_UNFINISHED_PROGRESS = 0.99  # only a job that has succeeded shows 1
_MAX_DEFAULT_CORES = 8
_ALL_CORES = -1  # as joblib spells it


class JobContext:
    """A running job's access to its request, the database and the cores, and its way to report and to succeed.

    `job` is the job's row as it was at the start. A method that writes raises ClaimLost once the job has been
    cancelled, or claimed by another runner.
    """

    def __init__(self, database: Database, claim: Claim, settings: Settings) -> None:
        self.database = database
        self._settings = settings
        self._claim = claim
        self._next_report_at = 0.0
        with claimed_transaction(database, claim) as (_, row):
            self.job = row

    def read_file(self) -> bytes:
        """The file that was queued with the job."""
        assert self.job.blob_id is not None
        with self.database.read() as session:
            return blobs.read(session, self.job.blob_id)

    @contextmanager
    def cores(self) -> Iterator[int]:
        """Gives the number of folds to fit at once. Inside the block they go to the Dask cluster, if one is set."""
        import joblib  # the API's process imports this module too, and needs neither of these

        from breakeven._base.dask_cluster import connect_to_cluster

        if self._settings.dask_address is not None:
            with (
                connect_to_cluster(self._settings.dask_address) as client,
                joblib.parallel_config("dask", client=client),
            ):
                yield _ALL_CORES
        elif self._settings.job_cores is not None:
            yield self._settings.job_cores
        else:
            yield min(joblib.cpu_count(), _MAX_DEFAULT_CORES)

    def report_progress(self, share: float, stage: str) -> None:
        """Records the share of the work that is done, which never goes back.

        A report is dropped if it comes soon after another, or if the database is out of reach.
        """
        if time.monotonic() < self._next_report_at:
            return
        self._next_report_at = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        with suppress(*DATABASE_ERRORS), claimed_transaction(self.database, self._claim) as (_, row):
            row.progress = max(row.progress, min(float(share), _MAX_UNFINISHED_PROGRESS))
            row.stage = stage

    def succeed(self, result: dict[str, Any]) -> None:
        """Ends the job with this result, which is JSON."""
        self.store_and_succeed(lambda session: result)

    def store_and_succeed(self, store: Callable[[Session], dict[str, Any]]) -> None:
        """Calls `store`, and ends the job with the result that it returns.

        Both happen in one transaction, so a job that is run twice stores once.
        """
        with claimed_transaction(self.database, self._claim) as (session, row):
            end_job(session, row, "succeeded", result=store(session))
