"""The process of one job: `python -m breakeven_service.runtime.job_process JOB_ID TOKEN`."""

import atexit
import gc
import os
import sys
import threading
from contextlib import closing

from breakeven_service.core.logs import log, set_up_logging
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.errors import DATABASE_ERRORS, is_disk_full, loggable_reason
from breakeven_service.jobs.claims import Claim, ClaimLost, fail_job
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.limits import out_of_memory
from breakeven_service.jobs.runner import OUTAGE_EXIT_CODE

_NICENESS = 10  # scoring comes first


def main(job_id: str, token: str) -> int:
    """Runs the job that the runner has claimed, and returns the exit code."""
    threading.Thread(target=_exit_with_runner, daemon=True).start()
    settings = Settings()
    set_up_logging(settings, job=job_id)
    with closing(Database(settings)) as database:
        try:
            run_job(database, Claim(job_id, token), settings)
        except ClaimLost:
            pass  # the job was cancelled, or another runner has it
        except DATABASE_ERRORS as error:
            log.error("The database failed during the job: %s", loggable_reason(error))
            return OUTAGE_EXIT_CODE  # the runner queues the job again
    return 0


def run_job(database: Database, claim: Claim, settings: Settings) -> None:
    """Does a job's work, and fails the job if the work raises.

    A lost claim and an outage of the database are no fault of the job, so they are raised to the caller.
    """
    try:
        # This is most of the process's imports. Here they run at its low priority, and can fail the job.
        from breakeven_service.runtime.job_kinds import find_kind

        context = JobContext(database, claim, settings)
        find_kind(context.job.kind).run(context)
    except ClaimLost:
        raise
    except MemoryError:
        fail_job(database, claim, out_of_memory())
    except Exception as error:
        if isinstance(error, DATABASE_ERRORS) and not is_disk_full(error):
            raise
        fail_job(database, claim, error)


def _exit_with_runner() -> None:
    """Blocks until the runner's end of stdin closes, as it does however the runner ends, and then ends the process."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    os.nice(_NICENESS)
    # A full garbage collection walks every imported module, which is much of a small job's time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    sys.exit(main(*sys.argv[1:]))
