import subprocess
import sys

import httpx2
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from breakeven_service.db.models import Row
from tests.support.faults import decide, with_policies
from tests.support.loans import RECORD, loans, main_job, ok, problem, score
from tests.support.server import eventually

RECORDS = loans(500, seed=7).to_dicts()


def everything(api):
    paths = ["/v1/datasets", "/v1/models/loans/versions", "/v1/policies/loans/revisions", "/v1/jobs"]
    return [score(api, "loans", RECORDS), *(ok(api.get(path)) for path in paths)]


def refuses_connections(api):
    try:
        httpx2.get(api.base_url.join("/healthz"), trust_env=False)
    except httpx2.TransportError as error:
        return isinstance(error, httpx2.ConnectError)


def test_after_kill_9_every_answer_is_the_same_and_a_replica_needs_only_the_database(instance):
    api = instance.serve("--workers", "2")
    main_job(api)
    ok(api.patch("/v1/policies/loans", json={"costs": {"ratio": 50}}))
    before = everything(api)
    api.process.kill()
    eventually(lambda: refuses_connections(api))  # its workers go too
    api = instance.serve(port=api.base_url.port)
    assert everything(api) == before

    if not instance.settings["database_url"]:
        instance.settings["database_url"] = f"sqlite:///{instance.settings['data_dir']}/breakeven.db"
    instance.settings["data_dir"] = instance.folder / "unused"
    replica = instance.serve("--no-jobs")
    assert everything(replica) == before
    for ratio in range(1, 6):
        revision = ok(api.patch("/v1/policies/loans", json={"costs": {"ratio": ratio}}))["revision"]
        assert score(replica, "loans", [RECORD])["revision"] == revision
    assert not instance.settings["data_dir"].exists()
    api.process.terminate()
    assert api.process.wait() == 0


@pytest.mark.sqlite_only
def test_a_damaged_model_fails_its_own_policies_and_no_other(instance):
    with_policies(instance.serve("--no-jobs"))
    with instance.database() as database, database.write() as session:
        session.execute(text("UPDATE blobs SET sha256 = 'x' || sha256"))
    main_job(api := instance.serve())
    problem(decide(api, "plain"), 500, "stored_data_damaged")
    assert score(api, "loans", [RECORD]) and ok(api.get("/v1/policies/plain"))
    backup = instance.command("backup", instance.folder / "backup")
    assert backup.returncode == 1 and "2 of its models and datasets are damaged" in backup.stderr


def test_migrations_at_the_same_time_give_the_declared_schema(instance):
    command = [sys.executable, "-m", "breakeven_service", "keys", "list"]
    starts = [subprocess.Popen(command, env=instance.environment(), stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [start.wait() for start in starts] == [0] * 4
    with instance.database() as database, database.write() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Row.metadata) == []
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    refusal = instance.command("serve")
    assert refusal.returncode == 1 and "newer Breakeven" in refusal.stderr
