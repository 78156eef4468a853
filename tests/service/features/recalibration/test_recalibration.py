"""Recalibrating a version to its policy's outcomes."""

import time

import lightgbm
import numpy as np
import polars as pl
import pytest
from sqlalchemy import text

from tests.support.feedback import at_rate, decide, decide_while_exploring, monitor, report
from tests.support.loans import ok, problem, put, train, upload
from tests.support.payments import payments

DAYS = 20
DAILY_ROWS = 400


def decide_at(shared, api, name, frame, seconds_ago, **settings):
    """Trains a model, and decides the payments as if that long ago."""
    upload(api, name, payments(2000, 5))
    train(api, name, dataset=name, target="label", features=["risk"], effort="fast")
    put(api, name, model=name, costs={"ratio": 10}, id_field="ref", **settings)
    decided = decide(api, name, frame)
    moments = ((time.time() - seconds_ago) * 1e6).astype(np.int64).tolist()
    statement = (
        "UPDATE decisions SET decided_at = :at WHERE id = :id "
        "AND log_id = (SELECT log_id FROM policies WHERE name = :name)"
    )
    with shared.database() as database, database.write() as session:
        session.execute(text(statement), [{"at": at, "id": str(id), "name": name} for id, at in enumerate(moments)])
    return decided


def decide_daily(shared, api, name, rates, **settings):
    """Decides a day's payments at each of the `rates`, up to now. They get their `days_ago`."""
    days = [at_rate(rate, DAILY_ROWS, day).sample(fraction=1, shuffle=True, seed=0) for day, rate in enumerate(rates)]
    days_ago = np.linspace(len(rates), 0, len(rates) * DAILY_ROWS)
    decided = decide_at(shared, api, name, pl.concat(days), days_ago * 86400, **settings)
    return decided.with_columns(days_ago=days_ago)


def recalibrate(api, name):
    return ok(api.post(f"/v1/policies/{name}/recalibrate?wait=true"), 201)


def test_recalibrating_from_explored_outcomes_finds_the_realised_prior(api, name):
    path = f"/v1/policies/{name}"
    frame = decide_while_exploring(api, name)
    report(api, name, frame.filter(pl.col("action") != "flag"))
    account = monitor(api, name, 20_000)["outcomes"]

    version = ok(api.post(f"{path}/recalibrate?wait=true"), 201)
    assert (version["version"], version["origin"], version["training_prior"]) == (
        2,
        "recalibrated",
        pytest.approx(account["realised_prior"]),
    )
    put(api, name + "new", model=name, costs={"ratio": 10})
    assert decide(api, name + "new", at_rate(0.15, 5000, 7))["probability"].mean() == pytest.approx(0.15, abs=0.02)
    problem(api.post(f"/v1/policies/{name}new/evaluation", json={"dataset": name}), 422, "dataset_required")


@pytest.mark.sqlite_only
def test_a_recalibrated_import_still_says_that_its_scores_were_made_elsewhere(api, name):
    theirs = payments(1000, 1)
    model = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)
    model.fit(theirs.select("risk").to_pandas(), (theirs["label"] == "fraud").to_numpy())
    upload(api, name, payments(1000, 2))
    query = {"dataset": name, "target": "label", "wait": True}
    ok(api.post(f"/v1/models/{name}/imports", params=query, content=model.booster_.model_to_string()), 201)
    put(api, name, model=name, costs={"ratio": 10}, id_field="ref")
    report(api, name, decide(api, name, payments(1000, 3)))
    ok(api.post(f"/v1/policies/{name}/recalibrate?wait=true"), 201)
    evaluation = ok(api.post(f"/v1/models/{name}/versions/2/evaluation"))
    assert "They assume that the scores behind version 2" in evaluation["selection"]["summary"]


@pytest.mark.parametrize("last_rate", [0.05, 0.15])
@pytest.mark.sqlite_only
def test_decisions_of_many_days_give_the_level_of_the_last_ones(shared, api, name, last_rate):
    report(api, name, decide_daily(shared, api, name, [0.05] * 14 + [last_rate] * 6))
    version = recalibrate(api, name)
    assert (version["rows"], version["warnings"]) == (DAYS * DAILY_ROWS, [])
    assert version["training_prior"] == pytest.approx(last_rate, rel=0.15)
    put(api, name + "new", model=name, costs={"ratio": 10})
    later = decide(api, name + "new", at_rate(last_rate, 5000, 99))
    assert later["probability"].mean() == pytest.approx(last_rate, rel=0.15)


@pytest.mark.sqlite_only
def test_reported_outcomes_are_not_taken_for_late_labels(shared, api, name):
    report(api, name, decide_daily(shared, api, name, [0.1] * 15 + [0.08, 0.05, 0.03, 0.01, 0.002]))
    version = recalibrate(api, name)
    assert (version["rows"], version["warnings"]) == (DAYS * DAILY_ROWS, [])
    assert version["training_prior"] < 0.04


@pytest.mark.sqlite_only
def test_outcomes_that_were_assumed_too_soon_do_not_pull_the_level_down(shared, api, name):
    assumption = {"label": "legit", "actions": ["pass", "flag"]}
    decided = decide_daily(shared, api, name, [0.1] * DAYS, assume_outcome=assumption)
    report(api, name, decided.filter(pl.col("label") == "fraud", pl.col("days_ago") > 5))
    version = recalibrate(api, name)
    assert version["training_prior"] == pytest.approx(0.1, rel=0.1)
    [warning] = version["warning_details"]
    assert (warning["code"], warning["remedy"]) == ("young_outcomes", "Set the policy's outcome_delay_days.")


@pytest.mark.sqlite_only
def test_the_order_of_files_that_were_decided_in_one_sitting_is_no_trend(shared, api, name):
    files = [at_rate(0.03, 2000, 1), at_rate(0.2, 2000, 2)]
    frame = pl.concat([file.sample(fraction=1, shuffle=True, seed=0) for file in files])
    seconds_ago = np.linspace(60, 0, len(frame))
    seconds_ago[:3] = 3 * 86400  # a first try, some days before
    report(api, name, decide_at(shared, api, name, frame, seconds_ago))
    assert recalibrate(api, name)["training_prior"] == pytest.approx((frame["label"] == "fraud").mean())
