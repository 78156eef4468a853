"""The decision log."""

import io
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import polars as pl
import pytest
from sqlalchemy import text

from breakeven_service.db.retention import clean_logs
from tests.support.loans import RECORD, ok, problem, put, score
from tests.support.server import eventually
from tests.support.tables import FORMATS, post_table, table_of

LOGGED = {"model": "loans", "costs": {"ratio": 20}, "id_field": "ref"}


def loan(ref, **fields):
    return RECORD | {"ref": ref} | fields


def stored_ids(api, name):
    return pl.read_parquet(io.BytesIO(api.get(f"/v1/policies/{name}/decisions.parquet").content))["id"].to_list()


@pytest.fixture
def logged(api, name):
    put(api, name, **LOGGED)
    return f"/v1/policies/{name}"


@pytest.fixture
def own(api, instance):
    """A server of its own, with the model `loans`."""
    own = instance.serve("--no-jobs")
    ok(own.post("/v1/models/loans/imports", content=api.get("/v1/models/loans/versions/1/export").content), 201)
    return own


def test_a_decision_is_stored_and_its_record_only_if_asked(api, logged, name):
    result = score(api, name, [loan("a/1 é", secret="x")])["results"][0]
    assert (result["id"], result["replayed"], result["stored"], result["explored"]) == ("a/1 é", False, True, False)
    decision = ok(api.get(f"{logged}/decisions/a%2F1 é"))
    assert all(
        decision[key] == result[key]
        for key in ("action", "probability", "model_probability", "threshold", "expected_cost")
    )
    assert decision["costs"] == {"pass": {"0": 0, "1": 20}, "flag": {"0": 1, "1": 0}}
    assert (decision["revision"], decision["record"], decision["outcome"]) == (1, None, None)
    ok(api.patch(logged, json={"keep_records": True}))
    score(api, name, [loan(2, secret="x")])
    assert ok(api.get(f"{logged}/decisions/2"))["record"] == loan(2, secret="x")
    assert [each["id"] for each in ok(api.get(f"{logged}/decisions", params={"cursor": "2"}))["items"]] == ["a/1 é"]


def test_a_repeated_id_gets_its_first_decision_under_any_revision_and_counts_once(api, logged, name):
    first, twin = score(api, name, [loan(7), loan("7", amount="900", other=1)])["results"]
    assert twin == first | {"replayed": True, "revision": 1}
    ok(
        api.patch(
            logged,
            json={
                "costs": {"actions": {"yes": {"0": 0, "1": "amount"}, "no": {"0": "fee", "1": 0}}},
                "cost_fields": ["fee"],
            },
            params={"accept_new_fields": True},
        )
    )
    again, new = score(api, name, [loan(7.0, fee=1), loan(8, fee=1)])["results"]
    assert again == twin and (new["action"], new["replayed"]) == ("no", False)
    refusal = problem(
        api.post(f"{logged}/score", json={"records": [loan(9, fee=1), loan(7, amount=901, fee=1)]}), 409, "id_reused"
    )
    assert refusal["errors"][0]["pointer"] == "/records/1"
    problem(api.post(f"{logged}/score", json={"records": [loan(9, fee=1), loan(9, fee=2)]}), 409, "id_reused")
    problem(api.post(f"{logged}/score", json={"records": [loan(9, fee=1), loan(10, fee="x")]}), 422)
    assert stored_ids(api, name) == ["7", "8"]
    assert eventually(lambda: (volume := ok(api.get(f"{logged}/monitor"))["volume"]) >= 2 and volume) == 2


@pytest.mark.parametrize("ref", [None, "", " ", 1.5, True, [1], "x" * 201, "a\0", 1e300])
def test_a_record_needs_a_usable_id(api, logged, ref):
    refusal = problem(api.post(f"{logged}/score", json={"records": [loan(ref)]}), 422, "invalid_record")
    assert refusal["errors"][0]["pointer"] == "/records/0/ref"


def test_several_fields_make_one_id(api, name):
    put(api, name, **LOGGED | {"id_field": ["ref", "month"]})
    results = score(api, name, [loan("a,b", month="c"), loan("a", month="b,c"), loan(2**70, month=3)])["results"]
    assert [each["id"] for each in results] == ["a\\,b,c", "a,b\\,c", f"{2**70},3"]
    outcomes = [{"id": ["a,b", "c"], "label": 1}, {"id": results[1]["id"], "label": 0}]
    assert ok(api.post(f"/v1/policies/{name}/outcomes", json={"outcomes": outcomes}))["recorded"] == 2
    assert (
        ok(api.post(f"/v1/policies/{name}/outcomes", content=f"Ref;Month;defaulted\n{2**70};3;no\n"))["recorded"] == 1
    )


@pytest.mark.parametrize("media_type", FORMATS)
def test_tables_are_remembered_like_records(api, logged, name, media_type):
    first = score(api, name, [loan("1")])["results"][0]
    ok(api.patch(logged, json={"costs": {"ratio": 2}, "keep_records": True}))
    frame = pl.DataFrame({"ref": [None, "1", "=2", "3"], "amount": ["5", "900", "1,200.50", "x"], "purpose": "car"})
    problem(post_table(api, logged, frame, media_type), 422, "invalid_record")
    table = table_of(post_table(api, logged, frame, media_type, "?on_error=report"))
    assert table["replayed"].to_list() == [None, True, False, None] and table["revision"].to_list() == [
        None,
        1,
        None,
        None,
    ]
    assert table["threshold"].to_list() == [None, first["threshold"], 1 / 3, None]
    assert ok(api.get(f"{logged}/decisions/=2"))["record"] == {"ref": "=2", "amount": 1200.5, "purpose": "car"}
    export = pl.read_csv(api.get(f"{logged}/decisions.csv").content, infer_schema=False)
    assert export["id"].to_list() == ["1", "'=2"] and export["action"][0] == first["action"]


@pytest.mark.parametrize("media_type", FORMATS)
def test_a_reused_id_fails_only_its_row_where_errors_are_reported(api, logged, name, media_type):
    score(api, name, [loan("old", amount=900), loan("both", amount=2)])
    refs = ["bad", "old", "new", "new", "new", "both", "both"]
    frame = pl.DataFrame({"ref": refs, "amount": ["x", "901", "5", "6", "5", "1", "2"], "purpose": "car"})
    problem(post_table(api, logged, frame[1:], media_type), 409, "id_reused")
    table = table_of(post_table(api, logged, frame, media_type, "?on_error=report"))
    assert table["replayed"].to_list() == [None, None, False, None, True, None, True]
    assert table["action"].is_null().to_list() == table["error"].is_not_null().to_list()
    assert 'The id "old" has a decision on other values.' in table["error"][1]
    assert sorted(stored_ids(api, name)) == ["both", "new", "old"]
    assert eventually(lambda: (volume := ok(api.get(f"{logged}/monitor"))["volume"]) >= 3 and volume) == 3


def test_a_kept_column_with_a_results_name_gets_a_prefix(api, logged):
    own = {"id": "a", "action": "b", "input.action": "c", "error": "d", "revision": "e", "warning": "f"}
    frame = pl.DataFrame([own | loan("1")])
    row = table_of(post_table(api, logged, frame, "text/csv", "?keep=*&on_error=report")).row(0, named=True)
    titles = ["input.id", "input.input.action", "input.action", "input.error", "input.revision", "input.warning"]
    assert [row[title] for title in titles] == list(own.values())
    assert row["id"] == 1
    assert row["action"] in ("pass", "flag")


def test_records_are_compared_one_by_one_and_by_their_own_categories(api, logged, name):
    score(api, name, [loan(1, purpose="boat")])
    problem(api.post(f"{logged}/score", json={"records": [loan(1, purpose="yacht")]}), 409, "id_reused")
    assert table_of(post_table(api, logged, pl.DataFrame([loan(1, purpose=" Boat")]), "text/csv"))["replayed"][0]
    ok(
        api.patch(
            logged + "?accept_new_fields=true",
            json={"costs": {"false_positive": "fee", "false_negative": 9}, "cost_fields": ["fee"]},
        )
    )
    score(api, name, [loan(2, fee=1)])
    ok(api.patch(logged, json={"costs": {"ratio": 3}, "keep_records": True}))
    results = score(api, name, [loan(1, purpose="boat"), loan(2, fee=1), loan(3, fee="unused now")])["results"]
    assert [each["replayed"] for each in results] == [True, True, False]
    problem(
        api.post(f"{logged}/score", json={"records": [loan(4, deep=json.loads("[" * 60 + "]" * 60))]}),
        422,
        "invalid_record",
    )


def test_outcomes_can_be_repeated_corrected_and_unknown(api, logged, name):
    def report(*pairs):
        return api.post(f"{logged}/outcomes", json={"outcomes": [{"id": ref, "label": label} for ref, label in pairs]})

    score(api, name, [loan(ref) for ref in (1, 2, 3)])
    assert ok(report((1, True), ("2", 0), (9, 1))) == {
        "recorded": 2,
        "corrected": 0,
        "unchanged": 0,
        "unknown": 1,
        "unknown_ids": ["9"],
    }
    assert ok(report((1, "1"), (2, 1))).items() >= {"corrected": 1, "unchanged": 1}.items()
    assert problem(report((3, 1), (1, "maybe")), 422)["errors"][0]["pointer"] == "/outcomes/1/label"
    problem(api.post(f"{logged}/outcomes", json={"outcomes": [{"id": 1}]}), 422)
    assert '"outcomes"' in problem(api.post(f"{logged}/outcomes", json={"outcoms": []}), 422)["detail"]
    ok(report((1, None)))
    assert [ok(api.get(f"{logged}/decisions/{ref}"))["outcome"] for ref in (1, 2, 3)] == [None, "1", None]


def test_erasing_and_purging(api, logged, name):
    score(api, name, [loan(1), loan(2)])
    ok(api.delete(f"{logged}/decisions/1"), 204)
    problem(api.get(f"{logged}/decisions/1"), 404, "decision_not_found")
    problem(api.delete(logged), 409, "policy_has_decisions")
    ok(api.delete(logged + "?purge=true"), 204)
    put(api, name, **LOGGED)
    assert stored_ids(api, name) == [] and not score(api, name, [loan(2, amount=5)])["results"][0]["replayed"]


def test_one_requests_conflict_fails_no_other_and_a_race_has_one_winner(api, logged, name):
    def send(number):
        ref = "contested" if number % 2 else number
        return httpx2.post(
            api.base_url.join(f"{logged}/score"),
            json={"records": [loan(ref, amount=number)]},
            trust_env=False,
            timeout=60,
        )

    with ThreadPoolExecutor(16) as pool:
        statuses = [response.status_code for response in pool.map(send, range(48))]
    assert statuses[::2] == [200] * 24 and sorted(statuses[1::2]) == [200] + [409] * 23
    assert len(stored_ids(api, name)) == 25


def test_kill_9_under_load_loses_no_answered_decision(own, instance):
    put(own, "p", **LOGGED)
    answered = []
    numbers = itertools.count()

    def keep_sending():
        with httpx2.Client(base_url=own.base_url, trust_env=False) as client, suppress(httpx2.TransportError):
            for _ in range(5000):
                answered.extend(
                    each["id"] for each in score(client, "p", [loan(next(numbers)), loan(next(numbers))])["results"]
                )

    with ThreadPoolExecutor(8) as pool:
        senders = [pool.submit(keep_sending) for _ in range(8)]
        eventually(lambda: len(answered) > 600)
        own.process.kill()
    assert [sender.result() for sender in senders] == [None] * 8
    assert set(answered) <= set(stored_ids(instance.serve("--no-jobs"), "p"))


def test_a_decision_that_cannot_be_stored_is_not_given_unless_the_policy_says_so(own, instance):
    put(own, "strict", **LOGGED)
    put(own, "lenient", **LOGGED, on_store_failure="answer")
    with instance.database() as database:

        def run(statement):
            with database.write() as session:
                session.execute(text(statement))

        run("ALTER TABLE decisions RENAME TO away")
        problem(own.post("/v1/policies/strict/score", json={"records": [loan(1)]}), 503, "decision_not_stored")
        assert score(own, "lenient", [loan(1)])["results"][0]["stored"] is False
        run("ALTER TABLE away RENAME TO decisions")
        assert score(own, "strict", [loan(1), loan(2)])["results"][0]["stored"] is True

        run("UPDATE decisions SET decided_at = 5 WHERE id = '1'")
        clean_logs(database, None, threading.Event())
        assert stored_ids(own, "strict") == ["1", "2"]
        clean_logs(database, 30, threading.Event())
        assert stored_ids(own, "strict") == ["2"]


@pytest.mark.parametrize(
    ("change", "where"),
    [
        ({"keep_records": True}, "/keep_records"),
        ({"id_field": "ref", "explore": {"from": "flag", "to": "flag", "share": 0.1}}, "/explore/to"),
        ({"id_field": "ref", "explore": {"from": "block", "to": "pass", "share": 0.1}}, "/explore/from"),
        ({"id_field": "ref", "assume_outcome": {"label": "legit", "actions": ["pass"]}}, "/assume_outcome/label"),
        ({"track_prior": {"min": 0.5, "max": 0.1}}, "/track_prior"),
        (
            {"track_prior": {"min": 0.01, "max": 0.1}, "prior": {"by": "purpose", "values": {"car": 0.1}}},
            "/track_prior",
        ),
    ],
)
def test_settings_that_disagree_are_refused(api, policy, change, where):
    assert problem(api.patch(policy, json=change), 422)["errors"][0]["pointer"] == where


def test_turning_the_log_on_needs_callers_to_send_ids(api, policy):
    assert '"ref"' in problem(api.patch(policy, json={"id_field": "ref"}), 409, "new_fields")["detail"]
