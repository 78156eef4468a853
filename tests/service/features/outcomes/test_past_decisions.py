"""Past decisions, weighted by exploration, in previews and as a dataset."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.support.feedback import decide, decide_while_exploring, monitor, report
from tests.support.loans import ok, put, train, upload
from tests.support.payments import payments


def test_exploring_identifies_what_blocking_hides_and_closes_the_loop(api, name):
    path = f"/v1/policies/{name}"
    frame = decide_while_exploring(api, name)
    is_fraud = frame["label"] == "fraud"
    flagged = frame["action"] == "flag"
    planned = frame["probability"] > 1 / 11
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

    dataset = ok(api.post(f"{path}/datasets", json={"name": name + "kept", "more_fields": ["country"]}), 201)
    assert [column["name"] for column in dataset["columns"]] == [
        "country",
        "risk",
        "label",
        "decision_weight",
        "decided_at",
    ]
    assert dataset["rows"] == (~flagged).sum()
    retrained = train(api, name, dataset=name + "kept")
    assert retrained["training_prior"] == pytest.approx(account["realised_prior"])
    assert ok(api.post(f"{path}/preview", json={"version": 2, "decisions": {}}))["cost_change_per_record"] < 0


def card_payments(rows, seed, start):
    """Hourly payments by 300 cards, with a column that gives the label away."""
    times = pl.datetime_range(start, start + timedelta(hours=rows - 1), "1h", eager=True).dt.to_string("%FT%TZ")
    cards = [f"c{card}" for card in np.random.default_rng(seed).integers(300, size=rows)]
    frame = payments(rows, seed).with_columns(paid_at=times, card=pl.Series(cards))
    return frame.with_columns(refund=(pl.col("label") == "fraud").cast(pl.Float64))


@pytest.fixture(scope="module")
def by_time_and_card(api):
    name = "by-time-and-card"
    upload(api, name, card_payments(3000, 1, datetime(2025, 1, 1)))
    return {"dataset": name, "target": "label", "positive": "fraud", "ignore": ["refund"], "effort": "fast"}


def decide_and_make_dataset(api, name, records, labels):
    put(api, name, model=name, costs={"ratio": 10}, id_field=["country", "ref"], keep_records=True)
    results = []
    for part in records.with_row_index("ref").iter_slices(100):
        results += ok(api.post(f"/v1/policies/{name}/score", json={"records": part.to_dicts()}))["results"]
    report(api, name, pl.DataFrame({"id": [result["id"] for result in results], "label": labels}))
    return ok(api.post(f"/v1/policies/{name}/datasets", json={"name": name + "kept", "more_fields": ["ref"]}), 201)


@pytest.mark.parametrize("is_sent", [True, False], ids=["callers send time and group", "they do not"])
@pytest.mark.sqlite_only
def test_a_version_from_decisions_is_validated_alike_and_can_be_pinned(api, name, by_time_and_card, is_sent):
    train(api, name, **by_time_and_card, time="paid_at", group="card", prior=0.01)
    later = card_payments(2000, 2, datetime(2025, 6, 1))
    records = later.select("risk", "amount", "country", *(["paid_at", "card"] if is_sent else []))
    dataset = decide_and_make_dataset(api, name, records, later["label"])
    assert [warning["code"] for warning in dataset["warning_details"]] == (
        [] if is_sent else ["group_not_sent", "time_not_sent"]
    )

    version = train(api, name, dataset=name + "kept")
    validation = version["validation"]
    assert (validation["scheme"], validation["time"]) == ("time", "paid_at")
    assert validation["group"] == ("card" if is_sent else None)
    assert {feature["name"] for feature in version["features"]} == {"risk", "amount", "country"}
    assert version["settings"]["prior"] is None
    assert ok(api.patch(f"/v1/policies/{name}", json={"version": "latest"}))["version"] == 2
    assert (
        len(
            ok(api.post(f"/v1/policies/{name}/score", json={"records": [records.row(0, named=True) | {"ref": -1}]}))[
                "results"
            ]
        )
        == 1
    )

    if is_sent:  # the next upload does not learn from the column that the decisions lacked
        settings = train(api, name, dataset=by_time_and_card["dataset"])["settings"]
        assert (settings["ignore"], settings["weight"], settings["prior"]) == (["refund"], None, 0.01)


@pytest.mark.sqlite_only
def test_a_few_months_that_callers_send_are_still_the_time(api, name, by_time_and_card):
    train(api, name, **by_time_and_card, time="paid_at")
    later = card_payments(2600, 2, datetime(2025, 6, 1))
    records = later.select("risk", "amount", "country", "card", pl.col("paid_at").str.slice(0, 8) + "01T00:00:00Z")
    decide_and_make_dataset(api, name, records, later["label"])
    version = train(api, name, dataset=name + "kept")
    assert (version["settings"]["time"], version["validation"]["scheme"]) == ("paid_at", "time")


@pytest.mark.sqlite_only
def test_a_delay_that_the_policy_has_applied_needs_no_time(api, name, by_time_and_card):
    delay_days = 1e-9
    train(api, name, **by_time_and_card, time="paid_at", group="card", outcome_delay_days=delay_days)
    put(api, name, model=name, costs={"ratio": 10}, id_field="ref", keep_records=True, outcome_delay_days=delay_days)
    report(api, name, decide(api, name, payments(1000, 2)))
    ok(api.post(f"/v1/policies/{name}/datasets", json={"name": name + "kept"}), 201)
    assert train(api, name, dataset=name + "kept")["rows"] == 1000
