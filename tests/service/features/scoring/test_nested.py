"""Nested objects have the same dotted names in every file, in live records and in the decision log."""

import io
import json

import polars as pl
import pyarrow as pa
import pytest

from breakeven import Client, LocalPolicy
from breakeven.errors import InvalidInput
from tests.support.loans import loans, ok, problem, put, score, train

pytestmark = pytest.mark.sqlite_only

FLAT = loans(600).select(
    pl.int_range(pl.len()).alias("loan.id"),
    pl.col("amount").alias("loan.terms.amount"),
    pl.col("purpose").alias("loan.purpose"),
    "defaulted",
)
NESTED = loans(600).select(
    pl.struct(id=pl.int_range(pl.len()), terms=pl.struct("amount"), purpose="purpose", tags=pl.lit(["new"])).alias(
        "loan"
    ),
    "defaulted",
)
COSTS = {"false_positive": 100, "false_negative": "500 if missing(loan.terms.amount) else loan.terms.amount"}


def written(frame, file_format):
    file = io.BytesIO()
    getattr(frame, f"write_{file_format}")(file)
    return file.getvalue()


def probabilities(api, records, policy="nested"):
    return [result["probability"] for result in score(api, policy, records)["results"]]


@pytest.fixture(scope="session")
def expected(api):
    """The probabilities of the flat records, under the policy `nested`, whose dataset was nested."""
    dataset = ok(api.put("/v1/datasets/nested", content=written(NESTED, "ndjson")), 201)
    assert [column["name"] for column in dataset["columns"]] == FLAT.columns
    assert [warning["parts"] for warning in dataset["warning_details"]] == [{"columns": ["loan.tags"]}]
    train(api, "nested", dataset="nested", target="defaulted", ignore=["loan.id"], effort="fast")
    put(api, "nested", model="nested", costs=COSTS)
    return probabilities(api, FLAT.to_dicts())


@pytest.mark.parametrize("file_format", ["json", "ndjson", "parquet", "ipc"])
def test_every_format_is_the_flat_table(api, expected, file_format):
    content = written(NESTED, file_format)
    ok(api.put("/v1/datasets/nested", content=content), 200)
    with Client(str(api.base_url)) as client:
        assert client.policy("nested").score(content)["probability"].to_list() == expected


def test_records_and_frames_are_scored_as_the_flat_ones(api, expected, tmp_path):
    assert probabilities(api, NESTED.to_dicts()) == expected
    (tmp_path / "nested.policy").write_bytes(api.get("/v1/policies/nested/download").content)
    local = LocalPolicy.load(tmp_path / "nested.policy")
    for frame in (NESTED, NESTED.to_pandas(), NESTED.to_arrow()):
        assert pl.DataFrame(local.score(frame))["probability"].to_list() == expected
    (tmp_path / "loans.jsonl").write_bytes(written(NESTED, "ndjson"))
    local.score_files(tmp_path / "loans.jsonl", tmp_path / "out.parquet", keep=["loan.terms"])
    results = pl.read_parquet(tmp_path / "out.parquet")
    assert results["probability"].to_list() == expected
    assert "loan.terms.amount" in results.columns


@pytest.mark.parametrize(
    "record",
    [
        {"loan": {"terms": None, "purpose": "car"}},
        {"Loan": {"TERMS": {"amount": None}, "purpose": "car"}},
        {"loan.terms": {"amount": None}, "loan": {"purpose": "car"}},
        {"loan": None, "loan.purpose": "car"},
    ],
)
def test_a_null_object_has_no_values(api, expected, record):
    flat = probabilities(api, [{"loan.terms.amount": None, "loan.purpose": "car"}])
    assert probabilities(api, [record]) == flat
    answer = api.post("/v1/policies/nested/score", content=f"{json.dumps(record)}\n" * 2)
    assert pl.read_ndjson(answer.content)["probability"].to_list() == flat * 2


def test_an_absent_field_is_refused_or_missing_as_the_policy_says(api, expected, name):
    record = {"loan": {"terms": {"amount": 900}}}
    refusal = problem(api.post("/v1/policies/nested/score", json={"records": [record]}), 422)
    assert '"loan.purpose" is absent' in refusal["detail"]
    put(api, name, model="nested", costs=COSTS, absent_is_missing=True)
    flat = {"loan.terms.amount": 900, "loan.purpose": None}
    assert probabilities(api, [record], name) == probabilities(api, [flat])
    objects = b'{"loan": {"terms": {"amount": {"value": 900}}, "purpose": "car"}}\n' * 2
    problem(api.post(f"/v1/policies/{name}/score", content=objects), 422, "nested_column")


def test_a_nested_id_identifies_a_decision_whose_record_is_kept_as_sent(api, expected, name):
    put(api, name, model="nested", costs=COSTS, id_field="loan.id", keep_records=True)
    records = NESTED.drop("defaulted").to_dicts()
    score(api, name, records)
    assert ok(api.get(f"/v1/policies/{name}/decisions/7"))["record"] == records[7]
    assert score(api, name, [FLAT.row(7, named=True)])["results"][0]["replayed"]
    outcomes = [{"id": row["loan.id"], "label": row["defaulted"]} for row in FLAT.to_dicts()]
    ok(api.post(f"/v1/policies/{name}/outcomes", json={"outcomes": outcomes}))
    preview = ok(api.post(f"/v1/policies/{name}/preview", json={"decisions": {}, "prior": 0.1}))
    assert preview["rows"] == len(records)
    whole_object = {"name": name, "more_fields": ["loan.terms"]}
    problem(api.post(f"/v1/policies/{name}/datasets", json=whole_object), 422, "nested_column")


LOAN = {"terms": {"amount": 900}, "purpose": "car"}
FLAT_LOAN = {"loan.terms.amount": 900, "loan.purpose": "car"}


@pytest.fixture(scope="session")
def lenient(api, expected, tmp_path_factory):
    """The policy `lenient`, downloaded. It takes an absent field for missing, so a field that is lost is no error."""
    put(api, "lenient", model="nested", costs=COSTS, absent_is_missing=True)
    path = tmp_path_factory.mktemp("nested") / "lenient.policy"
    path.write_bytes(api.get("/v1/policies/lenient/download").content)
    return LocalPolicy.load(path)


@pytest.mark.parametrize(
    ("records", "flat"),
    [
        ([{"loan": LOAN, "items": [{"sku": 1}, {"sku": 2}]}], [FLAT_LOAN]),
        ([{"loan": LOAN}], [FLAT_LOAN]),
        ([{"loan": LOAN}, {"loan": []}], [FLAT_LOAN, {}]),
        ([{"loan": LOAN}, FLAT_LOAN], [FLAT_LOAN] * 2),
        ([{"loan": LOAN}, {"Loan": LOAN}], [FLAT_LOAN] * 2),
        ([{"loan": LOAN}, {"loan": {"Terms": {"amount": 900}, "PURPOSE": "car"}}], [FLAT_LOAN] * 2),
        ([{"loan": LOAN}, {"loan": {"terms.amount": 900, "purpose": "car"}}], [FLAT_LOAN] * 2),
        ([{"loan": LOAN}, {"loan": LOAN | dict.fromkeys(map(str, range(600)), 1)}], [FLAT_LOAN] * 2),
        ([{"loan": {"purpose": "car"}}, {"loan": None}], [{"loan.purpose": "car"}, {}]),
    ],
    ids=["list", "alone", "list for object", "flat", "case", "inner case", "dotted key", "map", "optional"],
)
def test_no_field_is_lost_in_any_way_of_scoring(api, lenient, tmp_path, records, flat):
    wanted = probabilities(api, flat, "lenient")
    assert probabilities(api, records, "lenient") == wanted
    lines = "".join(f"{json.dumps(record)}\n" for record in records).encode()
    answer = api.post("/v1/policies/lenient/score", content=lines, headers={"Content-Type": "application/x-ndjson"})
    assert pl.read_ndjson(answer.content)["probability"].to_list() == wanted
    assert lenient.score(lines)["probability"].to_list() == wanted
    (tmp_path / "loans.jsonl").write_bytes(lines)
    lenient.score_files(tmp_path / "loans.jsonl", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["probability"].to_list() == wanted


def test_a_field_in_an_arrow_map_is_refused_and_not_missing(lenient):
    terms = pa.array([[("amount", 900)]], pa.map_(pa.string(), pa.int64()))
    with pytest.raises(InvalidInput, match="holds lists, maps or bytes"):
        lenient.score(pa.table({"loan.terms": terms, "loan.purpose": ["car"]}))


def test_backticks_around_part_of_a_name_are_explained(api, expected, name):
    policy = {"model": "nested", "costs": {"false_positive": 1, "false_negative": "loan.`terms`.amount"}}
    assert "whole dotted name" in problem(api.put(f"/v1/policies/{name}", json=policy), 422)["detail"]


@pytest.mark.parametrize(("terms", "warnings"), [({"amout": 900}, 1), ({"rate": 12}, 0), ({}, 0)])
def test_a_sibling_of_an_absent_field_is_no_misspelling(api, lenient, terms, warnings):
    for purpose in ("purpose", "PURPOSE"):
        assert len(score(api, "lenient", [{"loan": {"terms": terms, purpose: "car"}}])["warnings"]) == warnings
