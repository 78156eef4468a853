"""A PostgreSQL that is read-only, or that another application shares."""

from contextlib import closing

import psycopg
import pytest

from breakeven.errors import Failure
from breakeven_migrations import REVISIONS
from breakeven_service.db.backup import back_up, restore
from breakeven_service.features.keys.operations import create_key, get_key
from breakeven_service.features.keys.schemas import KeyRequest
from tests.support import postgres
from tests.support.faults import decide, with_policies
from tests.support.loans import ok, problem
from tests.support.server import Instance, eventually


@pytest.fixture(scope="module")
def postgresql():
    with closing(postgres.Postgres()) as server:
        yield server


def run(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize("their_revision", ["ae1027a6acf", "0001"])
def test_another_applications_migrations_are_left_alone(tmp_path, postgresql, their_revision):
    urls = [postgresql.new_database(), postgresql.new_database()]
    for url in urls:
        run(url, "CREATE TABLE alembic_version (version_num varchar(32) PRIMARY KEY)")
        run(url, f"INSERT INTO alembic_version VALUES ('{their_revision}'); CREATE TABLE customers AS SELECT 1 AS id")
    with Instance(tmp_path, urls[0]).database() as first, Instance(tmp_path, urls[1]).database() as second:
        create_key(first, KeyRequest(name="ours", scopes=["read"]))
        first.migrate()
        back_up(first, tmp_path / "backup.db")
        restore(second, tmp_path / "backup.db")
        assert get_key(second, "ours").scopes == ["read"]
    for url in urls:
        assert run(url, "SELECT * FROM alembic_version, customers") == [(their_revision, 1)]
        assert run(url, "SELECT * FROM breakeven_version") == [(REVISIONS[-1],)]


def test_another_applications_table_of_one_of_our_names_is_named(tmp_path, postgresql):
    url = postgresql.new_database()
    run(url, "CREATE TABLE jobs (title text)")
    with pytest.raises(Failure) as refusal, Instance(tmp_path, url).database():
        pass
    assert (refusal.value.code, refusal.value.parts) == ("table_names_taken", {"tables": ["jobs"]})
    assert run(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("jobs",)]


def test_while_it_is_read_only_writes_are_unavailable_and_the_rest_goes_on(tmp_path, postgresql):
    url = postgresql.new_database()

    def set_read_only(value):
        run(url, f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        run(url, "SELECT pg_reload_conf()")
        eventually(lambda: run(url, "SHOW transaction_read_only") == [(value,)])

    with Instance(tmp_path, url) as instance:
        api = with_policies(instance.serve())
        set_read_only("on")
        try:
            problem(api.patch("/v1/policies/plain", json={"costs": {"ratio": 9}}), 503, "database_unavailable")
            problem(api.put("/v1/datasets/d", content=b"a,y\n1,0\n"), 503, "database_unavailable")
            problem(decide(api, "logged", ref="a"), 503, "decision_not_stored")
            ok(decide(api, "plain"))
            ok(api.get("/v1/policies/plain"))
        finally:
            set_read_only("off")
        assert ok(api.patch("/v1/policies/plain", json={"costs": {"ratio": 9}}))["revision"] == 2
        assert ok(decide(api, "logged", ref="a"))["results"][0]["stored"]
