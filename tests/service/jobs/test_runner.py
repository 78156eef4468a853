"""A job whose process keeps losing the database is not queued again for ever."""

import subprocess
import sys
import threading

from breakeven_service.core.clock import now
from breakeven_service.core.settings import Settings
from breakeven_service.db.models import JobRow
from breakeven_service.jobs import runner
from breakeven_service.jobs.operations import get_job
from tests.support.server import Instance, eventually


def test_a_job_fails_after_several_outages_in_a_row(tmp_path, monkeypatch):
    claims = []

    def start_process(claim):
        claims.append(claim)
        return subprocess.Popen([sys.executable, "-S", "-c", f"raise SystemExit({runner.OUTAGE_EXIT_CODE})"])

    monkeypatch.setattr(runner, "_start_process", start_process)
    with Instance(tmp_path).database() as database:
        with database.write() as session:
            queued = {"state": "queued", "stage": "queued", "progress": 0, "attempts": 0}
            session.add(
                JobRow(id="j", number=1, kind="training", request={}, created_at=now(), created_by="t", **queued)
            )
        loop = runner.Runner(Settings(data_dir=tmp_path / "data"))
        thread = threading.Thread(target=loop.run)
        thread.start()
        try:
            error = eventually(lambda: get_job(database, "j").error)
        finally:
            loop.stopping.set()
            thread.join()
    assert error.code == "job_database_error" and len(claims) == runner.MAX_OUTAGES
