"""A key is revoked, or a policy replaced, while a request waits: for its body, for the database, or for a job."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPResponse

import pytest
from sqlalchemy import text

from tests.support.faults import RECORD, begin, decide
from tests.support.loans import loans, ok, problem, put, upload
from tests.support.server import eventually

RECORDS = json.dumps({"records": [RECORD | {"ref": "a"}]})
MANY_RECORDS = json.dumps({"records": [RECORD | {"ref": ref} for ref in range(1200)]})
TENSORS = json.dumps(
    {
        "inputs": [
            {"name": name, "shape": [1], "datatype": "BYTES" if isinstance(value, str) else "FP64", "data": [value]}
            for name, value in (RECORD | {"ref": "a"}).items()
        ]
    }
)
SCORING = [
    ("/v1/policies/{}/score", RECORDS),
    ("/v1/policies/{}/score", MANY_RECORDS),
    ("/v2/models/{}/infer", TENSORS),
]


@pytest.fixture
def api(keyed_api):
    return keyed_api


@pytest.fixture
def key(api, name):
    """An admin key called `name`."""
    return ok(api.post("/v1/keys", json={"name": name, "scopes": ["admin", "score"]}), 201)["key"]


def start(api, method, path, body, key="first"):
    """Sends a request's headers, and waits until its body is asked for. Returns the function that sends the rest."""
    headers = [f"Authorization: Bearer {key}", f"Content-Length: {len(body)}", "Content-Type: application/json"]
    connection = begin(api, method, path, *headers, "Expect: 100-continue")
    assert connection.recv(100).startswith(b"HTTP/1.1 100")

    def finish():
        with connection:
            connection.sendall(body.encode())
            with HTTPResponse(connection) as response:
                response.begin()
                return response.status, json.loads(response.read())

    return finish


def decided_ids(api, name):
    return [row["id"] for row in ok(api.get(f"/v1/policies/{name}/decisions"))["items"]]


@contextmanager
def writers_held_up(instance):
    """A transaction that every other writer waits for, and every insert of a decision."""
    with instance.database() as database, database.write() as session:
        if not database.is_sqlite:
            session.execute(text("LOCK TABLE decisions IN SHARE MODE"))
        yield session
        session.execute(text("UPDATE counters SET last = last + 1 WHERE name = 'changes'"))


def test_a_key_that_is_revoked_before_the_body_has_arrived_does_nothing(api, name, key):
    put(api, name, model="m", costs={"ratio": 1}, id_field="ref")
    requests = [
        *(("POST", path.format(policy), body) for path, body in SCORING for policy in ("plain", name)),
        ("POST", "/v1/keys", json.dumps({"name": f"{name}-heir", "scopes": ["admin"]})),
        ("PATCH", f"/v1/policies/{name}", '{"prior": 0.5}'),
        ("POST", f"/v1/policies/{name}/preview", '{"prior": 0.5}'),
        ("POST", f"/v1/policies/{name}/outcomes", '{"outcomes": [{"id": "a", "label": "fraud"}]}'),
        ("PUT", f"/v1/datasets/{name}", "a\n1\n"),
    ]
    waiting = [start(api, *request, key) for request in requests]
    ok(api.post(f"/v1/keys/{name}/revoke"))
    for finish in waiting:
        status, answer = finish()
        assert (status, answer["code"]) == (401, "invalid_key")
    assert ok(api.get(f"/v1/audit?by={name}"))["items"] == [] and decided_ids(api, name) == []


def test_a_request_goes_by_the_policy_that_is_live_when_its_body_has_arrived(api, name):
    put(api, name, model="m", costs={"ratio": 1}, id_field="ref")
    waiting = [start(api, "POST", path.format(name), body) for path, body in SCORING]
    for_deleted = start(api, "POST", f"/v1/policies/{name}/score", RECORDS)
    for_first_revision = start(api, "POST", f"/v2/models/{name}/versions/1/infer", TENSORS)
    ok(api.delete(f"/v1/policies/{name}"), 204)
    assert for_deleted()[0] == 404
    put(api, name, model="m", costs={"ratio": 3}, id_field="ref")

    assert for_first_revision()[1]["code"] == "revision_not_live"
    one, many, tensors = (finish()[1] for finish in waiting)
    assert one["revision"] == many["revision"] == int(tensors["model_version"]) == 2
    assert one["results"][0].items() >= {"threshold": 0.25, "stored": True}.items()
    assert ok(api.get(f"/v1/policies/{name}/decisions/a"))["revision"] == 2


def test_a_key_that_is_revoked_while_its_work_waits_to_commit_commits_nothing(keyed_instance, api, name, key):
    put(api, name, model="m", costs={"ratio": 1}, id_field="ref")
    headers = {"Authorization": f"Bearer {key}"}
    ok(api.post(f"/v1/policies/{name}/score", json={"records": [RECORD | {"ref": "before"}]}, headers=headers))
    requests = [
        ("POST", f"/v1/policies/{name}/score", RECORDS),
        ("POST", "/v1/keys", json.dumps({"name": f"{name}-heir", "scopes": ["admin"]})),
        ("PUT", f"/v1/datasets/{name}", "a\n1\n"),
        ("DELETE", f"/v1/policies/{name}?purge=true", ""),
    ]
    with ThreadPoolExecutor(6) as threads, writers_held_up(keyed_instance) as session:
        refused = [
            threads.submit(api.request, method, path, content=body, headers=headers) for method, path, body in requests
        ]
        others = [threads.submit(decide, api, name, ref=ref) for ref in ("x", "y")]
        time.sleep(0.5)
        session.execute(text("UPDATE api_keys SET revoked_at = created_at WHERE name = :name"), {"name": name})
    for future in refused:
        problem(future.result(), 401, "invalid_key")
    assert all(ok(future.result())["results"][0]["stored"] for future in others)
    assert ok(api.get(f"/v1/audit?by={name}"))["items"] == [] and decided_ids(api, name) == ["before", "x", "y"]


def test_a_decision_whose_policy_is_deleted_before_its_commit_is_not_given(keyed_instance, api, name):
    put(api, name, model="m", costs={"ratio": 1}, id_field="ref", on_store_failure="answer")
    ok(decide(api, name, ref="before"))
    with ThreadPoolExecutor(1) as threads, writers_held_up(keyed_instance) as session:
        answer = threads.submit(decide, api, name, ref="a")
        time.sleep(0.3)
        session.execute(text("DELETE FROM revisions WHERE policy = :name"), {"name": name})
        session.execute(text("DELETE FROM policies WHERE name = :name"), {"name": name})
    problem(answer.result(), 404, "policy_not_found")


def test_a_revoked_key_stops_waiting_for_its_job(api, name, key):
    upload(api, name, loans(300))
    body = json.dumps({"dataset": name, "target": "defaulted"})
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(start(api, "POST", f"/v1/models/{name}/versions?wait=true", body, key))
        eventually(lambda: ok(api.get(f"/v1/audit?by={name}"))["items"])
        ok(api.post(f"/v1/keys/{name}/revoke"))
        assert answer.result()[0] == 401
