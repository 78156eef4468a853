"""Priors from traffic: estimating them, tracking them, and the tallies behind them."""

import time

import numpy as np
import polars as pl
import pytest
from sqlalchemy import func, select, update

from breakeven_service.db.models import TallyRow
from breakeven_service.features.traffic.operations import track_prior
from breakeven_service.features.traffic.tallies import merge_old_tallies
from tests.support.feedback import at_rate, decide, monitor
from tests.support.loans import ok, problem, put, score, train, upload
from tests.support.payments import payments
from tests.support.server import eventually

RATE = (payments(30_000, 0)["label"] == "fraud").mean()


def test_the_prior_comes_alike_from_records_a_dataset_and_traffic(api, fraud, name):
    frame = at_rate(0.2, 6000, 1).drop("label")
    path = f"/v1/models/{fraud}/versions/1/prior"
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
    path = f"/v1/policies/{name}"
    tracking = {"window_hours": 24, "min": 0.01, "max": 0.15}
    assert put(api, name, model=fraud, costs={"ratio": 10}, track_prior=tracking)["tracking"] == "on"
    decide(api, name, at_rate(RATE, 10_000, 2))
    monitor(api, name, 10_000)
    with shared.database() as database:  # a second replica's tracker
        track_prior(database, name)
        assert ok(api.get(path))["revision"] == 1
        time.sleep(1)
        decide(api, name, at_rate(4 * RATE, 10_000, 3))
        monitor(api, name, 20_000)
        moved = eventually(
            lambda: track_prior(database, name) or ((live := ok(api.get(path)))["revision"] > 1 and live)
        )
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
        track_prior(database, name)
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


@pytest.mark.sqlite_only
def test_priors_by_segment_on_a_thinned_file_are_no_drift(api, name):
    rng = np.random.default_rng(0)

    def rows(counts):
        """The segments score differently, and the file has far too many of the first one's positives."""
        cells = [(segment, label) for segment in ("web", "shop") for label in (0, 1)]
        segment, label = np.repeat(np.array(cells, object), counts, axis=0).T
        risk = rng.normal(2 * label.astype(float) + 3 * (segment == "web"))
        return pl.DataFrame({"risk": risk, "channel": segment.astype(str), "label": label.astype(int)})

    upload(api, name, rows([1000, 1500, 1000, 150]))
    train(api, name, dataset=name, target="label", positive="1", score_column="risk", validation="random")
    prior = {"by": "channel", "values": {"web": 0.02, "shop": 0.3}}
    put(api, name, model=name, costs={"ratio": 10}, prior=prior)
    live = rows([4900, 100, 4900, 2100])
    score(api, name, live.drop("label").to_dicts())
    [row] = monitor(api, name, 12_000)["revisions"]
    for found in (row["estimated_prior"], ok(api.get(f"/v1/policies/{name}/prior"))):
        assert found["fits"] and found["low"] < live["label"].mean() < found["high"]
        assert found["suggested_prior"] == pytest.approx(live["label"].mean(), rel=0.1)
    assert row["score_drift"] < 0.02
