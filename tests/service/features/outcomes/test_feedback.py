"""Priors from traffic, the monitor, and closing the loop."""

import time

import numpy as np
import polars as pl
import pytest
from sqlalchemy import func, select, update

from breakeven_service.db.models import TallyRow
from breakeven_service.features.traffic.operations import track
from breakeven_service.features.traffic.tallies import merge_old_tallies
from tests.support.loans import ok, problem, put, score, train, upload
from tests.support.payments import payments
from tests.support.server import eventually
from tests.support.tables import ARROW, post_table, table_of

RATE = (payments(30_000, 0)["label"] == "fraud").mean()


def at_rate(rate, rows, seed):
    pool = payments(12 * rows, seed)
    frauds = np.random.default_rng(seed).binomial(rows, rate)
    return pl.concat([pool.filter(label="fraud")[:frauds], pool.filter(label="legit")[: rows - frauds]])


def decide(api, name, frame):
    frame = frame.with_row_index("ref")
    return frame.with_columns(table_of(post_table(api, f"/v1/policies/{name}", frame, ARROW)))


def report(api, name, frame):
    return ok(api.post(f"/v1/policies/{name}/outcomes", content=frame.select("id", "label").write_csv()))


def monitor(api, name, volume, **query):
    return eventually(
        lambda: (found := ok(api.get(f"/v1/policies/{name}/monitor", params=query)))["volume"] == volume and found
    )


def test_the_prior_comes_alike_from_records_a_dataset_and_traffic(api, fraud, name):
    frame, path = at_rate(0.2, 6000, 1).drop("label"), f"/v1/models/{fraud}/versions/1/prior"
    posted = ok(api.post(path, json={"records": frame.to_dicts()}))
    assert posted["low"] < 0.2 < posted["high"] < posted["low"] * 1.6 and (posted["records"], posted["fits"]) == (
        6000,
        True,
    )
    upload(api, name, frame)
    assert ok(api.post(path, json={"dataset": name})) == posted
    put(api, name, model=fraud, costs={"ratio": 10}, prior=0.01)
    problem(api.get(f"/v1/policies/{name}/prior"), 409, "no_traffic")
    for part in frame.iter_slices(1000):  # on either worker
        api.post(f"/v1/policies/{name}/score", json={"records": part.to_dicts()}, headers={"Connection": "close"})
    monitor(api, name, 6000)
    assert ok(api.get(f"/v1/policies/{name}/prior"))["estimate"] == pytest.approx(posted["estimate"], rel=0.01)
    assert not ok(api.post(path, json={"records": frame.with_columns(pl.col("risk") + 1.5).to_dicts()}))["fits"]
    for body in ({}, {"records": []}, {"datset": name}, {"records": [{}]}):
        problem(api.post(path, json=body), 422)


def test_tracking_moves_the_prior_once_within_bounds_and_pauses(api, shared, fraud, name):
    path, tracking = f"/v1/policies/{name}", {"window_hours": 24, "min": 0.01, "max": 0.15}
    assert put(api, name, model=fraud, costs={"ratio": 10}, track_prior=tracking)["tracking"] == "on"
    decide(api, name, at_rate(RATE, 10_000, 2))
    monitor(api, name, 10_000)
    with shared.database() as database:  # a second replica's tracker
        track(database, name)
        assert ok(api.get(path))["revision"] == 1
        time.sleep(1)
        decide(api, name, at_rate(4 * RATE, 10_000, 3))
        monitor(api, name, 20_000)
        moved = eventually(lambda: track(database, name) or ((live := ok(api.get(path)))["revision"] > 1 and live))
        assert (moved["revision"], moved["prior"], moved["prior_source"], moved["created_by"]) == (
            2,
            0.15,
            "tracked",
            "(tracker)",
        )
        assert "10,000 records" in moved["note"]
        assert ok(api.patch(path, json={"costs": {"ratio": 9}}))["prior_source"] == "tracked"

        rolled = ok(api.post(f"{path}/rollback", json={"revision": 1}))
        assert rolled["tracking"] == "paused" and "paused tracking" in rolled["warnings"][0]
        track(database, name)
        assert ok(api.get(path))["revision"] == rolled["revision"]
    ok(api.patch(path, json={"track_prior": tracking | {"max": 0.5}}))
    live = eventually(lambda: (live := ok(api.get(path)))["prior_source"] == "tracked" and live)
    assert live["prior"] == pytest.approx(4 * RATE, rel=0.2)
    assert ok(api.patch(path, json={"prior": 0.03}))["tracking"] == "paused"


def test_old_counts_are_merged_and_none_is_lost(api, shared, policy, name):
    for volume in (1, 2):
        score(api, name, [{"amount": 5, "purpose": "boat"}])
        monitor(api, name, volume)
    with shared.database() as database:
        with database.write() as session:
            newest = TallyRow.log_id == session.scalar(select(func.max(TallyRow.log_id)))
            session.execute(update(TallyRow).where(newest).values(started_at=time.time() - 86400))
        merge_old_tallies(database)
        with database.read() as session:
            assert session.scalars(select(TallyRow.seconds).where(newest)).all() == [3600]
    [row] = monitor(api, name, 2, period="hour")["periods"]
    assert (row["volume"], row["unseen_categories"], row["outcomes"]) == (2, {"purpose": 2}, None)


def test_the_monitor_says_what_outcomes_show_and_no_more(api, fraud, name):
    path = f"/v1/policies/{name}"
    put(api, name, model=fraud, costs={"ratio": 10}, id_field="ref", outcome_delay_days=30)
    frame = decide(api, name, payments(8000, 4))
    is_fraud, flagged = frame["label"] == "fraud", frame["action"] == "flag"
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


def test_later_revisions_do_not_blank_the_history(api, fraud, name):
    path, explore = f"/v1/policies/{name}", {"from": "flag", "to": "pass", "share": 0.5}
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


def test_exploring_identifies_what_blocking_hides_and_closes_the_loop(api, name):
    path, explore = f"/v1/policies/{name}", {"from": "flag", "to": "pass", "share": 0.3}
    upload(api, name, payments(5000, 5))
    train(api, name, dataset=name, target="label", features=["risk"], effort="fast")
    assert (
        put(api, name, model=name, costs={"ratio": 10}, id_field="ref", keep_records=True, explore=explore)["explore"]
        == explore
    )
    frame = decide(api, name, at_rate(0.15, 20_000, 6))
    is_fraud, flagged, planned = frame["label"] == "fraud", frame["action"] == "flag", frame["probability"] > 1 / 11
    assert (frame["explored"] == (planned & ~flagged)).all() and frame["explored"].filter(
        planned
    ).mean() == pytest.approx(0.3, abs=0.04)
    explored = ok(api.get(f"{path}/decisions/{frame.filter('explored')['id'][0]}"))
    assert (explored["action_probability"], explored["planned_action"]) == (0.3, "flag")
    assert explored["expected_cost"] == pytest.approx(10 * explored["probability"])

    report(api, name, frame.filter(~flagged))
    account = monitor(api, name, 20_000)["outcomes"]
    assert account["realised_cost"] == pytest.approx(
        (10 * (is_fraud & ~flagged).cast(int) + (flagged & ~is_fraud)).mean(), abs=0.02
    )
    assert (
        account["realised_prior"] == pytest.approx(is_fraud.mean(), abs=0.015)
        and is_fraud.filter(~flagged).mean() < 0.11
    )

    preview = ok(api.post(f"{path}/preview", json={"prior": 0.15, "decisions": {}}))
    assert preview["current"]["recall"] == pytest.approx(planned.filter(is_fraud).mean(), abs=0.04)
    assert preview["cost_change_per_record"] < 0

    version = ok(api.post(f"{path}/recalibrate?wait=true"), 201)
    assert (version["version"], version["origin"], version["training_prior"]) == (
        2,
        "recalibrated",
        pytest.approx(account["realised_prior"]),
    )
    put(api, name + "new", model=name, costs={"ratio": 10})
    assert decide(api, name + "new", at_rate(0.15, 5000, 7))["probability"].mean() == pytest.approx(0.15, abs=0.02)
    problem(api.post(f"/v1/policies/{name}new/evaluation", json={"dataset": name}), 422, "dataset_required")

    dataset = ok(api.post(f"{path}/datasets", json={"name": name + "kept", "more_fields": ["country"]}), 201)
    assert [column["name"] for column in dataset["columns"]] == [
        "country",
        "risk",
        "label",
        "decision_weight",
        "decided_at",
    ]
    assert dataset["rows"] == (~flagged).sum()
    retrained = train(api, name, dataset=name + "kept", weight="decision_weight")
    assert retrained["training_prior"] == pytest.approx(account["realised_prior"])
    assert ok(api.post(f"{path}/preview", json={"version": 3, "decisions": {}}))["cost_change_per_record"] < 0
