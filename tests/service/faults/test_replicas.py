import itertools
import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.faults import RECORD, begin, decide, looping, on_any_worker, scale, status_on, with_policies
from tests.support.loans import ok, problem
from tests.support.server import eventually


def counted(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def test_two_replicas_of_two_workers_under_load(instance):
    """Revision n has the ratio n, so each result shows which revision made it."""
    instance.settings["api_key"] = "first"
    replicas = [instance.serve("--workers", "2", "--no-jobs") for _ in range(2)]
    for api in replicas:
        api.headers["Authorization"] = "Bearer first"
    with_policies(replicas[0])
    clients = [*map(on_any_worker, replicas)]
    acknowledged = [1]
    answers = [[], []]
    refs = itertools.count()
    instance.clients += clients

    def ask(replica, policy, size):
        records = [RECORD | {"ref": next(refs)} for _ in range(size)]
        oldest = acknowledged[0]
        answer = ok(clients[replica].post(f"/v1/policies/{policy}/score", json={"records": records}))
        assert policy == "logged" or answer["revision"] >= oldest
        assert [each["threshold"] for each in answer["results"]] == [pytest.approx(1 / (1 + answer["revision"]))] * size
        answers[replica].append(size)

    kinds = [("plain", 1), ("plain", 1200), ("logged", 2)]
    with looping(*(lambda each=(replica, *kind): ask(*each) for replica in range(2) for kind in kinds)):
        for revision in range(2, scale(15, 1000) + 2):
            change = replicas[revision % 2].patch("/v1/policies/plain", json={"costs": {"ratio": revision}})
            acknowledged[0] = ok(change)["revision"]
            assert ok(decide(clients[1 - revision % 2], "plain"))["revision"] == acknowledged[0] == revision
            answers[1 - revision % 2].append(1)
    print(f"{acknowledged[0] - 1:,} changes under {sum(map(len, answers)):,} requests")

    for client, sizes in zip(clients, answers, strict=True):
        samples = counted(client)
        scoring = {each.name: each.value for each in samples if each.labels.get("route", "").endswith("/score")}
        assert scoring["breakeven_requests_total"] == scoring["breakeven_request_duration_seconds_count"] == len(sizes)
        assert sum(each.value for each in samples if each.name == "breakeven_decisions_total") == sum(sizes)

    for number in range(scale(2, 50)):
        key = ok(replicas[0].post("/v1/keys", json={"name": f"k{number}", "scopes": ["score"]}), 201)["key"]
        clients[1].headers["Authorization"] = f"Bearer {key}"
        assert all(decide(clients[1], "plain").is_success for _ in range(8))
        ok(replicas[0].post(f"/v1/keys/k{number}/revoke"))
        for _ in range(8):
            problem(decide(clients[1], "plain"), 401, "invalid_key")

    body = json.dumps({"records": [RECORD | {"ref": "last"}]}).encode()
    key = "Authorization: Bearer first"
    open_request = begin(
        replicas[0], "POST", "/v1/policies/logged/score", key, f"Content-Length: {len(body)}", body=body[:9]
    )
    time.sleep(0.5)
    replicas[0].process.terminate()
    eventually(lambda: "Waiting for connections to close" in instance.log.read_text())
    open_request.sendall(body[9:])
    assert status_on(open_request) == 200 and replicas[0].process.wait(30) == 0
    ok(replicas[1].get("/v1/policies/logged/decisions/last"))
