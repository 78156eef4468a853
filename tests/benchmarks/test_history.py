from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest

from benchmarks.history.hand_built import build_features
from benchmarks.history.replay import STEPS, replay
from benchmarks.history.simulators import SIMULATORS, simulate
from benchmarks.history.streams import Recipe


@pytest.mark.parametrize("name", SIMULATORS)
def test_a_stream_is_seeded_and_its_training_rows_end_a_delay_before_the_test(name):
    first, again, other = (simulate(name, seed, size=0.02) for seed in (0, 0, 1))
    assert first.rows.equals(again.rows) and not first.rows.equals(other.rows)
    assert first.rows["id"].is_unique().all()
    assert first.case.train["time"].max() + first.delay < first.case.test["time"].min()


def test_the_hand_built_windows_see_only_what_was_known():
    stream = replace(simulate("machines", 0, size=0.01), recipe=Recipe(("machine",), ("vibration",), (2, 7, 30)))
    features = build_features(stream)
    time, window = pl.col("time"), timedelta(days=30)
    for index in range(10, len(features), 37):
        row = stream.rows.row(index, named=True)
        own = stream.rows.filter(machine=row["machine"])
        earlier = own.filter(time.is_between(row["time"] - window, row["time"], closed="left"))
        known = own.filter((time + stream.delay).is_between(row["time"] - window, row["time"], closed="right"))
        found = features.row(index, named=True)
        assert found["machine count 30"] == len(earlier)
        assert found["machine vibration over mean 30"] == pytest.approx(row["vibration"] / earlier["vibration"].mean())
        assert found["machine rate 30"] == pytest.approx(known["label"].mean())


def test_the_hand_built_windows_count_a_pair_of_fields():
    stream = simulate("transfers", 0, size=0.01)
    earlier = pl.int_range(pl.len()).over("payer", "payee")
    first_days = stream.rows.filter(pl.col("time") < stream.rows["time"][0] + timedelta(days=60))
    counts = build_features(stream)["payer + payee count 60"].head(len(first_days))
    assert counts.to_list() == first_days.select(earlier).to_series().to_list()


class RecordingPolicy:
    """Flags large amounts, and notes how many outcomes it had when it decided each record."""

    def __init__(self):
        self.outcomes = []

    def add_history(self, rows):
        assert "label" not in rows.columns

    def report_outcomes(self, rows):
        self.outcomes += rows["id"].to_list()

    def score(self, rows):
        assert "label" not in rows.columns
        action = pl.when(pl.col("amount") > 100).then(pl.lit("flag")).otherwise(pl.lit("pass"))
        return rows.select("id", "time", action=action, outcome_count=len(self.outcomes))


def test_a_replay_reports_no_outcome_before_it_is_due_and_none_of_a_declined_record():
    stream = simulate("worthless", 0, size=0.02)
    policy = RecordingPolicy()
    results = replay(policy, stream, lambda _labels, actions: actions == "pass")
    assert results["id"].equals(stream.case.test["id"])

    recent = stream.between(stream.test_from - 2 * stream.delay, stream.test_from)
    reportable = pl.concat([rows.select("id", "time") for rows in (recent, results.filter(action="pass"))])
    assert policy.outcomes == reportable["id"].head(len(policy.outcomes)).to_list()
    due = reportable["time"] + stream.delay
    step = (results["time"][-1] - stream.test_from) / STEPS
    assert (results["outcome_count"] <= due.search_sorted(results["time"], "right")).all()
    assert (results["outcome_count"] >= due.search_sorted(results["time"] - step, "right")).all()


def test_a_replay_that_reports_ahead_has_every_outcome_in_by_when_it_is_due():
    stream = simulate("worthless", 0, size=0.02)
    results = replay(RecordingPolicy(), stream, reports_ahead=True)
    due = stream.rows.filter(pl.col("time") >= stream.test_from - 2 * stream.delay)["time"] + stream.delay
    assert (results["outcome_count"] >= due.search_sorted(results["time"], "right")).all()
