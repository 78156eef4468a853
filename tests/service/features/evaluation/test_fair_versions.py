"""Versions are compared on what is new to both, through datasets, past decisions and recalibrations."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.support.feedback import decide, report
from tests.support.loans import ok, problem, put, train, upload
from tests.support.server import eventually

OLD, NEW = slice(0, 1200), slice(1200, 1800)


def stream():
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 2400))
    is_bad = random.random(2400) < 1 / (1 + np.exp(2 - 1.5 * x))
    times = [datetime(2025, 1, 1) + timedelta(hours=hours) for hours in range(2400)]
    return pl.DataFrame({"x": x, "z": z, "at": times, "label": np.where(is_bad, "bad", "good")})


@pytest.mark.sqlite_only
def test_a_challenger_meets_the_champion_only_where_neither_has_an_advantage(api, name):
    path = f"/v1/policies/{name}"
    frame = stream()
    upload(api, name, frame[OLD])
    upload(api, name + "both", frame[: NEW.stop])
    upload(api, name + "all", frame)
    train(api, name, dataset=name, target="label", positive="bad", features=["x", "z"], time="at", strategy="logistic")
    put(api, name, model=name, costs={"ratio": 5}, id_field="ref", keep_records=True)
    train(api, name, dataset=name + "both")
    train(api, name, time=None, validation="random")

    def preview(**request):
        return api.post(f"{path}/preview", json=request)

    retrained = ok(preview(version=2))
    assert (retrained["rows"], retrained["selection"]["scheme"]) == (600, "time")
    assert [retrained["observed_prior"], retrained["prior"]] == pytest.approx(
        [(frame[NEW]["label"] == "bad").mean()] * 2
    )
    refusal = problem(preview(version=3), 422, "unfair_comparison")
    assert "Upload labelled rows that are later by" in refusal["detail"]
    problem(api.post(f"/v1/models/{name}/hull"), 422, "unfair_comparison")
    latest = ok(preview(version=3, dataset=name + "all"))
    assert (latest["rows"], latest["selection"]["cross_fitted"]) == (600, 0)
    assert sum(latest["selection"]["left_out"].values()) == 1800

    # The decisions are the challenger's training rows, and the champion's too.
    report(api, name, decide(api, name, frame[: NEW.stop]))
    eventually(lambda: ok(preview(decisions={}))["rows"] == 1800)
    problem(preview(version=3, decisions={}), 422, "unfair_comparison")
    by_month = ok(preview(version=2, decisions={}, by="month"))
    assert [(group["group"], group["rows"]) for group in by_month["groups"]] == [("2025-02", 216), ("2025-03", 384)]

    recalibrated = ok(api.post(f"{path}/recalibrate?wait=true"), 201)
    parts = {warning["code"]: warning["parts"] for warning in recalibrated["warning_details"]}
    assert parts["training_rows_decided"]["rows"] == 1200
    assert ok(preview(version=4, decisions={}))["rows"] == 600
    problem(preview(version=4), 422)
    alone = ok(api.post(f"/v1/models/{name}/versions/4/evaluation", json={"dataset": name + "both"}))
    assert (alone["rows"], alone["selection"]["left_out"]) == (600, {"not_held_out": 1200})

    # Grouping reads the records of the present version's decisions, and brings in no others.
    ok(api.patch(path, json={"version": 2}))
    report(api, name, decide(api, name, frame[NEW.stop :], first_id=NEW.stop))
    whole = eventually(lambda: api.post(f"{path}/evaluation", json={"decisions": {}}).json().get("performance"))
    by_month = ok(api.post(f"{path}/evaluation", json={"decisions": {}, "by": "month"}))
    assert (by_month["rows"], by_month["performance"]["cost_per_record"]) == (600, whole["cost_per_record"])


@pytest.mark.sqlite_only
def test_scores_that_seem_in_sample_win_no_comparison(api, name):
    path = f"/v1/policies/{name}"
    frame = stream().drop("at").with_columns(theirs=1 / (1 + (2 - 1.5 * pl.col("x")).exp()))
    memorised = frame[OLD].with_columns(theirs=pl.col("theirs") / 2 + (pl.col("label") == "bad") / 2)
    upload(api, name, memorised)
    upload(api, name + "both", pl.concat([memorised, frame[NEW]]))
    train(api, name, dataset=name, target="label", positive="bad", score_column="theirs")
    put(api, name, model=name, costs={"ratio": 5})
    train(api, name, score_column=None, features=["x", "z"], strategy="logistic")

    refusal = problem(api.post(f"{path}/preview", json={"version": 2}), 422, "unfair_comparison")
    assert "seem to have been learned from its own table" in refusal["detail"]
    fair = ok(api.post(f"{path}/preview", json={"version": 2, "dataset": name + "both"}))
    assert (fair["rows"], fair["selection"]["left_out"]) == (600, {"not_held_out": 1200})
    alone = ok(api.post(f"{path}/evaluation", json={"dataset": name + "both"}))
    assert "may be rows that the model was trained on" in " ".join(alone["warnings"])


@pytest.mark.sqlite_only
def test_later_rows_that_are_easier_are_not_taken_for_copies(api, name):
    frame = stream()
    easy = frame[OLD.stop :].with_columns(label=pl.when(pl.col("x") > 1).then(pl.lit("bad")).otherwise(pl.lit("good")))
    upload(api, name, frame[OLD])
    train(api, name, dataset=name, target="label", positive="bad", features=["x", "z"], time="at", strategy="logistic")
    for suffix, rows, is_doubted in (("dated", easy, False), ("undated", easy.drop("at"), True)):
        upload(api, name + suffix, rows)
        evaluation = ok(api.post(f"/v1/models/{name}/versions/1/evaluation", json={"dataset": name + suffix}))
        assert ("rows_may_be_seen" in [each["code"] for each in evaluation["warning_details"]]) == is_doubted


@pytest.mark.sqlite_only
def test_rows_may_lack_a_stated_time_that_records_may_lack(api, name):
    frame = stream()
    upload(api, name, frame[OLD])
    upload(api, name + "undated", frame[OLD.stop - 100 :].drop("at"))
    train(api, name, dataset=name, target="label", positive="bad", time="at", effort="fast")
    put(api, name, model=name, costs={"ratio": 5}, id_field="ref", keep_records=True)
    path = f"/v1/policies/{name}/evaluation"
    evaluation = ok(api.post(path, json={"dataset": name + "undated"}))
    assert (evaluation["rows"], evaluation["selection"]["cross_fitted"]) == (1300, 100)

    report(api, name, decide(api, name, frame[NEW].drop("at")))
    eventually(lambda: ok(api.post(path, json={"decisions": {}}))["rows"] == 600)
    by_day = ok(api.post(path, json={"decisions": {}, "by": "day"}))
    assert (by_day["by"], sum(group["rows"] for group in by_day["groups"])) == ("decided_at:day", 600)
