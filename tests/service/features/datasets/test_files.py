"""One reader behind every route: a file in any format, bare or in a form, gives the clean file's result."""

import gzip
import io
import json

import polars as pl
import pytest

from breakeven.tables.write import write_table
from tests.support.loans import RECORD, loans, ok, problem, put, score, train

ROWS = loans(40, seed=9).with_row_index("id")
FILES = {kind: write_table(ROWS, kind) for kind in ("csv", "tsv", "xlsx", "parquet", "arrow", "json", "jsonl")}
READERS = {
    "text/csv": pl.read_csv,
    "text/tab-separated-values": lambda file: pl.read_csv(file, separator="\t"),
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": lambda file: pl.read_excel(
        file, columns=["probability"]
    ),
    "application/vnd.apache.parquet": pl.read_parquet,
    "application/vnd.apache.arrow.stream": pl.read_ipc_stream,
    "application/json": pl.read_json,
    "application/x-ndjson": pl.read_ndjson,
}


def probabilities(response):
    assert response.status_code == 200, response.text
    return READERS[response.headers["content-type"].partition(";")[0]](io.BytesIO(response.content))["probability"]


@pytest.mark.parametrize("kind", FILES)
def test_every_format_bare_packed_or_in_a_form(api, name, kind):
    path = f"/v1/policies/{name}"
    put(api, name, model="loans", costs={"ratio": 20}, id_field="id")
    expected = pytest.approx([each["probability"] for each in score(api, name, ROWS.to_dicts())["results"]], rel=1e-14)
    ok(api.put(f"/v1/datasets/{name}", content=FILES["csv"]), 201)
    labels = write_table(ROWS.select("id", label="defaulted"), kind)
    for send in (lambda data: {"content": gzip.compress(data)}, lambda data: {"files": {"file": ("any.bin", data)}}):
        ok(api.put(f"/v1/datasets/{name}", **send(FILES[kind])), 200)
        assert probabilities(api.post(f"{path}/score", **send(FILES[kind]))).to_list() == expected
        report = ok(api.post(f"{path}/outcomes", **send(labels)))
        assert report["recorded"] + report["unchanged"] == len(ROWS)


def test_records_may_be_a_bare_list_packed_or_of_no_stated_type(api, policy, name):
    expected = score(api, name, [RECORD])
    body = json.dumps({"records": [RECORD]}).encode()
    as_json = {"Content-Type": "application/json"}
    for request in (
        {"json": [RECORD]},
        {"json": {"records": [{" AMOUNT": 900, "Purpose": "CAR"}]}},
        {"content": gzip.compress(body), "headers": as_json | {"Content-Encoding": "gzip"}},
        {"content": b"\xef\xbb\xbf" + body, "headers": as_json},
        {"content": body, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"files": {"file": body}},
    ):
        assert ok(api.post(f"{policy}/score", **request)) == expected
    ok(api.patch(policy, json={"absent_is_missing": True}))
    assert score(api, name, [{"AMOUNT": 900, "purpose": "car"}])["results"] == expected["results"]
    problem(api.post(f"{policy}/score", json={"records": [{"AMOUNT": 9, "Amount": 1}]}), 422)
    bomb = gzip.compress(body + b" " * 2**23)
    problem(api.post(f"{policy}/score", content=bomb, headers=as_json), 413, "too_large")


def test_a_form_has_one_file(api, name):
    path = f"/v1/datasets/{name}"
    file = {"file": FILES["csv"]}
    assert "in the URL" in problem(api.put(path, files=file, data={"decimal": "comma"}), 422)["detail"]
    whole = api.build_request("PUT", path, files=file)
    cut = api.put(path, content=whole.read()[:-200], headers={"Content-Type": whole.headers["Content-Type"]})
    assert "cut short" in problem(cut, 422)["detail"]


def test_empty_rows_get_no_decision_and_are_mentioned(api, policy):
    clean, messy = (
        pl.read_csv(api.post(f"{policy}/score", content=f"amount,purpose\n1,car\n{gap},car\n{gap}").content)
        for gap in ("", ",\n , \n")
    )
    assert messy.drop("warning").equals(clean.drop("warning"))
    assert messy["warning"].to_list() == [None, "An empty row above this one was left out."]


def test_a_ragged_row_can_be_reported_alone(api, policy):
    response = api.post(f"{policy}/score?on_error=report", content="amount,purpose\n1,car\n,\n2\n3,car\n")
    assert [bool(each) for each in pl.read_csv(response.content)["error"]] == [False, True, False]


@pytest.mark.sqlite_only
def test_another_spelling_of_a_file_gives_the_same_decisions(api, name):
    clean = loans().with_columns(owner=pl.int_range(1500) % 3 == pl.col("defaulted"))
    messy = clean.with_columns(
        purpose=pl.when(pl.int_range(1500) % 2 == 0)
        .then(pl.col("purpose").str.to_uppercase())
        .otherwise(" " + pl.col("purpose")),
        defaulted=pl.col("defaulted").replace_strict({0: "No", 1: "YES"}),
        owner=pl.when("owner").then(pl.Series(["yes", "TRUE", "1"] * 500)).otherwise(pl.lit("no")),
    ).rename(str.upper)
    answers = []
    for suffix, data in (
        ("a", clean.write_csv()),
        ("b", messy.write_csv(separator=";", decimal_comma=True).encode("utf-16")),
    ):
        ok(api.put(f"/v1/datasets/{name}{suffix}", content=data), 201)
        train(api, name + suffix, dataset=name + suffix, target="defaulted", effort="fast")
        put(api, name + suffix, model=name + suffix, costs={"ratio": 20})
        answers.append(
            score(api, name + suffix, [RECORD | {"owner": each} for each in (1, 1.0, "1", True, "no")])["results"]
        )
    ok(api.put(f"/v1/datasets/{name}a", content=data), 200)
    problem(api.put(f"/v1/datasets/{name}a", content=clean.with_columns(~pl.col("owner")).write_csv()), 409)
    assert answers[0] == answers[1] and answers[0][:3] == answers[0][1:4] and answers[0][3] != answers[0][4]
