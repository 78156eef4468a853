"""The monitor says so when a policy whose version reads past outcomes gets none, or only the positives."""

import pytest

from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.monitor import stopped_outcomes
from tests.support.cards import LATER, as_records
from tests.support.history_checks import live, report
from tests.support.loans import ok, score

pytestmark = pytest.mark.usefixtures("cards")


def find_alarm(api, name, code="outcomes_stopped"):
    warnings = ok(api.get(f"/v1/policies/{name}/monitor"))["warning_details"]
    return next((warning["parts"] for warning in warnings if warning["code"] == code), None)


def send_outcomes(api, name, rows):
    report(api, name, dict(rows.select("id", "fraud").rows()))


def test_the_alarm_follows_the_records_own_times(api, name):
    live(api, name)
    score(api, name, as_records(LATER.head(160)))
    assert find_alarm(api, name) is None  # none is due yet
    score(api, name, as_records(LATER.slice(160)))
    assert find_alarm(api, name)["outcomes"] == 0

    send_outcomes(api, name, LATER.head(240))
    assert find_alarm(api, name)["days"] == pytest.approx(5, abs=0.7)
    send_outcomes(api, name, LATER.head(640))
    assert find_alarm(api, name) is None


@pytest.mark.sqlite_only
def test_under_an_assumption_a_short_silence_is_no_alarm(api, name):
    live(api, name, assume_outcome={"label": 0, "actions": ["pass"]})
    score(api, name, as_records(LATER))
    assert find_alarm(api, name) is None


@pytest.mark.sqlite_only
def test_positives_alone_are_an_alarm_until_the_rest_are_assumed(api, name):
    path = live(api, name)
    score(api, name, as_records(LATER))
    send_outcomes(api, name, LATER.filter(fraud=1))
    assert find_alarm(api, name, "outcomes_only_positive")["negatives"] == 0
    assert find_alarm(api, name) is None

    ok(api.patch(path, json={"assume_outcome": {"label": 0, "actions": ["pass"]}}))
    assert find_alarm(api, name, "outcomes_only_positive") is None


def test_a_long_log_is_sampled_back_to_the_records_that_are_due(api, shared, name, monkeypatch):
    live(api, name)
    for rows in LATER.iter_slices(40):
        score(api, name, as_records(rows))
    send_outcomes(api, name, LATER.head(240))
    monkeypatch.setattr(stopped_outcomes, "_LATEST_DECISIONS", 50)
    monkeypatch.setattr(stopped_outcomes, "_DECISIONS_PER_SPAN", 15)
    with shared.database() as database, database.read() as session:
        [warning] = stopped_outcomes.find_stopped_outcome_warnings(session, DecisionLog(session, name))
    assert warning.parts["decisions"] < 200
