"""A labelled file is costed as it is, as a whole and by group or period."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.support.loans import loans, ok, problem, put, score, upload


@pytest.fixture(scope="module")
def later(api):
    """Loans that default twice as often as the training rows did, over ten weeks. One branch has a single loan."""
    pool = loans(3000, seed=11)
    frame = pl.concat([pool.filter(defaulted=1), pool.filter(defaulted=0)[:1100]]).sample(
        fraction=1, shuffle=True, seed=0
    )
    rows = np.arange(len(frame))
    frame = frame.with_columns(
        opened=pl.Series([date(2026, 1, 5) + timedelta(days=row % 70) for row in rows.tolist()]),
        branch=pl.Series(["tiny", None, *(["North", "north", "south"][row % 3] for row in rows[2:])]),
        ref=rows / 7,
    )
    upload(api, "later-loans", frame)
    return frame


def with_paid(api, policy, frame):
    results = score(api, policy, frame.select("amount", "purpose").to_dicts())["results"]
    is_flagged = pl.Series([result["action"] == "flag" for result in results]).cast(int)
    return frame.with_columns(paid=is_flagged * (1 - frame["defaulted"]) + 8 * (1 - is_flagged) * frame["defaulted"])


def ask(api, policy, route="evaluation", **request):
    return api.post(f"/v1/policies/{policy}/{route}", json={"dataset": "later-loans", **request})


def codes(answer):
    return [warning["code"] for warning in answer["warning_details"]]


def test_with_no_stated_prior_the_cost_is_what_was_paid(api, name, later):
    put(api, name, model="loans", version=1, costs={"ratio": 8})
    paid = with_paid(api, name, later)["paid"].mean()
    rate = later["defaulted"].mean()
    evaluation = ok(ask(api, name))
    assert evaluation["performance"]["cost_per_record"] == pytest.approx(paid)
    assert evaluation["prior"] == pytest.approx(rate) == evaluation["observed_prior"]
    assert "observed_prior_differs" in codes(evaluation)
    curve = evaluation["curves"]["reliability"]
    assert np.dot(curve["observed"], curve["share"]) > 1.5 * np.dot(curve["probability"], curve["share"])
    assert ok(ask(api, name, "preview"))["current"]["cost_per_record"] == pytest.approx(paid)

    request = {"dataset": "later-loans", "ratios": [8]}
    [point] = ok(api.post("/v1/models/loans/versions/1/sensitivity", json=request))["points"]
    assert point["cost_per_record"] == pytest.approx(paid)
    request = {"dataset": "later-loans", "costs": {"ratio": 8}}
    version = ok(api.post("/v1/models/loans/versions/1/evaluation", json=request))
    assert version["performance"]["cost_per_record"] == pytest.approx(paid)

    upload(api, name, loans(3000, seed=12))
    assert "observed_prior_differs" not in codes(ok(ask(api, name, dataset=name)))


def test_a_stated_prior_weights_the_rows_unless_the_observed_one_is_asked_for(api, name, later):
    put(api, name, model="loans", version=1, costs={"ratio": 8}, prior=0.08)
    paid = with_paid(api, name, later)["paid"].mean()
    stated = ok(ask(api, name))
    assert (stated["prior"], stated["observed_prior"]) == pytest.approx((0.08, later["defaulted"].mean()))
    assert "observed_prior_differs" in codes(stated)
    assert ok(ask(api, name, prior="observed"))["performance"]["cost_per_record"] == pytest.approx(paid)
    preview = ok(ask(api, name, "preview", prior="observed"))
    assert (preview["policy"]["prior"], preview["changed_share"], preview["policy"]["changes"]) == (0.08, 0, {})
    assert preview["proposed"]["cost_per_record"] == pytest.approx(paid)
    other = ok(ask(api, name, prior=0.3))
    assert (other["prior"], other["performance"]["recall"]) == pytest.approx((0.3, stated["performance"]["recall"]))
    assert problem(ask(api, name, prior="seen"), 422)["errors"][0]["pointer"] == "/prior"


def test_a_cap_holds_on_the_file_that_it_was_solved_on(api, name, later):
    cap = {"max_rate": {"flag": 0.2}}
    put(api, name, model="loans", version=1, costs={"ratio": 20}, constraints=cap, evidence_dataset="later-loans")
    results = score(api, name, later.select("amount", "purpose").to_dicts())["results"]
    assert 0.15 < np.mean([result["action"] == "flag" for result in results]) <= 0.2


def test_groups_and_periods_show_what_happened_in_each(api, name, later):
    put(api, name, model="loans", version=1, costs={"ratio": 8})
    frame = with_paid(api, name, later)
    for by, key in {"purpose": pl.col("purpose"), "week": pl.col("opened").dt.truncate("1w").cast(str)}.items():
        expected = frame.group_by(key).agg(pl.len(), pl.col("defaulted", "paid").mean()).sort(pl.nth(0)).rows()
        for route in ("evaluation", "preview"):
            groups = ok(ask(api, name, route, by=by))["groups"]
            shown = [(g["group"], g["rows"], g["observed_prior"], g["performance"]["cost_per_record"]) for g in groups]
            assert shown == [pytest.approx(row) for row in expected]

    weighted = ok(ask(api, name, by="opened:month", prior=0.02))
    assert [group["group"] for group in weighted["groups"]] == ["2026-01", "2026-02", "2026-03"]
    total = sum(group["share"] * group["performance"]["cost_per_record"] for group in weighted["groups"])
    assert total == pytest.approx(weighted["performance"]["cost_per_record"])

    north, _, tiny, missing = ok(ask(api, name, "preview", by="branch", costs={"ratio": 3}))["groups"]
    assert (north["group"], tiny["rows"], missing["group"]) == ("North", 1, None)
    assert tiny["metrics"].keys() == north["metrics"].keys()
    assert tiny["metrics"]["auc"] is None and tiny["metrics"]["brier"] > 0 and north["changed_share"] > 0

    problem(ask(api, name, by="ref"), 422, "too_many_groups")
    problem(ask(api, name, by="brunch"), 422, "unknown_column")
    problem(ask(api, name, by="amount:week"), 422, "invalid_by")
    problem(ask(api, name, by="month", dataset=None), 422, "invalid_by")
