import re

import pytest
from sqlalchemy import text

from tests.support.faults import with_policies
from tests.support.loans import ok, problem
from tests.support.server import Instance


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.example"},
        {"Host": "localhost.evil.example"},
        {"Host": "127.0.0.1@evil.example"},
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"Origin": "http://localhost:1"},
    ],
    ids=str,
)
def test_with_no_key_a_web_page_cannot_call(api, headers):
    problem(api.get("/v1/policies", headers=headers), 403)
    problem(api.post("/v1/policies/any/score", json={"records": []}, headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1", "[::1]:8000"])
def test_the_machines_own_names_and_pages_can(api, host):
    ok(api.get("/v1/policies", headers={"Host": host, "Origin": f"http://{host}"}))


def test_keys_are_made_listed_and_revoked_while_the_server_runs(instance):
    api = instance.serve("--no-jobs")
    ok(api.get("/v1/policies"))
    key = instance.command("keys", "create", "ops", "--scope", "read,score").stdout.strip()
    problem(api.get("/v1/policies"), 401, "key_required")
    problem(api.get("/v1/policies", headers=bearer(key + "x")), 401, "invalid_key")
    ok(api.get("/v1/policies", headers=bearer(key) | {"Host": "breakeven.example"}))
    assert re.search(r"ops +read,score", instance.command("keys", "list").stdout)
    assert "has had the name" in instance.command("keys", "create", "ops", "--scope", "read").stderr

    with instance.database() as database, database.read() as session:
        assert key not in str(session.execute(text("SELECT * FROM api_keys")).all())

    assert instance.command("keys", "revoke", "ops").returncode == 0
    problem(api.get("/v1/policies", headers=bearer(key)), 401)
    problem(api.get("/v1/policies"), 401)  # revoking the last key does not open the server
    assert key not in instance.log.read_text()


def test_any_other_address_needs_a_key_and_says_how_to_make_one(tmp_path):
    with Instance(tmp_path) as instance:
        api = instance.serve("--no-jobs", "--host", "0.0.0.0")
        assert "breakeven keys create" in problem(api.get("/v1/policies"), 401)["detail"]
        assert "breakeven keys create" in instance.log.read_text()
        ok(api.get("/healthz"))


def needed_scope(method, path):
    if path in ("/v1/caller", "/v2"):
        return None
    if path.startswith(("/v1/keys", "/v1/audit")) or (method, path) == ("delete", "/v1/policies/{name}/history"):
        return "admin"
    if path == "/metrics":
        return "metrics"
    if path.endswith(("/preview", "/evaluation", "/sensitivity", "/hull", "/prior")):
        return "read"
    return "score" if path.endswith("/score") or path.startswith("/v2") else "read" if method == "get" else "write"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, new_database):
    """With `routes`: each method, path, and that path with 1 for every name and number."""
    with Instance(tmp_path_factory.mktemp("keyed"), new_database(), api_key="first") as instance:
        api = instance.serve("--no-jobs")
        api.headers.update(bearer("first"))
        paths = ok(with_policies(api).get("/openapi.json"))["paths"]
        api.routes = [
            (method, path, re.sub(r"{\w+}", "1", path.replace("{format}", "csv")))
            for path in paths.keys() - {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
            for method in paths[path]
        ]
        assert len(api.routes) > 50
        yield api


def new_key(api, name, **settings):
    return bearer(ok(api.post("/v1/keys", json={"name": name, **settings}), 201)["key"])


def test_every_route_needs_its_scope(keyed):
    allowed = {
        "score": {"score"},
        "metrics": {"metrics"},
        "read": {"read", "metrics"},
        "write": {"read", "metrics", "write"},
        "admin": {"score", "read", "metrics", "write", "admin"},
    }
    keys = {scope: new_key(keyed, scope, scopes=[scope]) for scope in allowed}
    for method, path, url in keyed.routes:
        assert keyed.request(method, url, headers={"Authorization": ""}).status_code == 401, path
        for scope, key in keys.items():
            status = keyed.request(method, url, headers=key).status_code
            may = needed_scope(method, path)
            assert status < 500 and (status != 403) == (may in {None, *allowed[scope]}), (method, path, scope)


def test_a_limited_key_reaches_its_policies_and_nothing_else(keyed):
    own = new_key(keyed, "own", scopes=["score", "write"], policies=["1"])
    other = new_key(keyed, "other", scopes=["score", "write"], policies=["plain"])
    for method, path, url in keyed.routes:
        is_open = path in ("/v1/caller", "/v2", "/v1/policies")
        is_own = path.startswith(("/v1/policies/", "/v2/models/")) and not re.search("datasets|recalibrate|label", path)
        is_own &= needed_scope(method, path) != "admin" and not (method == "get" and "/history/" in path)
        assert (keyed.request(method, url, headers=other).status_code != 403) == is_open, (method, path)
        assert (keyed.request(method, url, headers=own).status_code != 403) == (is_open or is_own), (method, path)
    assert [each["name"] for each in ok(keyed.get("/v1/policies", headers=other))["items"]] == ["plain"]
    ok(keyed.post("/v1/policies/plain/score", json={"records": []}, headers=other))
    ok(keyed.put("/v1/policies/plain", json={"model": "m", "costs": {"ratio": 9}}, headers=other))
    ok(keyed.get("/v1/models/m/versions/1", headers=other))
    problem(keyed.get("/v1/models/m/versions/1/export", headers=other), 403, "key_limited")
    for body in ({"model": "another"}, {"dataset": "d"}, {"evidence_dataset": "d"}):
        problem(keyed.post("/v1/policies/plain/preview", json=body, headers=other), 403, "key_limited")
    problem(keyed.post("/v1/keys", json={"name": "x", "scopes": ["admin"], "policies": ["plain"]}), 422)


def test_a_control_body_has_a_limit(api):
    problem(api.put("/v1/policies/any", content=b" " * (2**20 + 1)), 413, "body_too_large")


def test_a_database_password_reaches_no_error(tmp_path):
    for url in ("postgresql://user:hunter2@127.0.0.1:1/none", "mysql://user:hunter2@127.0.0.1/none", "hunter2"):
        result = Instance(tmp_path, url).command("serve")
        assert result.returncode == 1 and result.stderr.startswith("breakeven: ")
        assert "hunter2" not in result.stderr + result.stdout
