"""A model with text, through every way to score and to study it."""

import unicodedata

import polars as pl
import pytest

from tests.support.claims import claims
from tests.support.loans import ok, problem, put, score, train, upload

RECORD = {"remarks": "La voiture est Brûlée hier", "garage": "new name express", "amount": 400}
COSTS = {"ratio": 5}


@pytest.fixture(scope="module")
def api(server):
    assert [column["type"] for column in upload(server, "claims", claims())["columns"]] == [
        *("text", "text", "number", "category", "number")
    ]
    version = train(server, "claims", dataset="claims", target="fraud", effort="fast")
    assert [feature["type"] for feature in version["features"]] == ["text", "text", "number"]
    put(server, "claims", model="claims", costs=COSTS)
    return server


def probabilities(answer):
    return [result["probability"] for result in answer["results"]]


def test_every_way_to_score_gives_the_same(api, client, tmp_path):
    odd = pl.DataFrame({"remarks": [None, "n/a", "1234", 'a "b",\nc' * 900], "garage": ["x", None, "y", "z"]})
    frame = pl.concat([claims(30, seed=1).drop("fraud", "reference"), odd], how="diagonal")
    records = frame.to_dicts()
    answer = score(api, "claims", records)
    expected = probabilities(answer)
    assert answer["warnings"] == []

    respelled = [
        {"REMARKS": each["remarks"] and unicodedata.normalize("NFD", each["remarks"].upper())}
        | {"garage": each["garage"], "amount": each["amount"]}
        for each in records
    ]
    assert probabilities(score(api, "claims", respelled)) == expected
    table = api.post("/v1/policies/claims/score", content=frame.write_csv(), headers={"Content-Type": "text/csv"})
    assert pl.read_csv(table.content)["probability"].to_list() == expected
    assert client.policy("claims").score(frame)["probability"].to_list() == expected

    inputs = [
        {"name": each["name"], "datatype": each["datatype"], "shape": [len(frame)], "data": list(frame[each["name"]])}
        for each in ok(api.get("/v2/models/claims"))["inputs"]
    ]
    inferred = ok(api.post("/v2/models/claims/infer", json={"inputs": inputs, "outputs": [{"name": "probability"}]}))
    assert inferred["outputs"][0]["data"] == expected

    local = client.policy("claims").download()
    frame.write_parquet(tmp_path / "in.parquet")
    local.score_files(tmp_path / "in.parquet", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["probability"].to_list() == expected

    export = api.get("/v1/models/claims/versions/1/export").content
    ok(api.post("/v1/models/claims-copy/imports?wait=true", content=export), 201)
    put(api, "claims-copy", model="claims-copy", costs=COSTS)
    assert probabilities(score(api, "claims-copy", records)) == expected


def test_reasons_name_the_words(api):
    [result] = score(api, "claims", [RECORD], "?explain=true")["results"]
    words = {reason["feature"]: reason.get("words") for reason in result["reasons"]}
    assert words["remarks"] == ["Brûlée"] and words["garage"] == ["express"] and len(words) == len(result["reasons"])
    body = pl.DataFrame([RECORD]).write_csv()
    table = api.post("/v1/policies/claims/score?explain=true", content=body, headers={"Content-Type": "text/csv"})
    assert "(words: Brûlée)" in pl.read_csv(table.content)["reasons"][0]
    features = ok(api.get("/v1/models/claims/versions/1/features"))["features"]
    assert [(each["name"], each["typical"] is None) for each in features] == [
        *(("remarks", True), ("garage", True), ("amount", False))
    ]


def test_no_value_has_no_words(api):
    records = [RECORD | {"remarks": missing} for missing in (None, "n/a", "NaN", "null", "NA")]
    for result in score(api, "claims", records, "?explain=true")["results"]:
        assert [reason["words"] for reason in result["reasons"] if reason["feature"] == "remarks"] == [[]]


def test_a_list_is_no_text(api):
    refused = api.post("/v1/policies/claims/score", json={"records": [RECORD | {"remarks": ["a"]}]})
    assert problem(refused, 422)["errors"][0]["pointer"] == "/records/0/remarks"


def test_a_repeat_with_other_text_is_another_record(api, name):
    put(api, name, model="claims", costs=COSTS, id_field="id", keep_records=True)
    path = f"/v1/policies/{name}"
    record = RECORD | {"id": "a", "remarks": "ЖЖ"}
    assert not score(api, name, [record])["results"][0]["replayed"]
    body = pl.DataFrame([record | {"remarks": "жж"}, RECORD | {"id": "b"}]).write_csv()
    table = api.post(f"{path}/score", content=body, headers={"Content-Type": "text/csv"})
    assert pl.read_csv(table.content)["replayed"].to_list() == [True, False]
    # The model knows neither text, and so gives both one score.
    problem(api.post(f"{path}/score", json={"records": [record | {"remarks": "ШШ"}]}), 409)

    assert ok(api.get(f"{path}/decisions/b"))["record"]["remarks"] == RECORD["remarks"]
    ok(api.post(f"{path}/outcomes", json={"outcomes": [{"id": "a", "label": 0}, {"id": "b", "label": 1}]}))
    columns = ok(api.post(f"{path}/datasets", json={"name": name}), 201)["columns"]
    assert {"name": "remarks", "type": "text", "missing": 0} in columns
    assert ok(api.get(f"{path}/monitor"))


def test_a_formula_compares_a_text_whole(api, name):
    formula = '1000 if remarks == "urgent" or garage == "x y" else 1'
    put(api, name, model="claims", costs={"false_positive": 1, "false_negative": formula})
    records = [RECORD, RECORD | {"remarks": "URGENT"}, RECORD | {"garage": "x y"}]
    answer = score(api, name, records)
    assert [result["threshold"] for result in answer["results"]] == pytest.approx([0.5, 1 / 1001, 1 / 1001])
    assert probabilities(answer) == probabilities(score(api, "claims", records))
    assert ok(api.post(f"/v1/policies/{name}/evaluation"))
    as_number = {"model": "claims", "costs": {"false_positive": 1, "false_negative": "2 * remarks"}}
    problem(api.put(f"/v1/policies/{name}", json=as_number), 422, "invalid_formula")


def test_evaluation_finds_the_rows_that_were_trained_on(api, name):
    upload(api, name, claims().reverse())
    path = "/v1/models/claims/versions/1/evaluation"
    own, again = (ok(api.post(path, json=body))["metrics"]["auc"] for body in ({}, {"dataset": name}))
    assert again == pytest.approx(own)


def test_rare_cases_of_a_model_of_text_alone_are_refused(api, name):
    train(api, name, dataset="claims", target="fraud", effort="fast", ignore=["garage", "amount"])
    refused = api.post(f"/v1/models/{name}/versions/1/rare-cases?wait=true", json={"costs": COSTS})
    assert '"remarks" (free text)' in problem(refused, 422, "no_features")["detail"]


def test_a_stated_type_holds_and_may_be_corrected(api, name):
    def put_with(types, status):
        answer = api.put(f"/v1/datasets/{name}?types={types}", content=claims(100).write_csv())
        return {column["name"]: column["type"] for column in ok(answer, status)["columns"]}

    assert put_with("remarks:category", 201)["remarks"] == "category"
    assert put_with("amount:number", 200)["remarks"] == "category"
    types = put_with("reference:text,remarks:text", 201)
    assert types["remarks"] == types["reference"] == "text"


def test_a_limited_key_cannot_download_the_hashes_of_words(api, name):
    key = ok(api.post("/v1/keys", json={"name": name, "scopes": ["read"], "policies": ["claims"]}), 201)["key"]
    refused = api.get("/v1/policies/claims/download", headers={"Authorization": f"Bearer {key}"})
    problem(refused, 403, "policy_names_rare_values")
