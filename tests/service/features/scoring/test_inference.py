"""The Open Inference Protocol. `make clients` tries it with KServe's and MLServer's own code."""

import json
import re
import struct

import numpy as np
import pytest

from tests.support.loans import ok, put, score
from tests.support.validation_data import THREE_ACTIONS

RECORDS = [{"amount": 900, "purpose": "car"}, {"amount": None, "purpose": "holiday"}, {"amount": 9e3, "purpose": None}]


def tensor(name, datatype, data, shape=None, **parameters):
    return {
        "name": name,
        "datatype": datatype,
        "shape": shape or [len(data), 1],
        "data": data,
        "parameters": parameters,
    }


AMOUNT = tensor("amount", "FP64", [900, None, 9e3])
PURPOSE = tensor("purpose", "BYTES", ["car", "holiday", None], content_type="str")


def infer(api, name, *inputs, **more):
    return api.post(f"/v2/models/{name}/infer", json={"inputs": inputs, **more})


def results_of(answer):
    columns = {each["name"]: each["data"] for each in answer["outputs"]}
    assert all(each["shape"] == [len(each["data"]), 1] for each in answer["outputs"])
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def refusal(response, status=400):
    assert response.headers["content-type"] == "application/json"
    return ok(response, status)["error"]


def test_health_and_metadata(api, policy, name):
    assert ok(api.get("/v2/health/live"))["live"] and ok(api.get("/v2/health/ready"))["ready"]
    assert ok(api.get("/v2")) == ok(api.get("/v2/")) and ok(api.get("/v2"))["extensions"] == ["binary_tensor_data"]
    model = ok(api.get(f"/v2/models/{name}"))
    assert [(each["name"], each["datatype"]) for each in model["inputs"]] == [("amount", "FP64"), ("purpose", "BYTES")]
    outputs = ok(infer(api, name, AMOUNT, PURPOSE))["outputs"]
    assert [(each["name"], each["datatype"]) for each in model["outputs"]] == [
        (o["name"], o["datatype"]) for o in outputs
    ]
    assert ok(api.get(f"/v2/models/{name}/versions/1/ready")) == {"name": name, "ready": True}
    assert "no policy" in refusal(api.get("/v2/models/absent/ready"), 404)


def test_only_the_live_revision_is_served(api, policy, name):
    ok(api.patch(policy, json={"costs": {"ratio": 3}}))
    body = {"inputs": [AMOUNT, PURPOSE]}
    assert ok(api.post(f"/v2/models/{name}/versions/2/infer", json=body))["model_version"] == "2"
    assert "which is 2" in refusal(api.post(f"/v2/models/{name}/versions/1/infer", json=body), 404)


@pytest.mark.parametrize(
    "inputs",
    [
        [PURPOSE, AMOUNT, tensor("extra", "BOOL", [True] * 3)],
        [AMOUNT | {"shape": [3], "name": "AMOUNT"}, PURPOSE | {"data": [["car"], ["holiday"], [None]]}],
        [AMOUNT, tensor("purpose", "BYTES", ['"car"', '"holiday"', "null"], content_type="pd_json")],
        [tensor("input-0", "BYTES", ["900", "car", "nan", "holiday", "9000.0", None], [3, 2])],
    ],
    ids=range(4),
)
def test_each_spelling_gives_the_score_routes_results(api, policy, name, inputs):
    answer = ok(infer(api, name, *inputs, id="42", model_name=name))
    assert (answer["id"], answer["model_name"]) == ("42", name)
    assert results_of(answer) == score(api, name, RECORDS)["results"]


@pytest.mark.parametrize("copies", [1, 50_000])
def test_binary_tensors_in_and_out(api, policy, name, copies):
    tails = [np.tile(np.array([900, np.nan], "<f4"), copies).tobytes(), b"\3\0\0\0car\7\0\0\0holiday" * copies]
    inputs = [
        {"name": field, "datatype": datatype, "shape": [2 * copies], "parameters": {"binary_data_size": len(tail)}}
        for field, datatype, tail in zip(("amount", "purpose"), ("FP32", "BYTES"), tails, strict=True)
    ]
    wanted = [{"name": "probability"}, {"name": "threshold", "parameters": {"binary_data": False}}, {"name": "action"}]
    head = json.dumps({"inputs": inputs, "outputs": wanted, "parameters": {"binary_data_output": True}}).encode()

    def send(body):
        return api.post(
            f"/v2/models/{name}/infer", content=body, headers={"Inference-Header-Content-Length": str(len(head))}
        )

    response = send(head + b"".join(tails))
    expected = score(api, name, RECORDS[:2])["results"] * copies
    length = int(response.headers["Inference-Header-Content-Length"])
    assert json.loads(response.content[:length])["outputs"][1]["data"] == [each["threshold"] for each in expected]
    actions = b"".join(struct.pack("<I", 4) + each["action"].encode() for each in expected)
    assert response.content[length:] == np.array([each["probability"] for each in expected]).tobytes() + actions
    assert "binary_data_size" in refusal(send(head + b"".join(tails)[:-1]))
    assert "finite" in refusal(send(head + np.float32("inf").tobytes() + b"".join(tails)[4:]))


@pytest.mark.parametrize(
    ("inputs", "says"),
    [
        ([], "none"),
        ([AMOUNT], '"purpose" is absent'),
        ([AMOUNT, AMOUNT, PURPOSE], "one .N."),
        ([AMOUNT | {"data": [1, "much", 3]}, PURPOSE], 'Record 1: "amount" is "much"'),
        ([AMOUNT | {"data": [1, True, 3]}, PURPOSE], 'Record 1: "amount" is true'),
        ([AMOUNT, PURPOSE | {"data": ["car", {}, "car"]}], "Record 1"),
        ([AMOUNT | {"shape": [2**62, 1]}, PURPOSE], "at most"),
        ([AMOUNT | {"shape": [4]}, PURPOSE], "3 values"),
        ([AMOUNT | {"datatype": "FP128"}, PURPOSE], "FP128"),
        ([AMOUNT | {"data": [1], "shape": [1]}, PURPOSE], "one .N."),
        ([tensor("x", "FP64", [1, 2, 3], [1, 3])], '"amount", "purpose"'),
        ([{"name": "amount"}], "shape"),
    ],
    ids=range(12),
)
def test_a_bad_request_names_the_cause(api, policy, name, inputs, says):
    response = infer(api, name, *inputs)
    assert re.search(says, refusal(response, 413 if says == "at most" else 400))


def test_one_tensor_of_numbers(api, fraud, name):
    put(api, name, model=fraud, costs=THREE_ACTIONS)
    expected = score(api, name, [{"risk": 2.5, "amount": 80}, {"risk": -1, "amount": 5}])["results"]
    for data in ([2.5, 80.0, -1.0, 5.0], [2.5, 80, -1, 5]):
        found = results_of(ok(infer(api, name, tensor("input-0", "FP64", data, [2, 2]))))
        assert [each | {"threshold": None} for each in found] == expected
    assert results_of(ok(infer(api, name, tensor("input-0", "FP64", [], [0, 2])))) == []


def test_decisions_are_stored_and_replayed_across_both_routes(api, fraud, name):
    put(api, name, model=fraud, costs=THREE_ACTIONS, id_field="ref", keep_records=True)
    inputs = [tensor("risk", "FP32", [3, -1]), tensor("amount", "INT64", [500, 20]), tensor("ref", "INT64", [1, 2])]
    assert '"action"?' in refusal(infer(api, name, *inputs, outputs=[{"name": "actions"}]))
    [first] = score(api, name, [{"risk": 3, "amount": 500, "ref": 1}])["results"]
    ok(api.patch(f"/v1/policies/{name}", json={"prior": 0.001}))
    replayed, new = results_of(ok(infer(api, name, *inputs)))
    assert replayed | {"threshold": None} == first | {"replayed": True, "revision": 1}
    assert (new["id"], new["replayed"], new["revision"]) == ("2", False, 2)
    assert ok(api.get(f"/v1/policies/{name}/decisions/2"))["record"] == {"risk": -1, "amount": 20, "ref": 2}
