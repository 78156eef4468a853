"""A version remembers how its columns were written, on every way in."""

import gzip
import io
import json

import polars as pl
import pytest

from breakeven import Client, LocalPolicy
from tests.support.loans import ok, problem, put, score, train
from tests.support.spellings import written_loans
from tests.support.stored_format import FIXTURES

CLEAN, CELLS = written_loans(600, seed=0)
COSTS = {"false_positive": 100, "false_negative": "amount"}
RECORD = {"bureau": 600, "rate": 0.075, "day": "2026-02-03", "amount": 900}


def as_file(cells):
    return cells.write_csv(separator=";").encode()


@pytest.fixture(scope="session")
def written(api):
    """A model and a policy of that name. The amount is no feature, and only the costs read it."""
    ok(api.put("/v1/datasets/written?missing=-999", content=as_file(CELLS)), 201)
    train(api, "written", dataset="written", target="defaulted", ignore=["amount"], effort="fast")
    put(api, "written", model="written", costs=COSTS)
    return "written"


@pytest.fixture(scope="session")
def expected(api, written):
    return costs_of(score(api, written, CLEAN.to_dicts()))


@pytest.fixture
def remote(api, written):
    with Client(str(api.base_url)) as client:
        yield client.policy(written)


def costs_of(answer):
    return [result["expected_cost"] for result in answer["results"]]


def post_file(api, policy, data, query=""):
    return api.post(f"/v1/policies/{policy}/score{query}", content=data, headers={"Content-Type": "text/csv"})


def infer(api, policy, frame):
    inputs = [
        {
            "name": column.name,
            "datatype": "BYTES" if column.dtype == pl.String else "FP64",
            "shape": [len(column)],
            "data": column.to_list(),
        }
        for column in frame
    ]
    return api.post(f"/v2/models/{policy}/infer", json={"inputs": inputs})


def output(response, name):
    return next(each["data"] for each in ok(response)["outputs"] if each["name"] == name)


@pytest.mark.sqlite_only
def test_records_tables_and_tensors_get_the_clean_answers(api, written, expected):
    sentinels = CLEAN.with_columns(pl.col("bureau").fill_null(-999))
    for frame in (CELLS, sentinels):
        assert costs_of(score(api, written, frame.to_dicts())) == expected
        assert output(infer(api, written, frame), "expected_cost") == expected
    for data, rows in ((as_file(CELLS), 600), (as_file(CELLS[:1]), 1), (sentinels.write_csv(), 600)):
        assert pl.read_csv(post_file(api, written, data).content)["expected_cost"].to_list() == expected[:rows]


def test_so_do_the_clients_chunks_a_downloaded_policy_and_bulk_scoring(remote, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("breakeven.client.chunks.CHUNK_ROWS", 250)
    monkeypatch.setattr("breakeven.client.chunks.WHOLE_FILE_BYTES", 0)
    local = LocalPolicy(remote.download().to_bytes())
    assert costs_of(local.score(CELLS.to_dicts())) == expected
    for cells in (CELLS, CELLS[:1]):
        (tmp_path / "in.csv").write_bytes(as_file(cells))
        local.score_files(tmp_path / "in.csv", tmp_path / f"{len(cells)}.parquet")
        answers = [
            pl.read_parquet(tmp_path / f"{len(cells)}.parquet"),
            remote.score(as_file(cells)),
            remote.score(cells),
        ]
        for answer in answers:
            assert answer["expected_cost"].to_list() == expected[: len(cells)]

    odd = CELLS[:4].with_columns(
        rate=pl.Series(["750,5%", "7,5", "0,075", "1%"]), amount=pl.Series(["9 €"] * 3 + ["¥9"])
    )
    answer = remote.score(as_file(odd), on_error="report")
    assert answer["error"].is_not_null().to_list() == [False, True, False, True]
    assert answer["expected_cost"].equals(local.score(as_file(odd), on_error="report")["expected_cost"])


@pytest.mark.parametrize("change", [{"rate": 7.5}, {"amount": "¥9000"}], ids=str)
def test_a_value_in_other_units_is_refused(api, written, change):
    frame = pl.DataFrame([RECORD | change])
    problem(api.post(f"/v1/policies/{written}/score", json={"records": frame.to_dicts()}), 422, "invalid_record")
    assert "as in training" in problem(post_file(api, written, frame.write_csv()), 422)["detail"]
    assert "as in training" in ok(infer(api, written, frame), 400)["error"]


def test_a_percentage_where_training_had_none_is_warned_of(api, policy, name):
    warnings = pl.read_csv(post_file(api, name, "amount,purpose\n5%,car\n,car\n").content)["warning"]
    assert "hundredths" in warnings[0] and warnings[1] is None


def test_a_formula_may_compare_with_a_sentinel_or_any_fraction(api, written, name):
    costs = {"false_positive": 1, "false_negative": "1e9 if amount > -999 and rate < 50 else 0"}
    put(api, name, model=written, costs=costs)
    assert score(api, name, [RECORD])["results"][0]["action"] == "flag"


def test_an_export_keeps_it_in_a_format_that_older_releases_refuse(api, written, expected, name):
    def format_of(path):
        return json.loads(gzip.decompress(api.get(path).content))["format"]

    ok(api.post(f"/v1/models/{name}-old/imports", content=(FIXTURES / "format-1/model.breakeven").read_bytes()), 201)
    assert format_of(f"/v1/models/{name}-old/versions/1/export") == 1
    assert format_of(f"/v1/models/{written}/versions/1/export") == 2
    export = api.get(f"/v1/models/{written}/versions/1/export").content
    version = ok(api.post(f"/v1/models/{name}/imports", content=export), 201)
    assert version["features"][1]["notation"]["unit"] == "%"
    put(api, name, model=name, costs=COSTS)
    assert costs_of(score(api, name, CELLS.to_dicts())) == expected


def test_it_holds_for_a_dataset_that_the_version_is_evaluated_on(api, written, name):
    clean, cells = written_loans(300, seed=1)

    def evaluate(suffix, data):
        ok(api.put(f"/v1/datasets/{name}{suffix}", content=data), 201)
        return api.post(f"/v1/policies/{written}/evaluation", json={"dataset": name + suffix})

    assert ok(evaluate("a", as_file(cells)))["performance"] == ok(evaluate("b", clean.write_csv()))["performance"]
    in_yen = cells.with_columns(pl.col("amount").str.replace("€", "¥"))
    problem(evaluate("c", as_file(in_yen)), 422, "mixed_units")


def test_kept_records_make_a_dataset_in_the_same_notation(api, written, name):
    put(api, name, model=written, costs=COSTS, id_field="ref", keep_records=True)
    score(api, name, CELLS[:60].with_row_index("ref").to_dicts())
    outcomes = CLEAN[:60].with_row_index("id").select("id", label="defaulted").to_dicts()
    ok(api.post(f"/v1/policies/{name}/outcomes", json={"outcomes": outcomes}))
    dataset = ok(api.post(f"/v1/policies/{name}/datasets", json={"name": name}), 201)
    columns = {column["name"]: column for column in dataset["columns"]}
    assert columns["bureau"]["missing"] == CLEAN[:60]["bureau"].null_count() > 0
    assert (columns["rate"]["notation"]["unit"], columns["amount"]["notation"]["unit"]) == ("%", "€")


def test_a_misspelt_field_is_warned_of_where_absent_is_missing(api, policy, name):
    ok(api.patch(policy, json={"absent_is_missing": True}))
    frame = pl.DataFrame({"amout": [9000.0], "purpose": ["car"]})
    answers = [
        score(api, name, frame.to_dicts())["warnings"],
        pl.read_csv(io.BytesIO(post_file(api, name, frame.write_csv()).content))["warning"][0],
        ok(infer(api, name, frame))["parameters"]["warnings"],
    ]
    assert all("amout" in str(warnings) and "amount" in str(warnings) for warnings in answers)
    assert score(api, name, [{"purpose": "car", "note": 1}])["warnings"] == []
