"""The database goes back to an earlier state under a running server, and gives its numbers again."""

from contextlib import closing

import pytest
from sqlalchemy import create_engine, delete, insert, select, text

from breakeven_service.db import backup
from breakeven_service.db.models import Row
from tests.support.faults import decide
from tests.support.loans import ok, problem, put
from tests.support.server import eventually


@pytest.fixture
def database(keyed_instance, keyed_api):
    with keyed_instance.database() as database:
        yield database


@pytest.fixture
def api(keyed_api):
    return keyed_api


def fail_over(database, file):
    """Puts every row back as it is in the backup, at once, as a replica that had fallen behind has them."""
    engine = create_engine(f"sqlite:///{file}")
    with engine.connect() as source, database.write() as session:
        for table in reversed(Row.metadata.sorted_tables):
            session.connection().execute(delete(table))
        for table in Row.metadata.sorted_tables:
            for row in source.execute(select(table)):
                session.connection().execute(insert(table), row._asdict())
    engine.dispose()


def drop_tables(database):
    with database.write(any_schema=True) as session:
        Row.metadata.drop_all(session.connection())
        session.execute(text("DROP TABLE alembic_version"))


def set_ratio(api, name, ratio):
    return ok(api.patch(f"/v1/policies/{name}", json={"costs": {"ratio": ratio}}))["revision"]


def result(api, name, ref):
    return ok(decide(api, name, ref=ref))["results"][0]


def test_a_number_that_is_given_again_means_the_new_revision(keyed_instance, api, database, name, tmp_path):
    put(api, name, model="m", costs={"ratio": 1}, id_field="ref")
    backup.back_up(database, tmp_path / "backup")
    lost_key = ok(api.post("/v1/keys", json={"name": name, "scopes": ["read"]}), 201)["key"]
    assert set_ratio(api, name, 3) == 2 and result(api, name, "lost")["threshold"] == 0.25
    assert set_ratio(api, name, 7) == 3 and result(api, name, "lost")["replayed"]
    warnings_before = keyed_instance.log.read_text().count("has gone back")

    fail_over(database, tmp_path / "backup")
    ok(api.post("/v1/keys", json={"name": name, "scopes": ["read"]}), 201)
    problem(api.get("/v1/policies", headers={"Authorization": f"Bearer {lost_key}"}), 401, "invalid_key")
    assert result(api, name, "first")["threshold"] == 0.5
    costs = {"actions": {"allow": {"legit": 0, "fraud": 499}, "stop": {"legit": 1, "fraud": 0}}}
    assert ok(api.patch(f"/v1/policies/{name}", json={"costs": costs}))["revision"] == 2
    second = result(api, name, "second")
    assert second["threshold"] == pytest.approx(0.002) and second["action"] == "stop"
    assert set_ratio(api, name, 9) == 3 and result(api, name, "third")["threshold"] == pytest.approx(0.1)
    assert result(api, name, "second").items() >= {"action": "stop", "replayed": True}.items()
    assert keyed_instance.log.read_text().count("has gone back") == warnings_before + 1


def test_a_lost_policy_leaves_nothing_in_the_log_that_takes_its_number(api, database, name, tmp_path):
    backup.back_up(database, tmp_path / "backup")
    put(api, name, model="m", costs={"ratio": 1}, id_field="ref")
    for ref in range(5):
        result(api, name, ref)
    fail_over(database, tmp_path / "backup")
    late = decide(api, name, ref="late")  # the worker may not have noticed yet
    problem(late, 404, "policy_not_found")

    assert put(api, name, model="m", costs={"ratio": 3}, id_field="ref")["revision"] == 1
    assert result(api, name, 0).items() >= {"threshold": 0.25, "replayed": False, "stored": True}.items()
    assert ok(api.get(f"/v1/policies/{name}/monitor"))["volume"] == 1
    assert [row["id"] for row in ok(api.get(f"/v1/policies/{name}/decisions"))["items"]] == ["0"]


def test_a_server_scores_on_while_its_database_is_made_anew_and_restored(keyed_instance, api, database, name, tmp_path):
    put(api, name, model="m", costs={"ratio": 1})
    ok(decide(api, "plain"))
    volume = ok(api.get("/v1/policies/plain/monitor"))["volume"]
    backup.back_up(database, tmp_path / "backup")
    set_ratio(api, name, 3)
    ok(decide(api, name))

    drop_tables(database)
    with closing(keyed_instance.open_database()) as new_database:
        new_database.migrate()
        eventually(lambda: ok(api.get("/readyz")) == {"status": "stale"})
        assert ok(decide(api, name))["stale"] and ok(decide(api, "plain"))["stale"]
        problem(api.put("/v1/datasets/d", content="a\n1\n"), 503, "database_unavailable")
        with new_database.write() as session:  # as a worker of the release before flushes its counts
            session.execute(text("INSERT INTO tallies VALUES ('a', 1, 1, 0, 1, '')"))
        backup.restore(new_database, tmp_path / "backup")

    eventually(lambda: ok(api.get("/readyz")) == {"status": "ok"})
    assert ok(api.get("/v1/policies/plain/monitor"))["volume"] == volume + 1
    assert set_ratio(api, name, 499) == 2 and result(api, name, 1)["threshold"] == pytest.approx(0.002)
