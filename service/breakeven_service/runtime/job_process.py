"""The process of one job: `python -m breakeven_service.runtime.job_process JOB_ID TOKEN`."""

import importlib
import os
import sys
import threading
from contextlib import closing, suppress

from breakeven_service.core.logs import set_up_logging
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.errors import DATABASE_ERRORS, is_disk_full
from breakeven_service.jobs.limits import out_of_memory
from breakeven_service.jobs.operations import OUTAGE, Claim, ClaimLost, fail

_WORK = {
    "training": "versions.fitting:run_training",
    "import": "versions.fitting:run_import",
    "recalibration": "recalibration.work:run_recalibration",
    "comparison": "studies.comparisons.work:run_comparison",
    "rare-cases": "studies.rare.work:run_rare_cases",
    "associations": "studies.rare.work:run_associations",
    "label-queue": "studies.labelling.work:run_label_queue",
    "discovery": "studies.labelling.work:run_discovery",
    "learning-curves": "studies.labelling.work:run_learning_curves",
}


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _run(database: Database, claim: Claim, settings: Settings) -> None:
    from breakeven_service.jobs.context import JobContext

    context = JobContext(database, claim, settings)
    module, _, function = _WORK[context.job.kind].partition(":")
    getattr(importlib.import_module(f"breakeven_service.features.{module}"), function)(context)


def main(job_id: str, token: str) -> int:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    settings, claim = Settings(), Claim(job_id, token)
    set_up_logging(settings, job=job_id)
    with closing(Database(settings)) as database, suppress(ClaimLost):
        try:
            try:
                _run(database, claim, settings)
            except Exception as error:
                if isinstance(error, ClaimLost) or (isinstance(error, DATABASE_ERRORS) and not is_disk_full(error)):
                    raise
                fail(database, claim, out_of_memory() if isinstance(error, MemoryError) else error)
        except DATABASE_ERRORS:  # the runner queues a job that is left unfinished
            return OUTAGE
    return 0


if __name__ == "__main__":
    os.nice(10)  # scoring comes first
    sys.exit(main(*sys.argv[1:]))
