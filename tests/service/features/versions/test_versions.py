import gzip
import json

import lightgbm
import numpy as np
import polars as pl
import pytest

from tests.support.loans import RECORD, loans, ok, problem, score, train, upload
from tests.support.server import eventually


def test_a_version_describes_itself(api):
    version = ok(api.get("/v1/models/loans/versions/1"))
    assert (version["classes"], version["positive"], version["strategy"]) == (["0", "1"], "1", "natural")
    assert version["training_prior"] == pytest.approx(loans()["defaulted"].mean())
    assert version["features"] == [{"name": "amount", "type": "number"}, {"name": "purpose", "type": "category"}]
    assert version["metrics"].keys() >= {"auc", "average_precision", "log_loss", "brier"}
    assert 0.7 < version["metrics"]["auc"] < 0.9
    assert ok(api.get("/v1/models/loans/versions"))["items"] == [version]
    assert {"name": "loans", "latest_version": 1, "versions": [1]} in ok(api.get("/v1/models"))["items"]


@pytest.mark.sqlite_only
def test_other_labels_and_unlabelled_rows_give_the_same_model(api, name):
    labelled = loans().with_columns(pl.col("defaulted").replace_strict({0: "legit", 1: "Fraud"}))
    unlabelled = loans(40, seed=5).with_columns(defaulted=pl.lit(None, pl.String))
    upload(api, name, pl.concat([labelled, unlabelled]))
    response = api.post(f"/v1/models/{name}/versions", json={"dataset": name, "target": "defaulted"})
    assert ok(response, 202)["state"] == "queued"
    job = eventually(lambda: (job := ok(api.get(response.headers["Location"])))["finished_at"] and job)
    assert (job["state"], job["progress"], job["error"]) == ("succeeded", 1, None)
    version = job["result"]
    assert (version["classes"], version["rows"], version["unlabelled_rows"]) == (["legit", "Fraud"], 1500, 40)
    assert any("40" in warning for warning in version["warnings"])
    assert version["digest"] == ok(api.get("/v1/models/loans/versions/1"))["digest"]


@pytest.mark.parametrize(
    ("labels", "settings", "code", "says"),
    [
        ([0, 1] * 50, {"target": "lable"}, "unknown_column", 'Did you mean "label"'),
        ([0, 1] * 50, {"target": None}, "invalid_input", "target is required"),
        ([0, 1] * 50, {"dataset": "none"}, "dataset_not_found", "PUT /v1/datasets/none"),
        ([0] * 100, {}, "one_class", '100 of "0"'),
        ([1] * 30 + [None] * 70, {}, "one_class", "70 rows with no label"),
        ([0] * 97 + [1] * 3, {}, "too_few_positives", '97 of "0", 3 of "1"'),
        (list(range(100)), {}, "too_many_classes", "100 different values"),
        (["a", "b"] * 50, {}, "positive_required", '50 of "a"'),
        (["a"] * 80 + ["b"] * 20, {"prior": 0.01}, "positive_required", "stated prior"),
        (["a"] * 80 + ["b"] * 20, {"positive": "c"}, "unknown_class", '"a", "b"'),
        ([0, 1] * 50, {"features": ["x", "label"]}, "invalid_features", "is the target"),
        ([0, 1] * 50, {"ignore": ["x"]}, "no_features", "No column is left"),
        ([0, 1] * 50, {"costs": {"ratio": 5}}, "invalid_input", '"costs" is not known'),
        ([0, 1] * 50, {"prior": 1}, "invalid_input", "prior is 1"),
    ],
)
def test_what_cannot_be_trained_is_refused_at_once_and_leaves_nothing(api, name, labels, settings, code, says):
    upload(api, name, pl.DataFrame({"x": range(100), "label": labels}))
    jobs = ok(api.get("/v1/jobs"))
    response = api.post(f"/v1/models/{name}/versions", json={"dataset": name, "target": "label"} | settings)
    assert says in problem(response, 422, code)["detail"]
    problem(api.get(f"/v1/models/{name}"), 404)
    assert ok(api.get("/v1/jobs")) == jobs


@pytest.mark.sqlite_only
def test_later_versions_inherit_and_never_move_a_policy(api, name):
    path = f"/v1/policies/{name}"
    first = train(api, name, dataset="loans", target="defaulted", ignore=["purpose"], prior=0.01, effort="fast", seed=3)
    policy = ok(api.put(path, json={"model": name, "costs": {"ratio": 9}}), 201)
    assert (policy["prior"], policy["prior_source"]) == (0.01, "version")

    second = train(api, name, features=["amount", "purpose"], prior=0.03)
    assert second["settings"] == first["settings"] | {"features": ["amount", "purpose"], "ignore": None, "prior": 0.03}
    assert ok(api.put(path, json={"model": name, "costs": {"ratio": 8}}))["version"] == 1
    assert score(api, name, [{"amount": 5}])["version"] == 1

    refusal = problem(api.patch(path, json={"version": "latest"}), 409, "new_fields")
    assert refusal["errors"] == [{"pointer": "/purpose", "detail": '"purpose" would be required.'}]
    policy = ok(api.patch(path + "?accept_new_fields=true", json={"version": "latest"}))
    assert (policy["version"], policy["prior"]) == (2, 0.03)

    train(api, name, positive=0, prior=None)
    problem(api.patch(path, json={"version": 3}), 422, "classes_differ")
    assert name in problem(api.delete(f"/v1/models/{name}/versions/1"), 409, "version_in_use")["detail"]
    ok(api.delete(f"/v1/models/{name}/versions/3"), 204)
    export = api.get(f"/v1/models/{name}/versions/2/export").content
    assert ok(api.post(f"/v1/models/{name}/imports", content=export), 201)["version"] == 4


def test_an_export_gives_the_same_answers_on_another_instance(api, policy, instance):
    export = api.get("/v1/models/loans/versions/1/export").content
    other = instance.serve("--no-jobs")
    version = ok(other.post("/v1/models/moved/imports?wait=true", content=export), 201)
    assert version["digest"] == ok(api.get("/v1/models/loans/versions/1"))["digest"]
    ok(other.put("/v1/policies/moved", json={"model": "moved", "costs": {"ratio": 20}, "prior": 0.02}), 201)
    records = loans(300, seed=9).to_dicts()
    assert score(other, "moved", records)["results"] == score(api, policy.split("/")[-1], records)["results"]

    def evaluate(server, model, dataset):
        return ok(server.post(f"/v1/models/{model}/versions/1/evaluation", json={"dataset": dataset}))["metrics"]

    for dataset in ("seen", "seen-too"):
        upload(other, dataset, loans()[:1000])
    flattering = evaluate(other, "moved", "seen")
    upload(other, "training", loans())  # from now on, the rows that it was fitted on can be told
    assert evaluate(other, "moved", "seen") == evaluate(other, "moved", "seen-too") != flattering

    document = json.loads(gzip.decompress(export))
    document["content"]["model"]["columns"][0]["feature"] = 99
    for damaged in (export[:-20], gzip.compress(json.dumps(document).encode()), gzip.compress(b"{}")):
        problem(other.post("/v1/models/moved/imports", content=damaged), 422)


@pytest.mark.sqlite_only
def test_a_lightgbm_model_is_calibrated_and_served(api, name):
    fitting = loans(seed=3)
    fresh = loans(3000, seed=4)
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "num_leaves": 4, "scale_pos_weight": 9}
    booster = lightgbm.train(
        settings,
        lightgbm.Dataset(fitting[["amount"]].to_numpy(), fitting["defaulted"].to_numpy(), feature_name=["amount"]),
        30,
    )
    theirs = booster.predict(fresh[["amount"]].to_numpy())
    upload(api, name, fresh.with_columns(theirs=theirs, wrong=1 - theirs))
    path = f"/v1/models/{name}/imports?wait=true&dataset={name}&target=defaulted"
    file = booster.model_to_string()
    problem(api.post(f"/v1/models/{name}/imports", content=file), 422)
    problem(api.post(path + "&predictions=wrong", content=file), 422, "predictions_differ")
    version = ok(api.post(path + "&predictions=theirs", content=file), 201)
    assert (version["version"], version["origin"]) == (1, "LightGBM")
    ok(api.put(f"/v1/policies/{name}", json={"model": name, "costs": {"ratio": 5}}), 201)
    ours = np.array([each["probability"] for each in score(api, name, fresh.to_dicts())["results"]])
    assert (np.diff(ours[np.argsort(theirs)]) >= 0).all()
    assert ours.mean() == pytest.approx(fresh["defaulted"].mean(), abs=0.005) != theirs.mean()


@pytest.mark.sqlite_only
def test_a_score_column_has_its_cut_on_the_users_scale(api, name):
    upload(api, name, loans().drop_nulls())
    train(api, name, dataset=name, target="defaulted", score_column="amount")
    cut = ok(api.put(f"/v1/policies/{name}", json={"model": name, "costs": {"ratio": 20}, "prior": 0.03}), 201)[
        "score_threshold"
    ]
    results = score(api, name, [RECORD | {"amount": cut * factor} for factor in (0.999, 1.001)])["results"]
    assert [each["action"] for each in results] == ["pass", "flag"]
