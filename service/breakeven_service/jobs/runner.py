"""Takes jobs one at a time, and runs each in a child process that can be killed without harm."""

import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from breakeven.errors import BreakevenError
from breakeven_service.core.settings import Settings
from breakeven_service.db import blobs
from breakeven_service.db.database import Database
from breakeven_service.db.errors import DATABASE_ERRORS, database_reason
from breakeven_service.jobs.limits import Limits
from breakeven_service.jobs.operations import OUTAGE, Claim, ClaimLost, claim_next, fail, release, renew

log = logging.getLogger("breakeven")

_IDLE_SECONDS = 0.2
_LOOK_SECONDS, _RENEW_SECONDS = 0.05, 0.5
_SWEEP_SECONDS = 600
# Folds run side by side, a thread each. OpenMP's own threads spin while they wait, and crawl on a busy machine.
_CHILD_THREADS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}


class Runner:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._database = settings, Database(settings)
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
        command = [sys.executable, "-P", "-m", "breakeven_service.runtime.job_process", claim.job_id, claim.token]
        log.info("Job %s started.", claim.job_id)
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, env=os.environ | _CHILD_THREADS, process_group=0
        ) as child:
            try:
                broken = self._watch(child, claim)
            finally:
                child.kill()
        if broken is not None:
            fail(self._database, claim, broken)
            log.warning("Job %s failed: %s", claim.job_id, broken.detail)
            return
        release(self._database, claim, counts_as_attempt=not self.stopping.is_set() and child.returncode != OUTAGE)
        log.warning("Job %s was interrupted (exit code %s), and is queued again.", claim.job_id, child.returncode)

    def _watch(self, child: subprocess.Popen[bytes], claim: Claim) -> BreakevenError | None:
        """Until the child ends or breaks a limit, or the runner stops."""
        limits, renewed_at = Limits(self._settings, child.pid), time.monotonic()
        while not self.stopping.wait(_LOOK_SECONDS) and child.poll() is None:
            if broken := limits.broken():
                return broken
            if time.monotonic() - renewed_at >= _RENEW_SECONDS:
                with suppress(*DATABASE_ERRORS):  # a short outage need not cost the work done so far
                    renew(self._database, claim)
                renewed_at = time.monotonic()
        return None
