import os
import signal
import subprocess
from datetime import timedelta

import pytest
from sqlalchemy import func, select

from breakeven_service.core.clock import now
from breakeven_service.core.settings import Settings
from breakeven_service.db import blobs
from breakeven_service.db.models import JobRow
from breakeven_service.jobs import claims, operations
from tests.support.loans import loans, ok, problem, upload
from tests.support.server import eventually

SETTINGS = {"dataset": "loans", "target": "defaulted", "effort": "fast"}


def start(api):
    return api.post("/v1/models/loans/versions", json=SETTINGS).headers["Location"]


def state(api, job):
    return ok(api.get(job))["state"]


def children(job):
    listing = subprocess.run(["ps", "-Aww", "-o", "pid,args"], capture_output=True, text=True, check=True).stdout
    return [int(line.split()[0]) for line in listing.splitlines() if job.split("/")[-1] in line]


def test_a_job_outlives_its_worker_and_its_process(instance):
    api = instance.serve("--no-jobs")
    upload(api, "loans", loans())
    cancelled = start(api)
    job = start(api)
    assert "job" in problem(api.delete("/v1/datasets/loans"), 409)["detail"]

    worker = instance.spawn("worker")
    eventually(lambda: children(cancelled))
    assert ok(api.post(f"{cancelled}/cancel"))["state"] == "cancelled"
    eventually(lambda: not children(cancelled))

    eventually(lambda: children(job))
    worker.terminate()
    assert worker.wait() == 0
    assert (state(api, job), ok(api.get(job))["attempts"]) == ("queued", 0)

    worker = instance.spawn("worker")
    eventually(lambda: children(job))
    worker.kill()
    eventually(lambda: not children(job))
    with instance.database() as database, database.write() as session:  # in place of waiting for it
        session.get_one(JobRow, job.split("/")[-1]).lease_until = now()

    instance.spawn("worker")
    os.kill(eventually(lambda: children(job))[0], signal.SIGKILL)
    eventually(lambda: state(api, job) == "succeeded")
    assert ok(api.get(job))["attempts"] == 3
    assert ok(api.get("/v1/models/loans"))["versions"] == [1]
    problem(api.post(f"{job}/cancel"), 409, "job_finished")


def test_only_the_newest_claim_counts_and_attempts_are_capped(instance, monkeypatch):
    monkeypatch.setattr(claims, "LEASE", timedelta(0))
    with instance.database() as database:
        job = operations.enqueue(database, Settings(), "training", operations.NewJob({}), by="tests")
        taken = [claims.claim_next(database) for _ in range(claims.MAX_ATTEMPTS)]
        claims.renew_lease(database, taken[-1])
        with pytest.raises(claims.ClaimLost):
            claims.renew_lease(database, taken[0])
        assert claims.claim_next(database) is None
        assert operations.get_job(database, job.id).error.code == "job_died"


def test_only_unpublished_chunks_are_swept(instance, monkeypatch):
    def chunks():
        with database.read() as session:
            return session.scalar(select(func.count()).select_from(blobs.Chunk))

    data = os.urandom(9 * 2**20)
    with instance.database() as database:
        with blobs.staged(database, data) as kept, database.write() as session:
            blobs.publish(session, kept)
        with blobs.staged(database, b"given up"):
            blobs.sweep(database)
            assert chunks() == 4
            monkeypatch.setattr(blobs, "_ABANDONED_AFTER", timedelta(0))
            blobs.sweep(database)
            assert chunks() == 3
        with blobs.staged(database, b"given up"):
            pass
        assert chunks() == 3
        with database.read() as session:
            assert blobs.read(session, kept.id) == data
