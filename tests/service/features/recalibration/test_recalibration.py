"""Recalibrating a version to its policy's outcomes."""

import lightgbm
import polars as pl
import pytest

from tests.support.feedback import at_rate, decide, decide_while_exploring, monitor, report
from tests.support.loans import ok, problem, put, upload
from tests.support.payments import payments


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
