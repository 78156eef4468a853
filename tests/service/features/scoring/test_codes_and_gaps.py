"""A model with codes and a gap gives the same answers by every way to score."""

import io
import json

import numpy as np
import polars as pl
import pytest

from breakeven import LocalPolicy
from tests.support.loans import ok, put, score, train, upload
from tests.support.shops import FIRST_CARD, sales, visits

pytestmark = pytest.mark.sqlite_only

MODEL = "codes-and-gaps"
RARE_CARD = FIRST_CARD + 5000
NEW_CARD = FIRST_CARD + 5001
RECORDS = [
    {"shop": shop, "card": card, "age": 40, "day": "Monday", "visit": "2026-05-20", "booked": f"2026-05-{day}T09:30:00"}
    for shop, card, day in [(3, RARE_CARD, 20), (3, NEW_CARD, 20), (9999, FIRST_CARD, 10), (None, None, 10)]
]


@pytest.fixture(scope="module")
def version(api):
    frame = sales(2500).with_columns(visits(2500, seed=1).rename({"y": "missed"}))
    is_rare = pl.int_range(pl.len()) < 40
    frame = frame.with_columns(
        card=pl.when(is_rare).then(RARE_CARD - pl.int_range(pl.len()) // 4).otherwise("card"),
        y=pl.max_horizontal("y", "missed", is_rare),
    )
    upload(api, MODEL, frame.drop("missed"))
    trained = train(api, MODEL, dataset=MODEL, target="y", effort="fast", validation="random")
    put(api, MODEL, model=MODEL, costs={"ratio": 5})
    return trained


def probabilities(results):
    return [result["probability"] for result in results]


def test_the_version_says_what_it_derives(api, version):
    assert ["card"] in [code["columns"] for code in version["codes"]]
    assert version["gaps"] == [{"start": "booked", "end": "visit", "whole_days": True}]
    features = ok(api.get(f"/v1/models/{MODEL}/versions/1/features"))["features"]
    importances = {feature["name"]: feature["importance"] for feature in features}
    assert list(importances) == list(RECORDS[0])
    assert min(importances["visit"], importances["booked"]) > 3 * importances["day"]


def test_every_way_to_score_agrees_and_none_warns_of_a_new_code(api, version, tmp_path):
    answer = score(api, MODEL, RECORDS)
    expected = probabilities(answer["results"])
    assert answer["warnings"] == []

    as_text = [{name: value and str(value) for name, value in record.items()} for record in RECORDS]
    assert probabilities(score(api, MODEL, as_text)["results"]) == expected

    frame = pl.DataFrame(RECORDS)
    parquet = io.BytesIO()
    frame.write_parquet(parquet)
    for content, media_type, read in [
        (frame.write_csv(), "text/csv", pl.read_csv),
        (parquet.getvalue(), "application/vnd.apache.parquet", pl.read_parquet),
    ]:
        response = api.post(f"/v1/policies/{MODEL}/score", content=content, headers={"Content-Type": media_type})
        scored = read(io.BytesIO(response.content))
        assert scored["probability"].to_list() == expected
        assert "did not see" not in scored.write_csv() + str(response.headers)

    inputs = [
        {"name": name, "shape": [3], "datatype": "INT64" if column.dtype == pl.Int64 else "BYTES", "data": list(column)}
        for name, column in frame.head(3).to_dict().items()
    ]
    outputs = ok(api.post(f"/v2/models/{MODEL}/infer", json={"inputs": inputs}))["outputs"]
    assert next(output["data"] for output in outputs if output["name"] == "probability") == expected[:3]

    file = tmp_path / "policy.breakeven"
    file.write_bytes(api.get(f"/v1/policies/{MODEL}/download").content)
    assert probabilities(LocalPolicy.load(file).score(RECORDS)["results"]) == expected

    monitor = ok(api.get(f"/v1/policies/{MODEL}/monitor"))
    assert '"card"' not in json.dumps(monitor)


def test_a_formula_that_names_a_rare_code_leaves_its_score_alone(api, version, name):
    miss = f'1000 if card == "{RARE_CARD}" else 1'
    put(api, name, model=MODEL, costs={"false_negative": miss, "false_positive": 10})
    results = score(api, name, RECORDS[:2])["results"]
    assert probabilities(results) == probabilities(score(api, MODEL, RECORDS[:2])["results"])
    assert results[0]["probability"] > results[1]["probability"]
    assert [result["action"] for result in results] == ["flag", "pass"]


def test_a_reason_names_both_ends_of_a_gap(api, version):
    same_day, _, long_wait, _ = score(api, MODEL, RECORDS, "?explain=true")["results"]
    gaps = [next(reason for reason in result["reasons"] if "since" in reason) for result in (same_day, long_wait)]
    assert [(gap["since"], gap["feature"], np.sign(gap["effect"])) for gap in gaps] == [
        ("booked", "visit", -1),
        ("booked", "visit", 1),
    ]


def test_an_export_comes_back_the_same(api, version, name):
    export = api.get(f"/v1/models/{MODEL}/versions/1/export").content
    copy = ok(api.post(f"/v1/models/{name}/imports?wait=true", content=export), 201)
    assert [copy[key] for key in ("digest", "codes", "gaps")] == [version[key] for key in ("digest", "codes", "gaps")]
