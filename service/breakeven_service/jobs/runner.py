"""Takes jobs one at a time, and runs each in a child process that can be killed without harm."""

import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from breakeven_service.jobs.operations import Claim, ClaimLost, claim_next, release, renew
from breakeven_service.settings import Settings
from breakeven_service.storage import blobs
from breakeven_service.storage.database import Database
from breakeven_service.web.problems import DATABASE_ERRORS, database_reason

log = logging.getLogger("breakeven")

_IDLE_SECONDS = 0.2
_RENEW_SECONDS = 0.5
_SWEEP_SECONDS = 600
# Folds run side by side, a thread each. OpenMP's own threads spin while they wait, and crawl on a busy machine.
_CHILD_THREADS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}


class Runner:
    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)
        self.stopping = threading.Event()

    def run(self) -> None:
        """Until `stopping` is set. A job under way then goes back in the queue."""
        next_sweep = 0.0
        while not self.stopping.is_set():
            try:
                if time.monotonic() >= next_sweep:
                    blobs.sweep(self._database)
                    next_sweep = time.monotonic() + _SWEEP_SECONDS
                if claim := claim_next(self._database):
                    with suppress(ClaimLost):
                        self._supervise(claim)
                else:
                    self.stopping.wait(_IDLE_SECONDS)
            except Exception as error:  # the job's lease runs out, and it is taken again
                log.error("Jobs cannot be taken: %s", database_reason(error))
                self.stopping.wait(2)
        self._database.close()

    def _supervise(self, claim: Claim) -> None:
        # The child finds its settings in the environment, and exits when this end of its stdin closes.
        # Its own process group keeps Ctrl-C from it, and -P keeps the working folder off its import path.
        command = [sys.executable, "-P", "-m", "breakeven_service.jobs.child", claim.job_id, claim.token]
        log.info("Job %s started.", claim.job_id)
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, env=os.environ | _CHILD_THREADS, process_group=0
        ) as child:
            try:
                while not self.stopping.is_set() and not _has_exited(child, within_seconds=_RENEW_SECONDS):
                    with suppress(*DATABASE_ERRORS):  # a short outage need not cost the work done so far
                        renew(self._database, claim)
            finally:
                child.kill()
        release(self._database, claim, counts_as_attempt=not self.stopping.is_set())
        log.warning("Job %s was interrupted (exit code %s), and is queued again.", claim.job_id, child.returncode)


def _has_exited(child: subprocess.Popen[bytes], *, within_seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(within_seconds)
    return child.returncode is not None
