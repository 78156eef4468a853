"""Work that may take long is not done on the event loop, however few bytes ask for it."""

import asyncio
import difflib

import pytest

from breakeven.model import misspelling
from breakeven.model.scorer import Scorer
from breakeven_service.http import control
from tests.support.faults import RECORD
from tests.support.loans import ok, problem, put


def is_on_loop():
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@pytest.fixture
def watch(monkeypatch):
    """Watches a function. The list that it gives has, for each call, whether it was on the event loop."""

    def start(owner, name):
        calls = []
        function = getattr(owner, name)

        def watched(*args, **kwargs):
            calls.append(is_on_loop())
            return function(*args, **kwargs)

        monkeypatch.setattr(owner, name, watched)
        return calls

    return start


def test_a_long_control_body_is_checked_on_a_thread(served, watch):
    on_loop = watch(control, "_parse_json")
    unknown_keys = {f"k{number}": 0 for number in range(80_000)}
    refusal = problem(served.patch("/v1/policies/plain", json=unknown_keys), 422)
    assert refusal["errors"][0]["pointer"] == "/k0"

    many_faults = {"costs": {"actions": {"pass": dict.fromkeys(map(str, range(60_000)), ()), "flag": {}}}}
    assert problem(served.patch("/v1/policies/plain", json=many_faults), 422)["parts"]["faults"] >= 60_000
    assert on_loop == [False, False]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "/v1/policies/plain", b'{"costs": {"ratio": 3}, "prior": null}'),
        ("PATCH", "/v1/policies/plain", b'{"costs": {"ratio": "x"}}'),
        ("PATCH", "/v1/policies/plain", b"[]"),
        ("PATCH", "/v1/policies/plain", b"null"),
        ("PUT", "/v1/policies/plain", b'{"model": "m", "costs": {"ratio": 4}}'),
        ("POST", "/v1/policies/plain/preview", b'{"costs": {"ratio": 5}}'),
        ("POST", "/v1/policies/plain/preview", b"null"),
        ("POST", "/v1/models/other/versions", b'{"dataset": "absent", "target": "y"}'),
    ],
)
def test_a_long_control_body_means_what_a_short_one_does(served, method, path, body):
    long = served.request(method, path, content=body + b" " * 100_000)
    short = served.request(method, path, content=body)
    assert long.status_code == short.status_code
    assert long.json() | {"changes": None} == short.json() | {"changes": None}  # the second changes nothing


def test_a_query_of_many_names_is_refused(served):
    query = "&".join(f"k{number}=" for number in range(5000))
    problem(served.get(f"/v1/policies?{query}"), 413, "too_many_parameters")
    problem(served.post(f"/v1/policies/plain/score?{query}"), 413, "too_many_parameters")


def test_the_openapi_document_is_built_on_a_thread(served, watch):
    on_loop = watch(served.app, "openapi")
    ok(served.get("/openapi.json"))
    assert on_loop[0] is False


def test_small_is_decided_by_the_work_that_a_body_asks_for(served, watch):
    put(served, "sparse", model="m", costs={"ratio": 1}, absent_is_missing=True)
    on_loop = watch(Scorer, "logits")
    for records in ([RECORD], [RECORD] * 100, [{}] * 15_000):
        assert len(ok(served.post("/v1/policies/sparse/score", json={"records": records}))["results"]) == len(records)
    for count in (1, 100, 15_000):
        inputs = [{"name": "risk", "shape": [count], "datatype": "FP64", "data": [1] * count}]
        assert len(ok(served.post("/v2/models/sparse/infer", json={"inputs": inputs}))["outputs"][0]["data"]) == count
    assert on_loop == [True, True, False] * 2


def test_a_new_unknown_name_is_compared_with_the_fields_on_a_thread(served, watch):
    put(served, "lenient", model="m", costs={"ratio": 1}, absent_is_missing=True)
    misspelling._misspellings_by.cache_clear()
    comparisons = watch(difflib, "get_close_matches")
    decisions = watch(Scorer, "logits")
    for _ in range(2):
        answer = ok(served.post("/v1/policies/lenient/score", json={"records": [{"risks": 1}]}))
        assert [warning["code"] for warning in answer["warning_details"]] == ["misspelt_field"]
    assert comparisons == [False]
    assert decisions == [False, True]
