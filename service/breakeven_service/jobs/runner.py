"""Takes jobs one at a time, and runs each in a child process that can be killed without harm."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

from breakeven.errors import BreakevenError, Failure
from breakeven_service.core.settings import Settings
from breakeven_service.db import blobs
from breakeven_service.db.database import Database
from breakeven_service.db.errors import DATABASE_ERRORS, loggable_reason
from breakeven_service.jobs.claims import Claim, ClaimLost, claim_next, fail_job, renew_lease, requeue_job
from breakeven_service.jobs.limits import ProcessLimits

log = logging.getLogger("breakeven")

# A job's process exits with this (EX_TEMPFAIL) when it has lost the database, which costs the job no attempt.
OUTAGE_EXIT_CODE = 75
MAX_OUTAGES = 5  # in a row, for one job. More show an error that comes from the job, and will not pass

_IDLE_SECONDS = 0.2
_RETRY_SECONDS = 2
_WATCH_SECONDS = 0.05
_RENEW_SECONDS = 0.5
_SWEEP_SECONDS = 600
# Folds run side by side, a thread each. OpenMP's own threads spin while they wait, and crawl on a busy machine.
_CHILD_THREAD_LIMITS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}


class Runner:
    """Runs queued jobs, and between them deletes the chunks of abandoned blobs.

    A job's process reads its settings from the environment, so that must name the same database as `settings`.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings)
        self.stopping = threading.Event()
        self._outages: Counter[str] = Counter()  # by job

    def run(self) -> None:
        """Takes jobs until `stopping` is set. A job under way then goes back in the queue."""
        next_sweep_at = 0.0
        while not self.stopping.is_set():
            try:
                if time.monotonic() >= next_sweep_at:
                    blobs.sweep(self._database)
                    next_sweep_at = time.monotonic() + _SWEEP_SECONDS
                claim = claim_next(self._database)
                if claim is None:
                    self.stopping.wait(_IDLE_SECONDS)
                else:
                    with suppress(ClaimLost):
                        self._run_job(claim)
            except Exception as error:  # the lease of any claimed job runs out, and it is taken again
                log.error("Jobs cannot be taken: %s", loggable_reason(error))
                self.stopping.wait(_RETRY_SECONDS)
        self._database.close()

    def _run_job(self, claim: Claim) -> None:
        """Runs the job's process, and then fails the job or queues it again if the process has not ended it.

        Usually the process has, and so has given up the claim: then this raises ClaimLost.
        """
        log.info("Job %s started.", claim.job_id)
        with _start_process(claim) as child:
            try:
                limit_error = self._watch(child, claim)
            finally:
                child.kill()
        error = limit_error or self._count_outage(claim.job_id, child.returncode)
        if error is not None:
            fail_job(self._database, claim, error)
            log.warning("Job %s failed: %s", claim.job_id, error.detail)
            return
        is_blameless = self.stopping.is_set() or child.returncode == OUTAGE_EXIT_CODE
        requeue_job(self._database, claim, counts_as_attempt=not is_blameless)
        log.warning("Job %s was interrupted (exit code %s), and is queued again.", claim.job_id, child.returncode)

    def _count_outage(self, job_id: str, exit_code: int) -> BreakevenError | None:
        """Notes how a job's process ended, and returns an error once it has lost the database too often."""
        outages = self._outages.pop(job_id, 0)
        if exit_code != OUTAGE_EXIT_CODE:
            return None
        if outages + 1 < MAX_OUTAGES:
            self._outages[job_id] = outages + 1
            return None
        return Failure(
            "job_database_error",
            f"The database failed {MAX_OUTAGES} times in a row during this job, though it answers otherwise.",
            remedy="The server's log has its error. Mend that, then send the job again.",
            parts={"attempts": MAX_OUTAGES},
        )

    def _watch(self, child: subprocess.Popen[bytes], claim: Claim) -> BreakevenError | None:
        """Renews the lease until the child ends or the runner stops. If the child passes a limit, returns the error."""
        limits = ProcessLimits(self._settings, child.pid)
        renewed_at = time.monotonic()
        while not self.stopping.wait(_WATCH_SECONDS) and child.poll() is None:
            limit_error = limits.find_violation()
            if limit_error is not None:
                return limit_error
            if time.monotonic() - renewed_at >= _RENEW_SECONDS:
                with suppress(*DATABASE_ERRORS):  # a short outage need not cost the work done so far
                    renew_lease(self._database, claim)
                renewed_at = time.monotonic()
        return None


def _start_process(claim: Claim) -> subprocess.Popen[bytes]:
    # -P keeps the working folder off the child's import path.
    command = [sys.executable, "-P", "-m", "breakeven_service.runtime.job_process", claim.job_id, claim.token]
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,  # the child exits when this end closes, and so never outlives the runner
        env=os.environ | _CHILD_THREAD_LIMITS,
        process_group=0,  # a group of its own, which Ctrl-C does not reach
    )
