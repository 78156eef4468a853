"""A record is decided by the records before it, and counts once."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import polars as pl
import pytest

from tests.support.cards import END, LATER, PAYMENTS, TRAINING, as_records, payment
from tests.support.history_checks import entity, live, longest, probabilities, report, trained_probabilities
from tests.support.loans import ok, problem, score

pytestmark = pytest.mark.usefixtures("cards")

BURST = [payment(f"b{number}", 1 + number / 10, amount=30.0 * (1 + number)) for number in range(5)]


def test_a_replay_gives_the_training_features(api, name):
    live(api, name)
    found = []
    for [day], rows in LATER.group_by(pl.col("time").dt.date(), maintain_order=True):
        if day.day % 2:  # in any order, and in any format
            order = rows.with_row_index().sample(fraction=1, shuffle=True, seed=0)
            body = order.drop("index", "fraud").write_csv()
            answer = api.post(f"/v1/policies/{name}/score", content=body, headers={"Content-Type": "text/csv"})
            results = pl.read_csv(answer.content).with_columns(order["index"]).sort("index")
            found += results["model_probability"].to_list()
        else:
            records = as_records(rows)
            found += [probabilities(api, name, [record])[0] for record in records[:15]]
            found += probabilities(api, name, records[15:])
        report(api, name, dict(rows.select("id", "fraud").rows()))
    assert found == pytest.approx(trained_probabilities(api, PAYMENTS), abs=1e-9)


def test_a_burst_raises_the_probability_and_is_explained_in_words(api, name, cards):
    live(api, name)
    first, *_, last = score(api, name, BURST, "?explain=true")["results"]
    assert last["probability"] > 3 * first["probability"]
    assert last["reasons"][0]["feature"] in [feature["name"] for feature in cards["history"]["features"]]


def test_repeats_count_once_on_any_worker(api, name):
    live(api, name)
    requests = [[record] for record in BURST] * 6 + [BURST, BURST + BURST]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda records: score(api, name, records)["results"], requests))
    results = [result for answer in answers for result in answer]
    assert sorted(result["id"] for result in results if not result["replayed"]) == [each["id"] for each in BURST]
    assert len({(result["id"], result["probability"]) for result in results}) == len(BURST)
    assert entity(api, name, "card", "new card")["records"] == len(BURST)


def test_a_batch_may_repeat_its_own_records_and_earlier_ones(api, name):
    live(api, name)
    live(api, f"{name}-twin")
    expected = probabilities(api, f"{name}-twin", BURST)
    score(api, name, BURST[:1])
    order = [3, 1, 0, 3, 2, 4, 0]
    results = score(api, name, [BURST[index] for index in order])["results"]
    assert [result["model_probability"] for result in results] == pytest.approx([expected[index] for index in order])
    assert [result["replayed"] for result in results] == [False, False, True, True, False, False, True]


def test_a_refused_request_leaves_no_trace(api, name):
    path = live(api, name)
    score(api, name, [payment("taken", 0, card="other")])
    for bad, status in [
        (payment("taken", 0, card="another"), 409),
        (BURST[0] | {"card": "another"}, 409),
        (payment("x", 1) | {"time": None}, 422),
        ({"id": "x", "time": BURST[0]["time"], "amount": 1, "shop": 1}, 422),
    ]:
        problem(api.post(f"{path}/score", json={"records": [*BURST, bad]}), status)
    assert entity(api, name, "card", "new card") is None


@pytest.mark.sqlite_only
def test_a_table_reports_its_bad_rows_and_counts_only_the_others(api, name):
    path = live(api, name)
    rows = pl.DataFrame([BURST[0], BURST[1] | {"time": None}, BURST[0] | {"amount": 1.0}, BURST[2]])
    answer = api.post(f"{path}/score?on_error=report", content=rows.write_csv(), headers={"Content-Type": "text/csv"})
    errors = pl.read_csv(answer.content)["error"].to_list()
    assert [error is None for error in errors] == [True, False, False, True]
    assert "history needs it" in errors[1]
    assert entity(api, name, "card", "new card")["records"] == 2


@pytest.mark.sqlite_only
def test_records_with_no_key_share_no_entity(api, name):
    live(api, name)
    live(api, f"{name}-twin")
    keyless = [record | {"card": card} for record, card in zip(BURST, [None, "", "NA", None, ""], strict=True)]
    alone = [record | {"card": record["id"]} for record in BURST]
    assert probabilities(api, name, keyless) == pytest.approx(probabilities(api, f"{name}-twin", alone))
    assert entity(api, name, "shop", 999)["records"] == len(BURST)


@pytest.mark.sqlite_only
def test_a_wrong_time_changes_nothing_for_later_records(api, name):
    live(api, name)
    live(api, f"{name}-twin")
    score(api, name, BURST[:3])
    assert score(api, name, [payment("next year", 400 * 24)])["warnings"] == []
    answer = score(api, name, [payment("far", 0) | {"time": "2999-01-01"}])
    assert [warning["code"] for warning in answer["warning_details"]] == ["time_in_future"]
    assert probabilities(api, name, BURST[3:]) == pytest.approx(probabilities(api, f"{name}-twin", BURST)[3:])


@pytest.mark.sqlite_only
def test_a_record_out_of_order_sees_only_earlier_ones_or_says_so(api, name):
    live(api, name)
    live(api, f"{name}-twin")
    expected = probabilities(api, f"{name}-twin", BURST)
    score(api, name, [BURST[0], BURST[3]])
    assert probabilities(api, name, BURST[1:3]) + probabilities(api, name, BURST[4:]) == pytest.approx(
        expected[1:3] + expected[4:]
    )
    answer = score(api, name, as_records(TRAINING.head(1)))
    assert [warning["code"] for warning in answer["warning_details"]] == ["late_record"]


def test_a_training_row_that_is_sent_again_counts_once_and_its_id_may_be_used_anew(api, name):
    live(api, name)
    [last] = as_records(TRAINING.tail(1))
    before = entity(api, name, "card", last["card"])
    score(api, name, [last, payment(0, 1)])
    assert entity(api, name, "card", last["card"]) == before
    assert entity(api, name, "card", "new card")["records"] == 1
    assert ok(api.get(f"/v1/policies/{name}/history"))["records"] == len(TRAINING) + 1


def test_an_outcome_counts_from_the_delay_and_can_be_corrected_and_withdrawn(api, name):
    live(api, name)
    score(api, name, [payment("p", 1), payment("q", 1)])

    def outcomes_at(hours):
        sums = longest(api, name, "shop", 999, hours)
        return sums["known_outcomes"], sums["positives"]

    report(api, name, {"p": 1, "q": 0})
    assert [outcomes_at(48.9), outcomes_at(49)] == [(0, 0), (2, 1)]
    assert report(api, name, {"p": 1, "q": 1})["corrected"] == 1
    assert outcomes_at(49) == (2, 2)
    report(api, name, {"p": None})
    assert outcomes_at(49) == (1, 1)


def test_an_assumed_outcome_counts_like_a_reported_one_even_within_a_batch(api, name):
    live(api, name, assume_outcome={"label": 0, "actions": ["pass"]}, outcome_delay_days=2)
    results = score(api, name, as_records(LATER))["results"]
    assumed = pl.Series("fraud", [0 if result["action"] == "pass" else None for result in results], pl.Int64)
    expected = trained_probabilities(api, pl.concat([TRAINING, LATER.with_columns(assumed)]))
    assert [result["model_probability"] for result in results] == pytest.approx(expected, abs=1e-9)

    assert score(api, name, [payment("p", 500)])["results"][0]["action"] == "pass"
    assert longest(api, name, "shop", 999, 548)["known_outcomes"] == 1
    report(api, name, {"p": 1})
    assert (
        longest(api, name, "shop", 999, 548)["known_outcomes"] == longest(api, name, "shop", 999, 548)["positives"] == 1
    )
    report(api, name, {"p": None})
    ok(api.patch(f"/v1/policies/{name}", json={"assume_outcome": None}))
    assert longest(api, name, "shop", 999, 548)["known_outcomes"] == 0


@pytest.mark.sqlite_only
def test_a_formula_may_read_history(api, name, cards):
    *_, feature = (each for each in cards["history"]["features"] if each["statistic"] == "count")
    path = live(api, name, costs={"false_positive": 1, "false_negative": f"10 + 100 * `{feature['name']}`"})
    first, *_, last = score(api, name, BURST)["results"]
    assert first["threshold"] == pytest.approx(1 / 11)
    assert last["threshold"] < 0.01
    ok(
        api.patch(
            path, json={"costs": {"false_positive": 1, "false_negative": f"10 + 1 / (`{feature['name']}` - 2) ** 2"}}
        )
    )
    score(api, name, [payment(number, 100, card="x", shop=5) for number in (-1, -2)])
    at_once = payment(-3, 100, card="x", shop=5) | {"time": (END + timedelta(hours=100, microseconds=1)).isoformat()}
    refusal = problem(api.post(f"{path}/score", json={"records": [payment(-4, 1, "y", 6), at_once]}), 422)
    assert "not a finite number" in refusal["detail"]
    assert entity(api, name, "card", "y") is None


@pytest.mark.sqlite_only
def test_a_formula_is_judged_by_the_real_past_and_by_the_records_own_fields(api, name, cards):
    *_, feature = (each for each in cards["history"]["features"] if each["statistic"] == "count")
    path = live(api, name, costs={"false_positive": 1, "false_negative": f"amount / abs(1 - `{feature['name']}`)"})
    assert score(api, name, [payment("new", 1)])["results"][0]["threshold"] == pytest.approx(1 / 31)
    refusal = problem(api.post(f"{path}/score", json={"records": [payment("bad", 2, amount=None)]}), 422)
    assert '"amount" has no value' in refusal["detail"]
    assert score(api, name, [])["results"] == []
    no_rows = LATER.clear().write_ipc_stream(None).getvalue()
    assert api.post(f"{path}/score", content=no_rows).status_code == 200


@pytest.mark.sqlite_only
def test_a_slip_in_the_setting_is_named_at_its_place(api):
    refusal = problem(api.post("/v1/models/cards/versions", json={"history": {"keys": "card"}}), 422)
    assert refusal["detail"].startswith("history.keys is") and "boolean" not in refusal["detail"]


@pytest.mark.sqlite_only
def test_tensors_and_parquet_share_the_past_of_json(api, name):
    path = live(api, name)
    live(api, f"{name}-twin")
    score(api, name, BURST[:2])
    body = io.BytesIO()
    pl.DataFrame(BURST[2:4]).with_columns(pl.col("time").str.to_datetime()).write_parquet(body)
    assert api.post(f"{path}/score", content=body.getvalue()).is_success
    inputs = [
        {"name": field, "shape": [1], "datatype": "BYTES" if isinstance(value, str) else "FP64", "data": [value]}
        for field, value in BURST[4].items()
    ]
    outputs = ok(api.post(f"/v2/models/{name}/infer", json={"inputs": inputs}))["outputs"]
    [found] = next(output["data"] for output in outputs if output["name"] == "model_probability")
    assert found == pytest.approx(probabilities(api, f"{name}-twin", BURST)[4])


@pytest.mark.sqlite_only
def test_what_cannot_work_says_why(api, name, policy):
    problem(
        api.put("/v1/policies/no-ids", json={"model": "cards", "version": 1, "costs": {"ratio": 10}}),
        422,
        "history_needs_ids",
    )
    path = live(api, f"{name}-cards")
    problem(api.get(f"{path}/download"), 409, "history_needs_server")
    problem(api.patch(path, json={"id_field": None}), 422, "history_needs_ids")
    problem(api.get(f"{path}/history/amount/1"), 404, "key_not_found")
    problem(api.get(f"{policy}/history"), 409, "no_history")
