"""kill -9 at random moments: all that was acknowledged is there, and nothing is half written."""

import itertools
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress

import httpx2
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect, text

from breakeven import Client
from breakeven_migrations import revision_of
from breakeven_service.db import blobs
from breakeven_service.db.models import Row
from tests.support.faults import RECORD, looping, scale, with_policies
from tests.support.loans import loans, ok, upload
from tests.support.server import Instance, eventually

TRAINING = {"dataset": "loans", "target": "defaulted", "effort": "fast"}


class Callers:
    """Each step does one thing, and notes it only once it is acknowledged."""

    def __init__(self):
        self.numbers = itertools.count(2)
        self.datasets = {}
        self.revisions = {}
        self.decisions = {}
        self.jobs = []
        self.table = loans(3000).write_csv()

    def upload(self):
        name = f"d{next(self.numbers)}"
        self.datasets[name] = ok(self.api.put(f"/v1/datasets/{name}", content=self.table), 201)["digest"]
        time.sleep(0.1)

    def change(self):
        ratio = next(self.numbers)
        self.revisions[ok(self.api.patch("/v1/policies/logged", json={"costs": {"ratio": ratio}}))["revision"]] = ratio

    def score(self):
        batch = next(self.numbers)
        records = [RECORD | {"ref": f"{batch}-{each}"} for each in range(10)]
        answer = ok(self.api.post("/v1/policies/logged/score", json={"records": records}))
        self.decisions |= {each["id"]: answer["revision"] for each in answer["results"]}
        time.sleep(0.005)

    def train(self):
        """A request that got no answer is sent again under the same key."""
        job = self.jobs and ok(self.api.get(f"/v1/jobs/{self.jobs[-1]}"))
        self.is_fitting |= bool(job and job["state"] != "queued" and job["progress"] > 0)
        if not job or job["finished_at"]:
            key = {"Idempotency-Key": str(len(self.jobs))}
            self.jobs.append(ok(self.api.post("/v1/models/loans/versions", json=TRAINING, headers=key), 202)["id"])
        time.sleep(0.05)

    def steps(self):
        def until_killed(step):
            with suppress(httpx2.TransportError):
                step()

        return [lambda step=step: until_killed(step) for step in (self.upload, self.change, self.score, self.train)]


def test_a_server_killed_in_the_middle_of_everything(instance):
    chance = random.Random(0)
    callers = Callers()
    for number in range(kills := scale(2, 80)):
        api = callers.api = instance.serve()
        callers.is_fitting = False
        if not number:
            upload(with_policies(api), "loans", loans())
        with looping(*callers.steps()):
            time.sleep(chance.uniform(0.3, 1))
            if number % 4 == 3:  # a job's process takes seconds to start, and these kills are to meet its work
                eventually(lambda: callers.is_fitting, seconds=300)
                time.sleep(chance.expovariate(2))
            os.killpg(api.process.pid, signal.SIGKILL)
        with instance.database() as database, database.write() as session:  # in place of waiting for it
            session.execute(
                text("UPDATE jobs SET lease_until = created_at, attempts = 1, progress = 0 WHERE state = 'running'")
            )

    api = instance.serve()
    with Client(str(api.base_url)) as client:
        eventually(lambda: all(job["finished_at"] for job in client.jobs()), seconds=120)
        jobs = list(client.jobs())
        history = client.policy("logged").history()
        datasets = {each["name"]: each["digest"] for each in client.datasets()}
        assert sorted(job["result"]["version"] for job in jobs) == [
            each["version"] for each in client.model("loans").versions()
        ]
    assert {job["id"] for job in jobs} >= set(callers.jobs) and len(jobs) <= len(callers.jobs) + 1
    assert callers.datasets and datasets.items() >= callers.datasets.items()
    assert [each["revision"] for each in history] == [*range(1, len(history) + 1)]
    assert callers.revisions and all(
        history[at - 1]["costs"] == {"ratio": ratio} for at, ratio in callers.revisions.items()
    )
    with instance.database() as database, database.read() as session:
        stored = dict(session.execute(text("SELECT id, revision FROM decisions")).all())
        audited = Counter(session.scalars(text("SELECT action FROM audit")))
        assert blobs.count_damaged(session) == 0
    assert callers.decisions and stored.items() >= callers.decisions.items()
    assert set(Counter(each.partition("-")[0] for each in stored).values()) == {10}
    made = audited["dataset.created"], audited["policy.changed"] + 1, audited["version.created"] - 1
    assert made == (len(datasets), len(history), len(jobs))
    print(
        f"{kills} kills: {len(datasets):,} datasets, {len(jobs)} versions,",
        f"{len(history):,} revisions, {len(stored):,} decisions",
    )


MIGRATING = """
import os, sys, time
from sqlalchemy import event
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database

database, left = Database(Settings()), [int(sys.argv[1])]

@event.listens_for(database.engine, "after_cursor_execute")
def count(connection, cursor, statement, *_):
    left[0] -= statement.split()[0] in ("CREATE", "ALTER", "INSERT", "UPDATE")
    if not left[0]:
        os.kill(os.getpid(), 9)

database.migrate()
"""


def test_a_migration_killed_after_any_statement_leaves_nothing(tmp_path, new_database):
    with Instance(tmp_path, new_database()) as instance:
        for statements in random.Random(0).sample(range(1, 26), scale(2, 20)):
            killed = subprocess.run([sys.executable, "-c", MIGRATING, str(statements)], env=instance.environment())
            assert killed.returncode == -signal.SIGKILL
            with closing(instance.open_database()) as database, database.read() as session:
                assert revision_of(session.connection()) is None and not inspect(session.connection()).get_table_names()
        with instance.database() as database, database.read() as session:
            assert compare_metadata(MigrationContext.configure(session.connection()), Row.metadata) == []
