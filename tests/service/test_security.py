import re

import pytest
from sqlalchemy import text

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
    if path == "/v1/caller":
        return None
    if path.startswith("/v1/keys"):
        return "admin"
    if path.endswith(("/preview", "/evaluation", "/sensitivity", "/hull", "/prior")):
        return "read"
    return "score" if path.endswith("/score") else "read" if method == "get" else "write"


def test_every_route_needs_its_scope(tmp_path):
    allowed = {
        "score": {"score"},
        "read": {"read"},
        "write": {"read", "write"},
        "admin": {"score", "read", "write", "admin"},
    }
    with Instance(tmp_path, api_key="first") as instance:
        api = instance.serve("--no-jobs")
        keys = {
            scope: ok(api.post("/v1/keys", json={"name": scope, "scopes": [scope]}, headers=bearer("first")), 201)[
                "key"
            ]
            for scope in allowed
        }
        routes = [
            (method, path) for path, methods in ok(api.get("/openapi.json"))["paths"].items() for method in methods
        ]
        assert len(routes) > 25
        for method, path in (route for route in routes if route[1] not in ("/healthz", "/readyz")):
            url = re.sub(r"{\w+}", "1", path.replace("{format}", "csv"))
            assert api.request(method, url).status_code == 401, path
            for scope, key in keys.items():
                status = api.request(method, url, headers=bearer(key)).status_code
                assert status < 500 and (status != 403) == (needed_scope(method, path) in {None, *allowed[scope]}), (
                    method,
                    path,
                    scope,
                )


def test_a_control_body_has_a_limit(api):
    problem(api.put("/v1/policies/any", content=b" " * (2**20 + 1)), 413, "body_too_large")


def test_a_database_password_reaches_no_error(tmp_path):
    for url in ("postgresql://user:hunter2@127.0.0.1:1/none", "mysql://user:hunter2@127.0.0.1/none", "hunter2"):
        result = Instance(tmp_path, url).command("serve")
        assert result.returncode == 1 and result.stderr.startswith("breakeven: ")
        assert "hunter2" not in result.stderr + result.stdout
