import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

from breakeven import BreakevenClassifier
from tests.support.loans import loans
from tests.support.payments import payments
from tests.support.validation_data import THREE_ACTIONS

CHECK = """
from sklearn.utils.estimator_checks import check_estimator
from breakeven import BreakevenClassifier
assert {check["status"] for check in check_estimator(BreakevenClassifier(effort="fast"))} == {"passed"}
"""


@pytest.fixture
def fitted():
    frame = loans().to_pandas()
    return BreakevenClassifier(effort="fast").fit(frame.drop(columns="defaulted"), frame["defaulted"])


def test_it_passes_every_check_of_scikit_learn():
    """In a process of its own, because one check is skipped unless a variable is set before SciPy is imported."""
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    result = subprocess.run([sys.executable, "-c", CHECK], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]


def test_costs_and_prior_set_after_fitting_give_the_services_answers(fitted, policy):
    rows = loans(400, seed=4).drop("defaulted").to_pandas()
    before = fitted.predict(rows)
    fitted.set_params(costs={"ratio": 20}).prior = 0.02
    served = policy.score(rows)
    assert fitted.decide(rows).equals(served.drop(columns="revision"))
    assert fitted.predict_proba(rows)[:, 1].tolist() == served["probability"].tolist()
    assert fitted.predict(rows).tolist() == (served["action"] == "flag").tolist() != before.tolist()


def test_the_rare_class_is_positive_wherever_it_sorts():
    frame = payments(3000, 0)
    rows = frame.drop("label")
    model = BreakevenClassifier(costs=THREE_ACTIONS, ignore=["amount"], effort="fast").fit(rows, frame["label"])
    model.constraints = {"max_rate": {"review": 0.02}}
    results = model.decide(rows)
    assert model.classes_.tolist() == ["fraud", "legit"] and model.positive_ == "fraud"
    assert model.predict_proba(rows)[:, 0].tolist() == results["probability"].to_list()
    assert (model.predict(rows) == "legit").tolist() == (results["action"] == "approve").to_list()
    assert 0.005 < (results["action"] == "review").mean() < 0.04


def test_it_does_not_guess_the_positive_class():
    x = np.random.default_rng(0).normal(size=(100, 1))
    y = np.where(x[:, 0] > np.median(x), "a", "b")
    model = BreakevenClassifier(effort="fast")
    assert model.fit(x, y).score(x, y) > 0.9
    with pytest.raises(ValueError, match="positive="):
        model.set_params(costs={"ratio": 5}).predict(x)
    assert clone(model).set_params(positive="a").fit(x, y).positive_ == "a"


def test_settings_are_checked(fitted):
    rows = loans(1).drop("defaulted")
    costs = [[[0, 1], [5, 0]], {"ratio": -1}, {"ratio": 5, "threshold": 0.2}, {"false_positive": 1}]
    others = [("prior", 2), ("prior", np.nan), ("constraints", {"x": 1})]
    for name, value in [*(("costs", spelling) for spelling in costs), *others]:
        with pytest.raises(ValueError) as refusal:
            fitted.set_params(**{"costs": None, "prior": None, name: value}).predict(rows)
        assert refusal.value.faults[0].pointer.startswith(f"/{name}")


def test_the_default_costs_serve_labels_that_are_too_long_for_an_action():
    x = np.random.default_rng(0).normal(size=(100, 1))
    y = np.where(x[:, 0] > 1, "rare" * 30, "common")
    assert BreakevenClassifier(effort="fast").fit(x, y).score(x, y) > 0.9
