"""The one correction that every strategy's raw score gets."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from breakeven.estimator import BreakevenClassifier
from breakeven.training.ensemble.stack import OutOfFoldScores
from breakeven.training.strategies.correction import fit_correction
from tests.support.problems import draw, fit, loans, noise, predict

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(-3, 1.5, 40_000)
LABELS = draw(RANDOM, LOGITS) == 1


def corrected(*paths, has_enough=True):
    paths = [np.atleast_2d(path) for path in paths]
    every = np.ones(len(LOGITS))
    return fit_correction(OutOfFoldScores(paths, every > 0, LABELS, every, LABELS.mean(), has_enough)).logits(paths)


def error(logits):
    return np.abs(expit(logits) - expit(LOGITS)).mean() / LABELS.mean()


@pytest.mark.parametrize("raw", [LOGITS + 3, LOGITS / 100, 1e4 * LOGITS, expit(LOGITS / 2 + 1)], ids=range(4))
def test_a_shifted_scaled_or_bent_score_becomes_the_true_probability_in_the_same_order(raw):
    logits = corrected(raw)
    assert error(logits) < 0.08
    assert np.array_equal(np.argsort(logits), np.argsort(raw))


@pytest.mark.parametrize("taken_up", [1, 0.6])
def test_a_tilt_is_taken_out_which_no_curve_of_the_score_can_do(taken_up):
    tilt = np.random.default_rng(1).normal(2, 1.5, len(LOGITS))
    raw = LOGITS + taken_up * tilt
    assert error(corrected(raw, tilt)) < 0.08 < 0.3 < error(corrected(raw))


def test_held_out_rows_choose_the_candidate():
    assert error(corrected([LOGITS[::-1], LOGITS + 2, LOGITS + LOGITS[::-1]])) < 0.08


def test_a_constant_or_backward_score_gives_the_prior():
    assert expit(corrected(np.zeros(len(LOGITS)))) == pytest.approx(LABELS.mean(), rel=0.01)
    assert expit(corrected(-LOGITS)) == pytest.approx(LABELS.mean(), rel=0.1)


def test_with_no_labels_to_judge_by_the_level_is_the_prior():
    assert expit(corrected(LOGITS + 3, has_enough=False)).mean() == pytest.approx(LABELS.mean())


def test_oversampling_finds_nothing_in_noise():
    """Copies made before the folds were dealt would give an AUC near 1."""
    options = {"strategy": "oversample", "strategy_options": {"learner": "tree"}}
    assert np.mean([fit(noise(400, 40, seed=seed), **options).metrics["auc"] for seed in range(3)]) < 0.58


def test_time_folds_and_several_cores_give_one_calibrated_model():
    frame, truth = loans(3000)
    options = {"strategy": "smote", "strategy_options": {"learner": "logistic"}, "time": "day"}
    one, two = (fit(frame.with_columns(day=pl.int_range(3000) // 10), cores=cores, **options) for cores in (1, 2))
    first = one.evidence.folds == 0
    assert one.evidence.probabilities[first, 1].mean() == pytest.approx(truth.mean(), rel=0.3)
    assert np.array_equal(predict(one, frame), predict(two, frame))
    assert predict(one, frame).mean() == pytest.approx(truth.mean(), rel=0.15)


def test_the_scikit_learn_estimator_takes_a_strategy():
    frame = loans(500)[0]
    model = BreakevenClassifier(strategy="tree", strategy_options={"leaves": 2}).fit(frame.drop("y"), frame["y"])
    assert len(np.unique(model.predict_proba(frame.drop("y"))[:, 1])) == 2


def test_chosen_rows_do_not_raise_the_default_strategys_level():
    """They weigh more in a fold than in the final fit, which left alone raises the level by a ninth."""
    (pool, truth) = loans(20_000, seed=50, intercept=-4.5)
    levels = []
    for seed in range(6):
        natural = loans(800, seed=seed, intercept=-4.5)[0]
        frame = pl.concat([natural.with_columns(c=0), pool[np.argsort(-truth)[:600]].with_columns(c=1)])
        levels.append(predict(fit(frame, chosen="c", effort="fast"), pool).mean() / natural["y"].mean())
    assert np.mean(levels) == pytest.approx(1, abs=0.06)
