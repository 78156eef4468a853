"""Importing another library's model as a user does: with no option at first, and then with what a refusal advises."""

import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from tests.support.foreign_models import saved_by_classifier
from tests.support.loans import ok, problem, score, train

pytestmark = pytest.mark.sqlite_only

LIGHTGBM = {"n_estimators": 10, "num_leaves": 5, "n_jobs": 1, "verbose": -1}


def claims(seed, labels=(0, 1)):
    """Features and labels. Rows where `late` is 0 are like those where it is 5."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "late": random.integers(9, size=900),
            "job": pd.Categorical(random.choice(["?", "clerk", "nurse"], 900), ["clerk", "?", "nurse"]),
        }
    )
    risk = frame.late.replace(0, 5) / 2 + 2 * (frame.job == "?") + random.logistic(size=900)
    cuts = [5.0] if len(labels) == 2 else [3.0, 5.0]
    return frame, np.array(labels)[np.digitize(risk, cuts)]


class Importer:
    """Imports one file, with a dataset of its own."""

    def __init__(self, api, name, file, frame, labels):
        ok(api.put(f"/v1/datasets/{name}", content=frame.assign(y=labels).to_csv(index=False)), 201)
        self.api = api
        self.name = name
        self.file = file
        self.frame = frame

    def post(self, *options):
        query = "&".join([f"wait=true&dataset={self.name}&target=y", *options])
        return self.api.post(f"/v1/models/{self.name}/imports?{query}", content=self.file)

    def advice(self, code, *options):
        """The first option that the refusal names."""
        return re.search(r"\?(\w+=\S*?)\.?(?: |$)", problem(self.post(*options), 422, code)["remedy"])[1]

    def results(self, costs):
        ok(self.api.put(f"/v1/policies/{self.name}", json={"model": self.name, "costs": costs}), 201)
        return score(self.api, self.name, self.frame.to_dict("records"))["results"]


def assert_same_ranking(ours, theirs):
    assert np.corrcoef(ours, theirs)[0, 1] == pytest.approx(1, abs=1e-9)


def test_advice_about_xgboosts_missing_and_a_lost_category_gives_its_ranking(api, name):
    model = xgboost.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1, missing=0, enable_categorical=True)
    model.fit(*claims(0))
    frame, labels = claims(1)
    importer = Importer(api, name, saved_by_classifier(model), frame, labels)

    empty_cells = importer.advice("empty_cells_required")
    missing = importer.advice("missing_required", empty_cells)
    assert (empty_cells, missing) == ("empty_cells=job:?", "missing=0")
    problem(importer.post(empty_cells, "missing=none"), 422, "invalid_input")
    problem(importer.post("empty_cells=job", missing), 422, "invalid_input")
    problem(importer.post("category_columns=job"), 422, "needless_option")
    ok(importer.post(empty_cells, missing), 201)

    ours = np.array([result["probability"] for result in importer.results({"ratio": 5})])
    assert_same_ranking(np.log(ours / (1 - ours)), model.predict(frame, output_margin=True))
    assert ours.mean() == pytest.approx(labels.mean(), abs=1e-3)


def test_three_classes_in_an_order_of_their_own(api, name):
    order = ["low", "middle", "high"]
    frame, codes = claims(0, [0, 1, 2])
    model = lightgbm.LGBMClassifier(**LIGHTGBM, class_weight="balanced").fit(frame[["late"]], codes)
    frame, labels = claims(1, order)
    importer = Importer(api, name, model.booster_.model_to_string(), frame, labels)
    version = ok(importer.post("classes=low,middle,high"), 201)

    costs = {"actions": {"pass": {"low": 0, "middle": 1, "high": 9}, "flag": {"low": 1, "middle": 1, "high": 0}}}
    ours = pd.DataFrame([result["probabilities"] for result in importer.results(costs)])
    theirs = model.predict(frame[["late"]], raw_score=True)
    assert_same_ranking(np.log(ours.high / ours.low), theirs[:, 2] - theirs[:, 0])
    assert_same_ranking(np.log(ours.middle / ours.low), theirs[:, 1] - theirs[:, 0])
    assert ours.mean().to_dict() == pytest.approx(version["training_priors"], abs=1e-4)


def test_columns_with_no_names_in_a_wrong_order_are_asked_about(api, name):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1800, 2)), columns=["signal", "noise"])
    labels = (2 * frame.signal + random.logistic(size=1800) > 2).astype(int)
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(frame[:900].to_numpy(), labels[:900])
    importer = Importer(api, name, model.booster_.model_to_string(), frame[900:][["noise", "signal"]], labels[900:])
    assert problem(importer.post(), 422, "features_required")["parts"]["columns"] == ["noise", "signal"]


def test_a_refused_model_is_served_by_its_scores(api, name):
    frame, labels = claims(0)
    model = lightgbm.LGBMClassifier(**LIGHTGBM, linear_tree=True).fit(frame, labels)
    frame["theirs"] = model.predict_proba(frame)[:, 1]
    importer = Importer(api, name, model.booster_.model_to_string(), frame, labels)
    assert problem(importer.post(), 422, "unsupported_model")["parts"]["option"] == "score_column"
    train(api, name, dataset=name, target="y", score_column="theirs")
