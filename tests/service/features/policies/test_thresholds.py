"""Formulas, several actions and classes, constraints and previews, through a server."""

import itertools

import numpy as np
import polars as pl
import pytest

from tests.support.loans import RECORD, loans, ok, problem, put, score, train, upload
from tests.support.payments import payments
from tests.support.tables import ARROW, post_table, table_of
from tests.support.validation_data import THREE_ACTIONS


@pytest.mark.sqlite_only
def test_a_capped_policy_by_amount_does_on_new_rows_what_its_preview_said(api, fraud, name):
    path = f"/v1/policies/{name}"
    change = {"costs": THREE_ACTIONS, "constraints": {"max_rate": {"review": 0.02}}}
    put(api, name, model=fraud, costs={"ratio": 20})
    preview = ok(api.post(f"{path}/preview", json=change))
    assert any('"flag" was costed as "block"' in warning for warning in preview["warnings"])
    assert preview["intervals"]["cost_change_per_record"][1] < 0 < preview["changed_share"]
    problem(api.patch(path, json=change), 409, "new_fields")
    policy = ok(api.patch(path + "?accept_new_fields=true", json=change))
    assert (policy["revision"], policy["threshold"], policy["bands"], policy["fields"]) == (
        2,
        None,
        None,
        {"amount": "number"},
    )
    assert policy["constraint_results"] == preview["policy"]["constraint_results"]

    fresh = payments(100_000, 1)
    results = table_of(post_table(api, path, fresh, ARROW))
    is_fraud = (fresh["label"] == "fraud").to_numpy()
    amount = fresh["amount"].to_numpy()
    p = results["probability"].to_numpy()
    costs = np.array([amount * is_fraud, np.full(len(p), 4), (0.1 * amount + 2) * ~is_fraud])
    actions = results["action"].replace_strict({"approve": 0, "review": 1, "block": 2}).to_numpy()
    paid = np.choose(actions, costs)
    assert (actions == 1).mean() == pytest.approx(0.02, abs=3 * np.sqrt(0.02 / 30_000 + 0.02 / 100_000))
    low, high = preview["proposed"]["intervals"]["cost_per_record"]
    assert paid.mean() == pytest.approx(
        preview["proposed"]["cost_per_record"], abs=np.hypot((high - low) / 2, 2 * paid.std() / 316)
    )
    cuts = np.quantile(p, np.linspace(0.8, 1, 81))
    pairs = [(one, other) for one, other in itertools.combinations_with_replacement(range(81), 2) if other - one <= 8]
    assert paid.mean() < min(np.choose(np.digitize(p, cuts[[one, other]]), costs).mean() for one, other in pairs)

    again = ok(api.patch(path, json={"prior": 0.1}))["constraint_results"][0]
    assert again["price"] > policy["constraint_results"][0]["price"] and again["low"] < 0.02 < again["high"]
    refusal = problem(
        api.patch(path, json={"constraints": {"max_rate": {"review": 0.01, "block": 0.01}, "min_recall": 0.9}}), 422
    )
    assert "best attainable" in refusal["detail"]
    assert ok(api.post(f"{path}/rollback", json={"revision": 2}))["constraint_results"] == policy["constraint_results"]


def test_a_record_has_its_own_cut_or_an_error_that_names_the_field(api, fraud, name):
    costs = {"false_positive": 5, "true_negative": "-0.02 * amount", "false_negative": "amount", "true_positive": -50}
    put(api, name, model=fraud, costs=costs)
    records = [{"risk": 0, "amount": amount} for amount in (0, 10, 100, 1000, -50)]
    cuts = [each["threshold"] for each in score(api, name, records)["results"]]
    assert cuts == pytest.approx([0.090909, 0.079755, 0.044586, 0.023256, 1], abs=5e-7)
    records[1]["amount"] = None
    refusal = problem(api.post(f"/v1/policies/{name}/score", json={"records": records}), 422, "invalid_record")
    assert [each["pointer"] for each in refusal["errors"]] == ["/records/1/amount"]
    table = table_of(post_table(api, f"/v1/policies/{name}", pl.DataFrame(records), "text/csv", "?on_error=report"))
    assert table["action"].is_null().arg_true().to_list() == [1] and '"amount" has no value' in table["error"][1]


def test_a_category_test_may_name_what_the_model_never_saw(api, name):
    put(api, name, model="loans", costs={"false_positive": 1, "false_negative": '3 if purpose == "boat" else 9'})
    answer = score(api, name, [RECORD | {"purpose": purpose} for purpose in ("Boat", "yacht", "car")])
    assert [each["threshold"] for each in answer["results"]] == [0.25, 0.1, 0.1]
    assert answer["results"][0]["probability"] == answer["results"][1]["probability"]
    assert "record 0 and 1 more" in answer["warnings"][0]


def test_a_field_that_training_lacks_must_be_declared_and_asks_for_a_dataset(api, fraud, name):
    path = f"/v1/policies/{name}"
    policy = {"model": fraud, "costs": {"false_positive": "fee", "false_negative": 90}}
    problem(api.put(path, json=policy), 422, "invalid_formula")
    put(api, name, **policy, cost_fields=["fee"])
    assert score(api, name, [{"risk": 0, "fee": 10}])["results"][0]["threshold"] == 0.1
    problem(api.post(f"{path}/preview", json={}), 422, "dataset_required")
    problem(api.patch(path, json={"constraints": {"min_recall": 0.9}}), 422, "dataset_required")
    upload(api, name, payments(3000, 2).with_columns(fee=10))
    assert ok(api.post(f"{path}/preview", json={"dataset": name}))["rows"] == 3000
    assert ok(api.patch(path, json={"constraints": {"min_recall": 0.9}, "evidence_dataset": name}))[
        "constraint_results"
    ]
    assert name in problem(api.delete(f"/v1/datasets/{name}"), 409)["detail"]


def test_fixed_costs_have_bands_and_keep_the_order_of_actions(api, fraud, name):
    cells = {"wave": (0, 100), "review": (4, 4), "also review": (4, 4), "block": (20, 0)}
    costs = {"actions": {action: {"Legit": legit, "fraud": loss} for action, (legit, loss) in cells.items()}}
    put(api, name, model=fraud, costs=costs)
    policy = ok(api.get(f"/v1/policies/{name}"))
    assert list(policy["costs"]["actions"]) == list(cells)
    assert [tuple(band.values()) for band in policy["bands"]] == [
        ("wave", 0, 0.04),
        ("review", 0.04, 0.8),
        ("block", 0.8, 1),
    ]
    assert (
        policy["summary"].endswith("wave up to 4%, review above 4%, block above 80%")
        and "also review" in policy["warnings"][0]
    )
    del costs["actions"]["block"]["fraud"]
    problem(api.patch(f"/v1/policies/{name}", json={"costs": costs}), 422, "incomplete_costs")


def test_priors_by_a_segment_that_is_no_feature(api, fraud, name):
    fresh = payments(60_000, 3)
    rates = dict(fresh.group_by("country").agg((pl.col("label") == "fraud").mean()).rows())
    prior = {"by": "country", "values": {"DE": rates["DE"]}, "default": rates["FR"]}
    assert put(api, name, model=fraud, costs={"ratio": 20}, prior=prior)["model_threshold"] is None
    results = table_of(post_table(api, f"/v1/policies/{name}", fresh, ARROW, "?keep=country"))
    assert dict(results.group_by("country").agg(pl.col("probability").mean()).rows()) == pytest.approx(rates, rel=0.06)
    answer = score(api, name, [{"risk": 1, "country": country} for country in ("ES", None)])
    assert answer["results"][0] == answer["results"][1] and answer["prior"] == prior
    assert "default prior" in answer["warnings"][0]


def test_rows_that_a_version_was_fitted_on_are_never_scored_by_it(api, policy, name):
    own = ok(api.post(f"{policy}/evaluation"))
    upload(api, name, loans().reverse())
    upload(api, name + "new", loans(seed=8))
    for dataset in ("loans", name):
        found = ok(api.post(f"{policy}/evaluation", json={"dataset": dataset}))
        assert found["metrics"] == pytest.approx(own["metrics"], rel=1e-3)
    found = ok(api.post(f"{policy}/evaluation", json={"dataset": name + "new"}))
    frame = loans(seed=8).with_columns(pl.DataFrame(score(api, name, loans(seed=8).to_dicts())["results"]))
    assert found["performance"]["recall"] == pytest.approx((frame.filter(defaulted=1)["action"] == "flag").mean())
    assert found["prior"] == pytest.approx(0.02)


def test_versions_are_evaluated_and_compared(api, name):
    upload(api, name, loans(2000, seed=6))
    weak = train(api, name, dataset=name, target="defaulted", features=["purpose"], effort="fast")
    ok(api.post(f"/v1/models/{name}/imports", content=api.get("/v1/models/loans/versions/1/export").content), 201)
    found = ok(api.post(f"/v1/models/{name}/versions/1/evaluation"))
    assert found["metrics"]["auc"] == pytest.approx(weak["metrics"]["auc"])
    assert found["curves"].keys() == {"roc", "precision_recall", "lift", "gain", "profit", "cost", "reliability"}
    grid = ok(api.post(f"/v1/models/{name}/versions/2/sensitivity", json={"ratios": [5, 50], "priors": [0.01, 0.1]}))
    assert (len(grid["points"]), len(grid["regret"])) == (4, 8)
    ranges = ok(api.post(f"/v1/models/{name}/hull"))["ranges"]
    assert next(each["version"] for each in ranges if each["low_ratio"] < 9 < (each["high_ratio"] or 1e9)) == 2
    put(api, name, model=name, version=1, costs={"ratio": 9})
    preview = ok(api.post(f"/v1/policies/{name}/preview", json={"version": "latest", "dataset": name}))
    assert preview["proposed"]["savings"] > preview["current"]["savings"]
    assert ok(api.get(f"/v1/policies/{name}"))["revision"] == 1


def test_explain_gives_each_actions_cost_and_what_moved_the_score(api, policy, name):
    records = [{"amount": 9000, "purpose": "car"}, {"amount": 1100, "purpose": "holiday"}]
    large, holiday = score(api, name, records, "?explain=true")["results"]
    assert large["expected_costs"] == pytest.approx(
        {"pass": 20 * large["probability"], "flag": 1 - large["probability"]}
    )
    assert [(each["reasons"][0]["feature"], each["reasons"][0]["effect"] > 0) for each in (large, holiday)] == [
        ("amount", True),
        ("purpose", True),
    ]
    table = table_of(post_table(api, policy, pl.DataFrame(records), "text/csv", "?explain=true"))
    assert table["expected_costs.pass"][0] == large["expected_costs"]["pass"] and table["reasons"][1].startswith(
        "purpose +"
    )


@pytest.mark.sqlite_only
def test_more_than_two_classes(api, name):
    def machines(rows, seed, shares):
        random = np.random.default_rng(seed)
        state = random.choice(3, rows, p=shares)
        columns = {"heat": random.normal(2.0 * (state == 1)), "noise": random.normal(2.0 * (state == 2))}
        return pl.DataFrame(columns | {"state": np.array(["fine", "worn", "broken"])[state]})

    upload(api, name, machines(4000, 0, [0.7, 0.2, 0.1]))
    version = train(api, name, dataset=name, target="state", effort="fast")
    assert (version["classes"], version["positive"]) == (["fine", "worn", "broken"], "broken")
    cells = {"run": (0, 10, 100), "oil": (2, 1, 90), "replace": (20, 20, 20), "scrap": (99, 99, 99)}
    costs = {"actions": {action: dict(zip(version["classes"], row, strict=True)) for action, row in cells.items()}}
    prior = {"fine": 0.9, "worn": 0.04, "broken": 0.06}
    assert "scrap" in put(api, name, model=name, costs=costs, prior=prior)["warnings"][0]
    fresh = machines(8000, 1, list(prior.values()))
    results = score(api, name, fresh.to_dicts())["results"]
    p = np.array([list(each["probabilities"].values()) for each in results])
    assert p.mean(axis=0) == pytest.approx(list(prior.values()), abs=0.012)
    assert [each["action"] for each in results] == [
        list(cells)[at] for at in (p @ np.array(list(cells.values())).T).argmin(axis=1)
    ]
    assert {each["threshold"] for each in results} == {None}
    assert (
        table_of(post_table(api, f"/v1/policies/{name}", fresh, ARROW))["probabilities.worn"].to_list()
        == p[:, 1].tolist()
    )
    confusion = ok(api.post(f"/v1/policies/{name}/evaluation"))["performance"]["confusion"]
    assert {label: sum(row[label] for row in confusion.values()) for label in prior} == pytest.approx(prior)


def test_a_thin_file_is_told_what_to_upload_and_a_cap_sets_the_baseline(api, fraud, name):
    path = f"/v1/policies/{name}"
    assert put(api, name, model=fraud, costs={"ratio": 1e-9})["warning_details"][0]["code"] == "flags_none"
    ok(api.patch(path, json={"costs": {"ratio": 200}, "constraints": {"max_rate": {"flag": 0.05}}}))
    performance = ok(api.post(f"{path}/evaluation"))["performance"]
    assert (performance["best_constant_action"], performance["savings"] > 0) == ("pass", True)

    upload(api, name, payments(12_000, 4).group_by("label", maintain_order=True).head(500))
    change = {"evidence_dataset": name, "prior": 0.002, "constraints": {"min_precision": 0.5}}
    refusal = problem(api.patch(path, json=change), 422, "constraints_unattainable")
    assert "negatives, where this one has 500" in refusal["detail"]
