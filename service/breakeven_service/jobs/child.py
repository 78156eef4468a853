"""The process of one job: `python -m breakeven_service.jobs.child JOB_ID TOKEN`."""

import logging
import os
import sys
import threading
from contextlib import suppress

from breakeven_service.jobs.operations import Claim, ClaimLost, claimed, end
from breakeven_service.settings import Settings
from breakeven_service.storage.database import Database
from breakeven_service.web.problems import DATABASE_ERRORS


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _run(database: Database, claim: Claim, settings: Settings) -> None:
    import joblib

    from breakeven_service.jobs.context import JobContext
    from breakeven_service.versions.fitting import run_import, run_recalibration, run_training

    context = JobContext(database, claim, cores=settings.job_cores or min(joblib.cpu_count(), 8))
    {"training": run_training, "import": run_import, "recalibration": run_recalibration}[context.job.kind](context)


def main(job_id: str, token: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logging.basicConfig(format="%(levelname)s job " + job_id + ": %(message)s")
    settings, claim = Settings(), Claim(job_id, token)
    database = Database(settings)
    with suppress(ClaimLost, *DATABASE_ERRORS):  # the runner queues a job that is left unfinished
        try:
            _run(database, claim, settings)
        except (ClaimLost, *DATABASE_ERRORS):
            raise
        except Exception as error:
            with claimed(database, claim) as (session, job):
                end(session, job, "failed", error=error)
    database.close()


if __name__ == "__main__":
    os.nice(10)  # scoring comes first
    main(*sys.argv[1:])
