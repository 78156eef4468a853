"""Outcomes find their decisions, however their ids were spelled on the way."""

import csv
import gzip
import io

import polars as pl

from breakeven.tables.write import write_table
from tests.support.loans import RECORD, ok, problem, put, score

IDS = ["-X9v", "+49 171", "=1", "'=1", "''=1", "'tis", "@me", "-12"]
CSV = {"Content-Type": "text/csv"}


def decide(api, name, ids):
    put(api, name, model="loans", costs={"ratio": 20}, id_field="ref")
    score(api, name, [RECORD | {"ref": ref} for ref in ids])
    return f"/v1/policies/{name}"


def outcomes_of(api, path):
    return {decision["id"]: decision["outcome"] for decision in ok(api.get(f"{path}/decisions"))["items"]}


def test_an_export_and_an_answer_can_be_sent_back(api, name):
    path = decide(api, name, IDS)
    written_ids = [row["id"] for row in csv.DictReader(io.StringIO(api.get(f"{path}/decisions.csv").text))]
    assert set(written_ids) == {ref if ref in ("'tis", "-12") else f"'{ref}" for ref in IDS}

    body = pl.DataFrame({"id": written_ids, "label": [ref == "'=1" for ref in written_ids]}).write_csv()
    assert ok(api.post(f"{path}/outcomes", content=body))["recorded"] == len(IDS)
    assert outcomes_of(api, path) == dict.fromkeys(IDS, "0") | {"=1": "1"}

    records = pl.DataFrame([RECORD | {"ref": ref} for ref in written_ids]).write_csv()
    answer = pl.read_csv(api.post(f"{path}/score?keep=ref", content=records, headers=CSV).content)
    assert answer["replayed"].all()
    assert answer["ref"].to_list() == written_ids


def test_an_apostrophe_that_was_kept_or_meant_finds_the_decision(api, name):
    path = decide(api, name, ["-X9v", "+49 171", "'=1"])
    ok(api.post(f"{path}/outcomes", json={"outcomes": [{"id": "'-X9v", "label": 1}]}))
    ok(api.post(f"{path}/outcomes", json=[{"ref": "'+49 171", "label": 1}]))
    assert ok(api.post(f"{path}/outcomes", content="id,label\n'=1,1\n'=2,1\n"))["unknown_ids"] == ["=2"]
    assert set(outcomes_of(api, path).values()) == {"1"}


def test_a_label_and_a_target_must_agree(api, name):
    path = decide(api, name, [1, 2])
    for second_row in ("2,0,1", "2,,1", "2,1,", "2,vip,1"):
        response = api.post(f"{path}/outcomes", content=f"ref,label,defaulted\n1,1,1\n{second_row}\n")
        assert problem(response, 422, "ambiguous_label")["errors"][0]["pointer"] == "/outcomes/1/label"
    assert set(outcomes_of(api, path).values()) == {None}
    assert ok(api.post(f"{path}/outcomes", content="ref,label,defaulted\n1,yes,1\n2,0,0\n"))["recorded"] == 2
    refusal = problem(api.post(f"{path}/outcomes", content="ref,label\n1,1\n,1\n"), 422, "invalid_record")
    assert refusal["errors"][0]["pointer"] == "/outcomes/1/id"


def test_an_id_is_read_alike_everywhere(api, name):
    path = decide(api, name, ["12", "12-b", "13"])
    assert ok(api.get(f"{path}/decisions/%2012.0"))["id"] == "12"
    assert [each["id"] for each in ok(api.get(f"{path}/decisions?cursor=12.0"))["items"]] == ["12-b", "13"]
    ok(api.delete(f"{path}/decisions/12.0"), 204)
    problem(api.get(f"{path}/decisions/12"), 404)

    ok(api.patch(f"{path}?accept_new_fields=true", json={"id_field": ["ref", "month"]}))
    score(api, name, [RECORD | {"ref": "a,b", "month": 3}, RECORD | {"ref": 12, "month": 3}])
    assert ok(api.get(f"{path}/decisions/a%5C,b,3.0"))["id"] == "a\\,b,3"
    assert ok(api.post(f"{path}/outcomes", json={"outcomes": [{"id": "12.0, 3", "label": 1}]}))["recorded"] == 1
    ok(api.delete(f"{path}/decisions/12.0,3.0"), 204)


def test_an_id_as_csv_writes_it_is_looked_up_and_erased(api, name):
    path = decide(api, name, ["-X9v", "=1", "'=1"])
    assert ok(api.get(f"{path}/decisions/'=1"))["id"] == "'=1"
    assert ok(api.get(f"{path}/decisions/'-X9v"))["id"] == "-X9v"
    ok(api.delete(f"{path}/decisions/'-X9v"), 204)
    assert outcomes_of(api, path).keys() == {"=1", "'=1"}


def test_each_of_several_id_fields_may_keep_its_apostrophe(api, name):
    put(api, name, model="loans", costs={"ratio": 20}, id_field=["shop", "ref"])
    score(api, name, [RECORD | {"shop": shop, "ref": "-X9v"} for shop in ("a", "=b", "-5")])
    ids = [["a", "'-X9v"], ["'=b", "'-X9v"], "'-5,-X9v"]
    outcomes = [{"id": decision_id, "label": 1} for decision_id in ids]
    assert ok(api.post(f"/v1/policies/{name}/outcomes", json={"outcomes": outcomes}))["recorded"] == 3


def test_a_small_file_of_outcomes_cannot_become_large(api, name):
    path = decide(api, name, ["12"])
    many_rows = write_table(pl.select(id=pl.repeat(12, 2_500_001), label=1), "parquet")
    problem(api.post(f"{path}/outcomes", content=many_rows), 413, "too_many_rows")
    over_the_limit_on_a_body = gzip.compress(b'{"outcomes": []}'.ljust(5 * 2**20))
    problem(api.post(f"{path}/outcomes", content=over_the_limit_on_a_body), 413, "too_large")
