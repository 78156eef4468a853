"""Whatever reads a version's rows gives them the history that they would have had live."""

import numpy as np
import polars as pl
import pytest

from tests.support.cards import LATER, PAYMENTS, TRAINING, as_records, payment
from tests.support.history_checks import live, trained_probabilities
from tests.support.loans import ok, problem, score, upload

pytestmark = [pytest.mark.sqlite_only, pytest.mark.usefixtures("cards")]

VERSION = "/v1/models/cards/versions/1"


def evaluate(api, name, frame, **request):
    upload(api, name, frame)
    return api.post(f"{VERSION}/evaluation", json={"dataset": name, **request})


def brier(probabilities, frame):
    return pytest.approx(np.mean((probabilities - frame["fraud"].to_numpy()) ** 2))


def codes(answer):
    return [warning["code"] for warning in answer.get("warning_details", [])]


def test_a_later_file_follows_the_training_file_in_any_order(api, name):
    evaluation = ok(evaluate(api, name, LATER.reverse()))
    assert evaluation["metrics"]["brier"] == brier(trained_probabilities(api, PAYMENTS), LATER)
    assert codes(evaluation) == []


def test_rows_that_the_training_file_has_too_count_once(api, name):
    overlapping = pl.concat([TRAINING.tail(500).with_columns(fraud=None), LATER], how="vertical_relaxed")
    evaluation = ok(evaluate(api, name, overlapping))
    assert evaluation["metrics"]["brier"] == brier(trained_probabilities(api, PAYMENTS), LATER)


def test_a_file_that_leaves_a_gap_or_lacks_a_key_is_told_so(api, name):
    assert "history_has_gap" in codes(ok(evaluate(api, name, LATER.tail(300))))
    refusal = problem(evaluate(api, f"{name}-2", LATER.drop("card")), 422, "dataset_required")
    assert refusal["parts"]["columns"] == ["card"]


def test_formulas_constraints_and_groups_may_read_a_history_feature(api, name, cards):
    feature = cards["history"]["features"][0]["name"]
    costs = {"false_positive": 1, "false_negative": f"10 + abs(`{feature}`)"}
    path = live(api, name, costs=costs, constraints={"min_recall": 0.5})
    upload(api, name, LATER)
    preview = ok(api.post(f"{path}/preview", json={"dataset": name, "by": feature, "constraints": None}))
    assert 1 < len(preview["groups"]) < 60


def test_the_typical_values_make_a_record_of_no_real_card(api, name, cards):
    features = ok(api.get(f"{VERSION}/features"))["features"]
    from_history = [each for each in features if each.get("from_history")]
    assert [each["name"] for each in from_history] == [each["name"] for each in cards["history"]["features"]]
    assert max(features, key=lambda each: each["importance"]) in from_history

    record = {each["name"]: each["typical"] for each in features if each not in from_history}
    assert list(record) == [each["name"] for each in cards["features"]]
    live(api, name)
    assert "late_record" not in codes(score(api, name, [record | {"id": "tried"}]))


def test_a_prior_is_estimated_with_history_and_not_where_its_outcomes_lack(api, name):
    first_day = LATER.head(80).drop("fraud")
    upload(api, name, first_day)
    from_records = ok(api.post(f"{VERSION}/prior", json={"records": as_records(first_day)}))
    assert from_records == ok(api.post(f"{VERSION}/prior", json={"dataset": name}))
    problem(api.post(f"{VERSION}/prior", json={"records": as_records(LATER)}), 422, "history_lacks_outcomes")
    problem(api.post(f"{VERSION}/prior", json={"records": [payment("a", 1) | {"time": "soon"}]}), 422)


def test_labels_bring_the_rest_of_their_pool_once(api, name):
    live(api, name)
    upload(api, name, LATER.drop("fraud"))
    base = None
    for number, rows in enumerate([[7], [7, 9]]):
        request = {"name": f"{name}-{number}", "policy": name, "add_to": base, "labels": dict.fromkeys(rows, 1)}
        dataset = ok(api.post(f"/v1/datasets/{name}/labels", json=request), 201)
        base = dataset["name"]
        missing = {column["name"]: column["missing"] for column in dataset["columns"]}
        assert (dataset["rows"], missing["fraud"], missing["card"]) == (len(PAYMENTS), len(LATER) - len(rows), 0)


def test_a_label_queue_scores_its_pool_with_history(api, name):
    path = live(api, name)
    upload(api, name, LATER)
    queue = ok(api.post(f"{path}/label-queue?wait=true", json={"dataset": name, "size": 5}))
    expected = trained_probabilities(api, PAYMENTS)[[item["row"] for item in queue["items"]]]
    assert [item["probability"] for item in queue["items"]] == pytest.approx(expected)
