"""Labelling over HTTP, through the client and from the command line."""

import json

import numpy as np
import polars as pl
import pytest

from benchmarks.labelling.planted import normal, plant
from breakeven_service.cli import main
from tests.support.loans import loans, ok, problem

POOL = loans(600, seed=9)


@pytest.fixture
def run(server, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("BREAKEVEN_API_KEY", server.key)
    monkeypatch.chdir(tmp_path)

    def run(words, status=0):
        with pytest.raises(SystemExit) as caught:
            main([*words.split(), "--url", server.url])
        printed = capsys.readouterr()
        assert caught.value.code == status, printed.err
        return printed

    return run


@pytest.fixture(scope="module")
def pool(client):
    client.policy("labelled").set(model="loans", costs={"ratio": 5})
    return client.upload("pool", POOL.drop("defaulted"))["name"]


def test_a_queue_is_labelled_and_trained_on_and_the_next_one_moves_on(run, server, client, pool, name):
    run(f"label-queue labelled --dataset {pool} --size 200 -o queue.csv")
    assert "may hold labels" in run(f"label-queue labelled --dataset {pool} -o queue.csv", status=3).err
    queue = pl.read_csv("queue.csv")
    assert queue["purpose"].to_list() == POOL["purpose"][queue["row"]].to_list()
    queue.with_columns(label=POOL["defaulted"][queue["row"]]).write_csv("queue.csv")
    assert "1,700 rows, 200 new labels" in run(f"labels {pool} queue.csv --name {name} --policy labelled").out

    version = client.train(name, dataset=name, target="defaulted", effort="fast")
    assert version["rows"] == 1700 and [each["name"] for each in version["features"]] == ["amount", "purpose"]
    assert version["training_prior"] == pytest.approx(loans()["defaulted"].mean())
    assert client.model("loans").evaluate(version=1, dataset=name)["rows"] == 1500

    client.policy(name).set(model=name, costs={"ratio": 5})
    rest = sorted(set(range(600)) - set(queue["row"]))
    request = {"dataset": pool, "size": 500, "skip": rest[:10]}
    found = ok(server.post(f"/v1/policies/{name}/label-queue?wait=true", json=request))
    assert sorted(item["row"] for item in found["items"]) == rest[10:]
    assert found["confident"] and found["warnings"] == ["Only 390 rows are left to label."]


def test_discovery_takes_the_answers_into_account(run, client, server, name):
    rng = np.random.default_rng(0)
    frame, groups = plant(normal(6)(rng, 1500), [15, 40], rng)
    client.upload(name, frame)
    known = int(np.flatnonzero(groups == 2)[0])
    pl.DataFrame({"row": [known, 3], "label": ["ring", None]}).write_csv("answers.csv")
    found = json.loads(run(f"discover --dataset {name} --size 4 --labelled answers.csv --json").out)
    assert [(groups[item["row"]], item["confident"]) for item in found["items"]] == [(1, True), *[(0, False)] * 3]
    assert found["items"][0]["record"] == frame.row(found["items"][0]["row"], named=True)

    made = client.labelling.add_labels(name, {known: "ring", 3: "ok"}, name=f"{name}-2", target="kind")
    assert [(each["name"], each["missing"]) for each in made["columns"][-2:]] == [("kind", 1498), ("chosen_from", 1498)]
    refusal = server.post(f"/v1/models/{name}/versions", json={"dataset": made["name"], "target": "kind"})
    assert "drawn at random" in problem(refusal, 422, "too_few_natural_rows")["detail"]


def test_learning_curves_take_a_policys_costs_and_unit(run, client, name):
    client.policy(name).set(
        model="loans",
        costs={"false_positive": 50, "false_negative": "0 if missing(amount) else amount / 3"},
        cost_unit="EUR",
    )
    printed = run(f"learning-curves --policy {name} --budget 500 --label-cost 5").out
    assert "COST PER RECORD (EUR)" in printed and "best mix" in printed
    found = next(client.jobs())["result"]
    assert sum(found["recommendation"]["rows"].values()) in (99, 100)
    own = client.policy(name).evaluate()["performance"]["cost_per_record"]
    assert found["cost_per_record"]["value"] == pytest.approx(own, rel=0.15)


def test_rows_from_where_the_rate_differs_come_with_advice(client, pool, policy, name):
    made = client.labelling.add_labels(pool, {0: True}, name=name, policy=policy.name)
    assert '"prior": 0.02' in made["warnings"][0]
    drawn = client.labelling.add_labels(pool, {0: True}, name=f"{name}-2", policy=policy.name, chosen=False)
    assert (drawn["rows"], len(drawn["columns"]), drawn["warnings"]) == (1501, 3, [])


LABELS = {"name": "refused", "policy": "labelled"}


@pytest.mark.parametrize(
    ("path", "body", "code", "pointer"),
    [
        ("policies/labelled/label-queue", {"dataset": "none"}, "dataset_not_found", "/dataset"),
        ("policies/labelled/label-queue", {"dataset": "fraud"}, "absent_feature", "/dataset"),
        ("policies/labelled/label-queue", {"dataset": "pool", "size": 0}, "invalid_input", "/size"),
        ("policies/labelled/label-queue", {"dataset": "pool", "skip": [600]}, "unknown_row", "/skip/0"),
        ("datasets/pool/discover", {"labelled": {"1": "a", "600": "b"}}, "unknown_row", "/labelled/1"),
        ("datasets/pool/discover", {"labelled": [600]}, "unknown_row", "/labelled/0"),
        ("datasets/pool/discover", {"ignore": ["amont"]}, "unknown_column", "/ignore/0"),
        ("datasets/pool/labels", LABELS | {"labels": []}, "invalid_input", "/labels"),
        ("datasets/pool/labels", LABELS | {"labels": {"1": "maybe"}}, "unknown_class", "/labels/0/label"),
        (
            "datasets/pool/labels",
            LABELS | {"labels": [{"row": 1, "label": y} for y in "01"]},
            "invalid_input",
            "/labels",
        ),
        ("datasets/pool/labels", {"name": "refused", "labels": {"1": 1}}, "invalid_input", "/target"),
        ("learning-curves", {"dataset": "loans"}, "invalid_input", "/target"),
        ("learning-curves", {"policy": "none"}, "policy_not_found", "/policy"),
        ("learning-curves", {"policy": "labelled", "label_cost": {"1": 5}}, "incomplete_costs", "/label_cost"),
        ("learning-curves", {"policy": "labelled", "label_cost": -1}, "invalid_input", "/label_cost"),
    ],
)
def test_bad_input_is_refused_before_any_job(server, pool, path, body, code, pointer):
    assert problem(server.post(f"/v1/{path}", json=body), 422, code)["errors"][0]["pointer"] == pointer
