import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit, softmax

from breakeven.errors import InvalidInput
from breakeven.model.form import Feature, Layer, Model, Network, Spline
from breakeven.model.scorer import Scorer
from breakeven.training.options import TrainingOptions
from breakeven.training.train import calibrate
from tests.support.problems import fit, fit_fast, loans, predict, table_of

SCALES = {
    "overconfident probability": lambda z: expit(3 * z + 4),
    "margin": lambda z: 0.3 * z + 7,
    "skewed": lambda z: np.exp(1.5 * z),
    "credit score": lambda z: 600 - 40 * z,
}


@pytest.mark.parametrize("scale", SCALES)
def test_a_score_is_calibrated_and_keeps_its_order(scale):
    frame, truth = loans(8000)
    frame = frame.with_columns(score=SCALES[scale](logit(truth)))
    fitted = fit(frame, score_column="score")
    falls = scale == "credit score"
    grid = np.linspace(1e-9, 1 - 1e-9, 5000) if "probability" in scale else np.sinh(np.linspace(-15, 15, 5000))
    steps = np.diff(Scorer(fitted.model).logits(grid[:, None])[:, 1])
    assert np.abs(predict(fitted, frame) - truth).mean() < 0.012
    assert ((-steps if falls else steps) > 0).all()
    assert any("Low values" in warning.detail for warning in fitted.warnings) == falls
    assert [feature.name for feature in fitted.model.features] == ["score"]


@pytest.mark.parametrize(("stretch", "is_suspect"), [(1.0, False), (2.5, True)])
def test_a_score_column_that_is_right_more_often_than_it_claims_is_pointed_out(stretch, is_suspect):
    random = np.random.default_rng(0)
    claimed = random.normal(-2, 1.3, 1500)
    is_positive = random.random(1500) < expit(stretch * (claimed + 2) - 2)
    frame = pl.DataFrame({"score": expit(claimed), "y": is_positive.astype(float)})
    codes = [warning.code for warning in fit(frame, score_column="score").warnings]
    assert "scores_assumed_held_out" in codes and ("rows_may_be_seen" in codes) == is_suspect


def test_scores_of_exactly_0_or_1_and_missing_ones_get_their_own_rates():
    frame, truth = loans(8000)
    score = np.where(frame["b"].to_numpy() > 1.5, np.nan, (3 * truth).round(1).clip(0, 1))
    frame = frame.with_columns(score=pl.Series(score, nan_to_null=True))
    predicted = predict(fit(frame, score_column="score"), frame)
    for own in (score == 0, score == 1, np.isnan(score)):
        assert predicted[own].mean() == pytest.approx(frame["y"].filter(own).mean(), abs=0.02)


def test_a_constant_score_is_refused():
    with pytest.raises(InvalidInput, match="constant"):
        fit(loans(600)[0].with_columns(score=0.5), score_column="score")


@pytest.fixture(scope="module")
def foreign():
    """Trained where the positive class is several times as common."""
    return fit_fast(loans(3000, intercept=-1.0)[0]).model


def test_a_model_from_elsewhere_is_moved_to_these_rows_and_keeps_its_order(foreign):
    frame, truth = loans(8000, seed=1)
    fitted = calibrate(foreign, table_of(frame), TrainingOptions(target="y"))
    assert fitted.model.members is foreign.members
    assert (fitted.model.stack.weights > 0).all()
    assert predict(fitted, frame).mean() == pytest.approx(frame["y"].mean())
    assert np.abs(fitted.evidence.probabilities[:, 1] - truth).mean() < 0.03
    assert fitted.warnings == []


def test_a_model_that_ranks_backwards_is_refused(foreign):
    with pytest.raises(InvalidInput) as caught:
        calibrate(foreign, table_of(loans(2000, seed=1)[0]), TrainingOptions(target="y", positive="0"))
    assert caught.value.code == "backward_scores"


def test_a_model_that_finds_the_other_class_is_turned_round_by_its_classes(foreign):
    frame, truth = loans(8000, seed=1)
    fitted = calibrate(foreign, table_of(frame), TrainingOptions(target="y", positive="0"), model_classes=["0", "1"])
    assert fitted.classes == ("1", "0")
    assert np.abs(fitted.evidence.probabilities[:, 0] - truth).mean() < 0.03


def test_rows_that_a_model_knows_too_well_bring_a_warning(foreign):
    frame, truth = loans(2000, seed=1)
    table = table_of(frame.with_columns(y=truth > 0.2))
    assert "trained on" in calibrate(foreign, table, TrainingOptions(target="y")).warnings[0].detail


def three_classes(labels):
    """An overconfident model of x with the wrong class shares, rows with these labels, and their true probabilities."""
    random = np.random.default_rng(0)
    x = random.normal(size=6000)
    truth = softmax(np.outer(x, [0, 1, -1]) + np.array([0, -1, -3]), axis=1)
    codes = (random.random((6000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    identity = Spline(0, np.array([-9.0, 9.0]), np.array([[-9.0, 1.0, 0.0]]), missing=0.0)
    network = Network(np.zeros(1, np.int64), (Layer(np.ones((1, 1)), np.zeros(1)),))
    model = Model((Feature("x", "number"),), (identity,), (network,), Layer(np.array([[3.0, -3.0]]), np.ones(2)))
    return model, pl.DataFrame({"x": x, "y": np.array(labels)[codes]}), truth


@pytest.mark.parametrize(
    ("labels", "stated"), [([0, 1, 2], False), ([-1, 2, 10], False), (["a", "b", "c"], False), (["z", "a", "m"], True)]
)
@pytest.mark.parametrize("positive", [0, 2])
def test_three_classes_get_their_true_probabilities(labels, stated, positive):
    model, frame, truth = three_classes(labels)
    names = [str(label) for label in labels]
    options = TrainingOptions(target="y", positive=names[positive])
    fitted = calibrate(model, table_of(frame), options, model_classes=names if stated else ())
    truth = truth[:, [names.index(name) for name in fitted.classes]]
    assert np.abs(softmax(Scorer(fitted.model).logits(frame[["x"]].to_numpy()), axis=1) - truth).mean() < 0.01
    assert np.abs(fitted.evidence.probabilities - truth).mean() < 0.01
    assert fitted.warnings == []


def test_classes_that_do_not_fit_the_model_are_refused():
    model, frame, _ = three_classes(["z", "a", "m"])
    options = TrainingOptions(target="y")
    for rows, classes, code in [
        (frame, [], "classes_required"),
        (frame, ["z", "a", "a"], "invalid_input"),
        (frame, ["z", "a", "q"], "unknown_class"),
        (frame.filter(pl.col("y") != "m"), [], "too_few_classes"),
    ]:
        with pytest.raises(InvalidInput) as caught:
            calibrate(model, table_of(rows), options, model_classes=classes)
        assert caught.value.code == code
    warning = calibrate(model, table_of(frame), options, model_classes=["z", "m", "a"]).warnings[0]
    assert warning.parts["classes"] == ["z", "a", "m"]
