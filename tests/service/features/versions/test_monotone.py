import numpy as np
import pytest

from tests.support.feedback import at_rate, decide, report
from tests.support.loans import ok, problem, put, train, upload
from tests.support.payments import payments

pytestmark = pytest.mark.sqlite_only


def probabilities(api, policy, field, values, **others):
    records = [{field: value, "ref": f"sweep-{index}", **others} for index, value in enumerate(values.tolist())]
    results = ok(api.post(f"/v1/policies/{policy}/score", json={"records": records}))["results"]
    return np.array([result["probability"] for result in results])


def test_a_direction_holds_after_an_export_and_under_a_prior(api, name):
    first = train(api, name, dataset="loans", target="defaulted", effort="fast", monotone={"amount": 1})
    low, high = first["monotone_cost"]["savings_lost_interval"]
    assert low < first["monotone_cost"]["savings_lost"] < high
    assert first["settings"]["monotone"] == {"amount": 1}

    export = api.get(f"/v1/models/{name}/versions/1/export").content
    copy = ok(api.post(f"/v1/models/{name}copy/imports?wait=true", content=export), 201)
    assert (copy["digest"], copy["monotone_cost"]) == (first["digest"], first["monotone_cost"])
    put(api, name, model=f"{name}copy", costs={"ratio": 20}, prior=0.001)
    steps = np.diff(probabilities(api, name, "amount", np.geomspace(10, 1e5, 500), purpose="car"))
    assert steps.min() == 0 < steps.max()


def test_a_recalibration_never_turns_a_direction_round(api, name):
    upload(api, name, payments(3000, 5))
    settings = {"dataset": name, "target": "label", "score_column": "risk", "monotone": {"risk": -1}}
    assert train(api, name, **settings)["warning_details"][0]["code"] == "data_against_monotone"
    put(api, name, model=name, costs={"ratio": 1}, id_field="ref")
    report(api, name, decide(api, name, at_rate(0.15, 2000, 6)))
    problem(api.post(f"/v1/policies/{name}/recalibrate?wait=true"), 422, "backward_scores")


@pytest.mark.parametrize(
    ("settings", "code", "pointer"),
    [
        ({"monotone": {"amout": 1}}, "unknown_column", "/monotone/amout"),
        ({"monotone": {"amount": 2}}, "invalid_monotone", "/monotone/amount"),
        ({"monotone": {"amount": True}}, "invalid_input", "/monotone/amount"),
        ({"monotone": {"purpose": 1}}, "invalid_monotone", "/monotone/purpose"),
        ({"monotone": {"amount": 1}, "strategy": "smote"}, "invalid_monotone", "/strategy"),
    ],
)
def test_a_wrong_direction_is_refused_before_any_job(api, name, settings, code, pointer):
    response = api.post(f"/v1/models/{name}/versions", json={"dataset": "loans", "target": "defaulted", **settings})
    assert problem(response, 422, code)["errors"][0]["pointer"] == pointer


def test_the_strategies_say_what_they_can_use(api):
    can_use = {entry["name"]: entry["can_use"] for entry in ok(api.get("/v1/strategies"))["items"]}
    assert can_use["natural"] == ["monotone", "text", "codes", "date_gaps"]
    assert can_use["ripper"] == ["date_gaps"]


def test_a_comparison_does_not_take_a_models_directions_away(api, name):
    settings = {"dataset": "loans", "target": "defaulted"}
    train(api, name, **settings, effort="fast", monotone={"amount": 1})
    request = {**settings, "costs": {"ratio": 9}, "strategies": ["logistic", "tree"]}
    comparison = ok(api.post("/v1/comparisons?wait=true", json=request))
    problem(api.post(f"/v1/comparisons/{comparison['id']}/train", json={"model": name}), 409, "model_is_monotone")
