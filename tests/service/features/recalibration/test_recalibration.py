"""Recalibrating a version to its policy's outcomes."""

import polars as pl
import pytest

from tests.support.feedback import at_rate, decide, decide_while_exploring, monitor, report
from tests.support.loans import ok, problem, put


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
