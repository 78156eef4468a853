"""What the monitor says of outcomes, and what it will not say."""

import polars as pl
import pytest

from tests.support.feedback import at_rate, decide, monitor, report
from tests.support.loans import ok, problem, put, score
from tests.support.payments import payments


def test_the_monitor_says_what_outcomes_show_and_no_more(api, fraud, name):
    path = f"/v1/policies/{name}"
    put(api, name, model=fraud, costs={"ratio": 10}, id_field="ref", outcome_delay_days=30)
    frame = decide(api, name, payments(8000, 4))
    is_fraud = frame["label"] == "fraud"
    flagged = frame["action"] == "flag"
    report(api, name, frame.filter(is_fraud & ~flagged))  # chargebacks
    found = monitor(api, name, 8000)
    [row] = found["periods"]
    assert found["outcomes"] is None  # none is old enough
    assert (
        row["action_rates"]["flag"] == flagged.mean() == pytest.approx(row["planned_action_rates"]["flag"], abs=0.015)
    )
    assert row["expected_cost"] == pytest.approx(frame["expected_cost"].mean()) and row["score_drift"] < 0.05

    truth = (10 * (is_fraud & ~flagged).cast(int) + (flagged & ~is_fraud)).mean()
    ok(api.patch(path, json={"outcome_delay_days": None}))
    account = monitor(api, name, 8000)["outcomes"]
    assert (account["realised_cost"], account["realised_prior"], len(account["unidentified"])) == (None, None, 2)
    assert account["realised_cost_bounds"][0] < truth < account["realised_cost_bounds"][1]

    ok(api.patch(path, json={"assume_outcome": {"label": "legit", "actions": ["pass"]}}))
    account = monitor(api, name, 8000)["outcomes"]
    assert account["by_action"]["pass"]["realised_cost"] == pytest.approx(10 * is_fraud.filter(~flagged).mean())
    assert account["realised_cost"] is None and '"flag"' in account["unidentified"][0]
    assert account["calibration"][0]["observed"] is not None and account["calibration"][-1]["observed"] is None
    problem(api.post(f"{path}/recalibrate"), 409, "not_identified")
    problem(api.post(f"{path}/preview", json={"decisions": {}}), 409, "not_identified")

    report(api, name, frame.filter(flagged))
    account = monitor(api, name, 8000)["outcomes"]
    assert (account["realised_cost"], account["realised_prior"]) == pytest.approx((truth, is_fraud.mean()))
    assert ok(api.post(f"{path}/evaluation", json={"decisions": {}}))["performance"][
        "cost_per_record"
    ] == pytest.approx(truth)


def test_a_few_missing_outcomes_could_be_all_the_positives(api, fraud, name):
    put(api, name, model=fraud, costs={"ratio": 20}, prior=0.005, id_field="ref")
    frame = decide(api, name, at_rate(0.005, 10_000, 8))
    report(api, name, frame.filter((pl.col("label") == "legit") | (pl.col("action") == "flag")))
    account = monitor(api, name, 10_000)["outcomes"]
    assert account["share_with_outcome"] > 0.99 and account["realised_cost"] is None


def test_a_burst_widens_the_interval_of_the_realised_cost(api, fraud, name):
    steady = payments(2000, 4)
    widths = []
    for policy, frame in ((name, steady), (name + "burst", steady.sort("label"))):
        put(api, policy, model=fraud, costs={"ratio": 2}, id_field="ref")
        for part in frame.with_row_index("ref").iter_slices(250):
            score(api, policy, part.to_dicts())
        report(api, policy, frame.with_row_index("id"))
        low, high = ok(api.get(f"/v1/policies/{policy}/monitor"))["outcomes"]["realised_cost_interval"]
        widths.append(high - low)
    assert widths[1] > 3 * widths[0]


def test_later_revisions_do_not_blank_the_history(api, fraud, name):
    path = f"/v1/policies/{name}"
    explore = {"from": "flag", "to": "pass", "share": 0.5}
    assumed = {"label": "legit", "actions": ["pass"]}
    put(
        api,
        name,
        model=fraud,
        costs={"ratio": 10},
        id_field="ref",
        keep_records=True,
        explore=explore,
        assume_outcome=assumed,
    )
    report(api, name, decide(api, name, payments(3000, 9).drop("amount")).filter(label="fraud", action="pass"))
    before = monitor(api, name, 3000)["outcomes"]["realised_cost"]
    ok(api.patch(path, json={"explore": explore | {"share": 0.001}}))
    score(api, name, [{"ref": "late", "risk": 3, "amount": 5}])
    costs = {"actions": {"approve": {"legit": 0, "fraud": 10}, "block": {"legit": 1, "fraud": 0}}}
    ok(api.patch(path, json={"costs": costs, "explore": None, "assume_outcome": None}))
    assert monitor(api, name, 3001)["outcomes"]["realised_cost"] == pytest.approx(before, rel=0.01)
    costs["actions"]["approve"]["fraud"] = "amount"
    problem(api.post(f"{path}/preview", json={"costs": costs, "decisions": {}}), 422, "absent_field")
    problem(api.get(f"{path}/monitor?since=2027"), 422)
