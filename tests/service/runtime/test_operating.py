"""Repeats, the audit trail, logs, backups, and a proxy in front."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.faults import RECORD, decide, looping, unpack_first_format, with_policies
from tests.support.loans import loans, ok, problem, upload
from tests.support.server import Instance
from tests.support.stored_format import FIXTURES, assert_holds, observed, recorded_answers


def test_a_repeated_training_makes_one_version(api, name):
    def send(query="", **more):
        settings = {"dataset": "loans", "target": "defaulted", "effort": "fast"} | more
        return api.post(f"/v1/models/{name}/versions{query}", json=settings, headers={"Idempotency-Key": name})

    with ThreadPoolExecutor(6) as threads:
        assert len({ok(each, 202)["id"] for each in threads.map(send, [""] * 6)}) == 1
    again = send("?wait=true")
    assert ok(again, 201)["version"] == 1 and again.headers["Idempotent-Replayed"] == "true"
    assert ok(send(), 202)["state"] == "succeeded"  # the job, as its first request got, and not its result
    problem(send(seed=1), 422, "idempotency_key_reused")
    assert ok(api.get(f"/v1/models/{name}"))["versions"] == [1]


def test_a_repeated_rollback_or_import_changes_nothing(api, policy, name):
    def roll_back():
        return api.post(
            f"{policy}/rollback", json={"revision": 1}, headers={"Idempotency-Key": name, "If-Match": '"2"'}
        )

    ok(api.patch(policy, json={"prior": 0.1}))
    first = roll_back()
    ok(api.patch(policy, json={"prior": 0.2}))
    assert ok(roll_back()) == ok(first) and roll_back().headers["ETag"] == '"3"' and ok(api.get(policy))["prior"] == 0.2
    file = {"content": (FIXTURES / "format-1/model.breakeven").read_bytes(), "headers": {"Idempotency-Key": name * 2}}
    assert [ok(api.post(f"/v1/models/{name}/imports", **file), 201)["version"] for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("method", ["PATCH", "PUT"])
def test_a_repeat_of_a_change_that_changed_nothing_does_not_undo_a_later_one(api, policy, name, method):
    def send(ratio):
        body = {"model": "loans", "costs": {"ratio": ratio}, "prior": 0.02}
        return api.request(method, policy, json=body, headers={"Idempotency-Key": name})

    first = send(20)
    assert ok(first)["revision"] == 1 and first.json()["changes"] == {}
    ok(api.patch(policy, json={"costs": {"ratio": 50}}))
    again = send(20)
    assert ok(again) == first.json() and again.headers["ETag"] == '"1"' and again.headers["Idempotent-Replayed"]
    problem(send(30), 422, "idempotency_key_reused")
    assert ok(api.get(policy))["costs"] == {"ratio": 50}


def test_a_repeated_upload_or_deletion_does_not_undo_what_came_after(api, name):
    def send(method, key, content=None):
        return api.request(method, f"/v1/datasets/{name}", content=content, headers={"Idempotency-Key": name + key})

    table = "a\n1\n"
    made = ok(send("PUT", "new", table), 201)
    assert ok(send("PUT", "same", table)) == made
    assert ok(send("PUT", "new", table), 201) == ok(send("PUT", "same", table)) == made
    ok(send("DELETE", "delete"), 204)
    for key in ("new", "same"):
        problem(send("PUT", key, table), 404, "dataset_not_found")
    other = ok(send("PUT", "other", "a\n2\n"), 201)
    problem(send("PUT", "same", table), 404, "dataset_not_found")
    assert send("DELETE", "delete").headers["Idempotent-Replayed"] and ok(api.get(f"/v1/datasets/{name}")) == other


def test_a_repeated_deletion_spares_a_policy_that_was_made_anew(api, policy, name):
    for _ in range(2):
        ok(api.delete(policy, headers={"Idempotency-Key": name}), 204)
        assert api.put(policy, json={"model": "loans", "costs": {"ratio": 3}}).json()["revision"] == 2


def test_overlapping_repeats_of_a_deletion_all_succeed(shared, api, policy, name):
    def send(_):
        return api.delete(policy, headers={"Idempotency-Key": name}).status_code

    with ThreadPoolExecutor(4) as threads, shared.database() as database, database.write():
        statuses = threads.map(send, range(4))
        time.sleep(0.3)  # they all find no first request, and then wait for the write lock
    assert list(statuses) == [204] * 4


def test_a_repeated_erasure_spares_a_new_decision_with_that_id(api, policy, name):
    ok(api.patch(f"{policy}?accept_new_fields=true", json={"id_field": "ref"}))
    for _ in range(2):
        ok(api.post(f"{policy}/score", json={"records": [{"amount": 900, "purpose": "car", "ref": "a"}]}))
        ok(api.delete(f"{policy}/decisions/a", headers={"Idempotency-Key": name}), 204)
    assert ok(api.get(f"{policy}/decisions/a"))["id"] == "a"


def test_repeated_outcomes_do_not_undo_a_correction(api, policy, name):
    def report(label, key, unknown=0):
        outcomes = [{"id": each, "label": label} for each in ["a", *(f"stranger {n}" for n in range(unknown))]]
        return ok(api.post(f"{policy}/outcomes", json={"outcomes": outcomes}, headers={"Idempotency-Key": name + key}))

    ok(api.patch(f"{policy}?accept_new_fields=true", json={"id_field": "ref"}))
    ok(api.post(f"{policy}/score", json={"records": [{"amount": 900, "purpose": "car", "ref": "a"}]}))
    first = report(0, "first", unknown=2500)
    unchanged = report(0, "unchanged")
    assert report(1, "correction")["corrected"] == first["recorded"] == unchanged["unchanged"] == 1
    assert report(0, "first", unknown=2500) == first and report(0, "unchanged") == unchanged
    assert ok(api.get(f"{policy}/decisions/a"))["outcome"] == "1"
    assert "stranger" not in api.get(f"/v1/audit?subject=policies/{name}").text


def test_overlapping_repeats_of_a_conditional_change_all_get_its_answer(api, policy, name):
    def send(_):
        return ok(api.patch(policy, json={"prior": 0.3}, headers={"Idempotency-Key": name, "If-Match": '"1"'}))

    with ThreadPoolExecutor(6) as threads:
        assert [answer["revision"] for answer in threads.map(send, range(6))] == [2] * 6


def test_the_trail_and_the_log_say_who_did_what_and_hold_no_secret(instance):
    instance.settings["api_key"] = "first-secret"
    api = instance.serve("--no-jobs")
    api.headers["Authorization"] = "Bearer first-secret"
    key = instance.command("keys", "create", "ann", "--scope", "admin").stdout.strip()
    api.headers["Authorization"] = f"Bearer {key}"
    upload(with_policies(api), "d", loans())
    change = api.patch("/v1/policies/plain", json={"prior": 0.3, "note": "why"}, headers={"X-Request-Id": "trace-1"})
    ok(decide(api, "logged", ref="id-secret", country="country-secret"))
    refusal = decide(api, "logged", ref=2, risk="value-secret")
    ok(api.post("/v1/policies/logged/outcomes", json={"outcomes": [{"id": "id-secret", "label": "fraud"}]}))
    ok(api.delete("/v1/policies/logged/decisions/id-secret"), 204)
    api.get("/v1/id-secret?token=query-secret", headers={"Authorization": "Bearer wrong-secret"})
    api.post(
        "/v1/policies/plain/score",
        content="--a\r\nform-secret",
        headers={"Content-Type": "multipart/form-data; boundary=a"},
    )
    job = api.post("/v1/models/x/versions", json={"dataset": "d", "target": "defaulted"}).headers["Location"]
    ok(api.post(f"{job}/cancel"))
    problem(api.patch("/v1/policies/plain", json={"prior": 2}), 422)
    for path in ("policies/plain", "policies/logged", "models/m/versions/1", "datasets/d"):
        ok(api.delete(f"/v1/{path}"), 204)
    ok(api.post("/v1/keys/ann/revoke"))
    api.headers["Authorization"] = "Bearer first-secret"

    trail = ok(api.get("/v1/audit"))["items"][::-1]
    assert " ".join(each["action"] for each in trail) == (
        "key.created version.created policy.created policy.created dataset.created policy.changed outcomes.reported "
        "decision.erased job.queued job.cancelled policy.deleted policy.deleted version.deleted dataset.deleted "
        "key.revoked"
    )
    assert [each["by"] for each in trail] == ["(command line)"] + ["ann"] * 14
    changed = ok(api.get("/v1/audit?subject=policies/plain&by=ann"))["items"][1]
    assert changed["details"] == {"revision": 2, "changes": {"prior": {"from": None, "to": 0.3}}, "note": "why"}
    assert changed["request_id"] == change.headers["X-Request-Id"] == "trace-1"

    lines = {line.get("request_id"): line for line in map(json.loads, instance.log.read_text().splitlines())}
    assert (
        lines["trace-1"].items()
        >= {"route": "/v1/policies/{name}", "name": "plain", "by": "ann", "status": 200}.items()
    )
    assert lines[refusal.headers["X-Request-Id"]]["code"] == "invalid_record"
    written = instance.log.read_text() + json.dumps(trail) + api.get("/metrics").text
    assert "secret" not in written and key not in written


def test_a_backup_taken_under_load_restores_into_either_database(instance, tmp_path, new_database):
    api = with_policies(instance.serve("--no-jobs"))
    file = tmp_path / "backup"
    decided = []
    upload(api, "d", loans())

    def work():
        decided.append(ok(decide(api, "logged", ref=len(decided)))["results"][0])

    work()
    with looping(work):
        before = len(decided)
        for _ in range(2):
            assert (done := instance.command("backup", file)).returncode == 0, done.stderr
    assert file.stat().st_mode & 0o077 == 0
    assert "never overwrites" in instance.command("restore", file).stderr
    (notes := tmp_path / "notes").write_text("mine")
    assert "would be lost" in instance.command("backup", notes).stderr and notes.read_text() == "mine"

    (folder := tmp_path / "other").mkdir()
    with Instance(folder) as other:
        assert "no database" in other.command("backup", folder / "none").stderr
        restored = other.serve("--no-jobs")
        (cut := folder / "cut").write_bytes(file.read_bytes()[:50_000])
        assert all("Nothing was restored" in other.command("restore", each).stderr for each in (notes, cut))
        assert "policies 2" in other.command("restore", file).stdout
        for path in ("/v1/datasets", "/v1/policies", "/v1/audit", "/v1/models/m/versions"):
            assert ok(restored.get(path)) == ok(api.get(path))
        assert (
            ok(decide(restored, "logged", ref=before - 1))["results"][0].items()
            >= {"replayed": True, "probability": decided[0]["probability"]}.items()
        )
        assert ok(restored.patch("/v1/policies/plain", json={"prior": 0.5}))["revision"] == 2


def test_the_first_formats_database_moves_to_either_and_gives_its_answers(instance, tmp_path):
    assert (done := instance.command("restore", unpack_first_format(tmp_path / "old.db"))).returncode == 0, done.stderr
    api = instance.serve("--no-jobs")
    recorded = recorded_answers(FIXTURES / "format-1")
    api.headers["Authorization"] = f"Bearer {recorded.pop('key')}"
    assert_holds(recorded, observed(api))


@pytest.fixture(scope="module")
def prefixed(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("prefix"), root_path="/risk/") as instance:
        yield with_policies(instance.serve("--no-jobs"))


@pytest.mark.parametrize("prefix", ["", "/risk"])
def test_a_proxy_may_keep_or_strip_the_prefix(prefixed, prefix):
    ok(prefixed.post(f"{prefix}/v1/policies/plain/score", json={"records": [RECORD]}))
    ok(prefixed.put(f"{prefix}/v1/datasets/d", content=loans().write_csv()), 201 if not prefix else 200)
    job = prefixed.post(f"{prefix}/v1/models/x/versions", json={"dataset": "d", "target": "defaulted"})
    assert job.headers["Location"].startswith("/risk/v1/jobs/") and ok(prefixed.get(job.headers["Location"]))
    assert ok(prefixed.get(f"{prefix}/openapi.json"))["servers"] == [{"url": "/risk"}]
    assert "error" in ok(prefixed.get(f"{prefix}/v2/models/absent"), 404)
    for page in ("/", "/docs"):
        for asset in re.findall(r'(?:src|href)="([^"#]+)"', prefixed.get(prefix + page).text):
            assert not asset.startswith(("/", "http")) and prefixed.get(f"{prefix}/{asset}").is_success
    assert prefixed.get("/risk").headers["Location"] == "/risk/"


def test_with_no_key_a_proxys_visitor_is_refused(prefixed):
    problem(prefixed.get("/v1/policies", headers={"X-Forwarded-For": "203.0.113.7, 127.0.0.1"}), 403, "foreign_caller")
    ok(prefixed.get("/v1/policies", headers={"X-Forwarded-For": "127.0.0.1"}))
