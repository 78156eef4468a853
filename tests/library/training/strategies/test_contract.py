"""What every strategy of the registry promises."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from breakeven._base.serialisation import digest_of, pack, unpack
from breakeven.errors import InvalidInput
from breakeven.model.encode import encode_dataset
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer
from breakeven.training.catalog.registry import NATURAL, STRATEGIES
from breakeven.training.ensemble.cross_fitting import CrossFitter, fit_ensemble
from breakeven.training.ensemble.fit_result import apply_class_shift, check_stored_form
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_features
from breakeven.training.strategies.method import method_for
from breakeven.training.validation.sample import TrainingSample
from tests.support.problems import auc, draw, table_of

every_strategy = pytest.mark.parametrize("name", STRATEGIES)

# Smaller than the defaults, for whichever strategy has such an option.
QUICK = {"trees": 12, "learning_rate": 0.4, "learner": "logistic", "epochs": 20, "false_negative": "amount"}


def payments(rows, seed):
    """About one in ten is positive, and those are unusual. Gives the true probabilities too."""
    rng = np.random.default_rng(seed)
    a, b, size = rng.normal(size=(3, rows))
    kind = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    logits = -4 + 2 * a + 0.8 * b + np.array([-0.5, 0, 0.5, 1])[kind]
    columns = {
        "a": a,
        "b": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, b), nan_to_null=True),
        "amount": np.exp(2 + size),
        "kind": pl.Series(np.array(["car", "home", "study", "other"])[kind]).scatter(np.arange(0, rows, 50), None),
        "y": draw(rng, logits),
    }
    return pl.DataFrame(columns), expit(logits)


def prepared(name, frame, **settings):
    own = {key: value for key, value in QUICK.items() if key in STRATEGIES[name].described_options()}
    options = TrainingOptions(target="y", strategy=name, strategy_options=own, effort="fast", **settings)
    table = table_of(frame)
    labels = read_labels(table, options)
    sample = TrainingSample.from_table(table, choose_features(table, labels.rows, options)[0], labels, options)
    return sample, method_for(sample, options)


def outcome_of(sample, method):
    return fit_ensemble(sample, method, 1, lambda share: None)


@cache
def trained(name):
    sample, method = prepared(name, payments(2000, seed=1)[0])
    return sample, method, outcome_of(sample, method)


@cache
def new_rows():
    frame, truth = payments(20_000, seed=2)
    return frame, truth, encode_dataset(table_of(frame), trained(NATURAL)[0].features)


@cache
def predicted(name):
    return expit(Scorer(trained(name)[2].model).logits(new_rows()[2])[:, 1])


@every_strategy
def test_probabilities_match_the_natural_rate(name):
    sample, _, outcome = trained(name)
    held_out = expit(np.concatenate(outcome.out_of_fold_logits)[:, 1])
    assert held_out.mean() == pytest.approx(sample.codes.mean(), rel=0.1)
    assert predicted(name).mean() == pytest.approx(new_rows()[1].mean(), rel=0.2)
    assert auc(predicted(name), new_rows()[0]["y"]) > 0.6


def errors_by_decile(model, column):
    """Predicted positives over true ones, less 1."""
    frame, truth, rows = new_rows()
    deciles = (frame[column].rank("ordinal").to_numpy().astype(int) - 1) * 10 // len(frame)
    return np.bincount(deciles, expit(Scorer(model).logits(rows)[:, 1])) / np.bincount(deciles, truth) - 1


@pytest.mark.parametrize("name", ["class_weights", "cost_weights", "cluster_oversample"])
def test_probabilities_match_in_each_decile_of_what_its_own_weights_depend_on(name):
    outcome = outcome_of(*prepared(name, payments(15_000, seed=3)[0]))
    assert np.abs(errors_by_decile(outcome.model, "amount")).max() < 0.2


# A strategy that sees one class cannot learn that a column says nothing about the other.
@pytest.mark.parametrize("name", [name for name, each in STRATEGIES.items() if each.family != "one class"])
def test_probabilities_match_in_each_decile_of_what_the_weight_column_depends_on(name):
    """Small payments' negatives are thinned fivefold: ignoring the weights would treble their rate."""
    frame = payments(5000, seed=4)[0].with_row_index()
    is_thinned = (pl.col("y") == 0) & (pl.col("amount") < np.exp(2))
    frame = frame.with_columns(w=1 + 4 * is_thinned).filter(~is_thinned | (pl.col("index") % 5 == 1)).drop("index")
    sample, method = prepared(name, frame, weight="w")
    errors = errors_by_decile(apply_class_shift(outcome_of(sample, method), sample), "amount")
    assert np.abs(errors).max() < 0.5
    assert errors[:5].mean() == pytest.approx(errors[5:].mean(), abs=0.35)


@every_strategy
def test_the_stored_form_is_data_and_equals_the_fitted_one(name):
    sample, _, outcome = trained(name)
    model = unpack(pack(outcome.model), Model)
    assert digest_of(model) == digest_of(outcome.model)
    check_stored_form(replace(outcome, model=model), sample.rows)  # with missing, unseen and extreme values
    rows, scorer = new_rows()[2][:300], Scorer(model)
    assert scorer.logits(rows) == pytest.approx(outcome.reference_logits(rows), abs=1e-9)
    assert np.array_equal(np.vstack([scorer.logits(row[None]) for row in rows[:20]]), scorer.logits(rows)[:20])


@every_strategy
def test_a_strategy_that_stores_training_rows_says_so(name):
    assert trained(name)[2].model.holds_training_rows == STRATEGIES[name].holds_training_rows or name == NATURAL


@every_strategy
def test_no_held_out_row_reaches_a_fit_here_or_in_another_process(name):
    sample, method, outcome = trained(name)
    train, held = sample.folds[0].is_training, sample.folds[0].is_held_out
    spoiled = replace(
        sample,
        rows=np.where(held[:, None], 1.0, sample.rows),
        labels=replace(sample.labels, codes=np.where(held, 1 - sample.codes, sample.codes)),
        weights=np.where(held, 9.0, sample.weights),
    )
    fitter = pickle.loads(pickle.dumps(CrossFitter(spoiled, method)))
    (team,) = pickle.loads(pickle.dumps(fitter.fit_learners(train, 0)))
    scores = team.scores(sample.rows[held])[0]
    if name == NATURAL:
        assert np.array_equal(scores, CrossFitter(sample, method).score_fold(0)[0][0])
    else:
        assert any(np.array_equal(candidate, outcome.uncorrected_out_of_fold_logits[0][:, 1]) for candidate in scores)


@every_strategy
def test_a_handful_of_weighted_rows_in_three_classes_train_or_are_refused(name):
    rng = np.random.default_rng(0)
    labels = ["a"] * 30 + ["b"] * 10 + ["c"] * 10
    frame = pl.DataFrame({"amount": rng.integers(1, 4, 50), "w": rng.uniform(0.1, 9, 50), "y": labels})
    if STRATEGIES[name].two_classes:
        with pytest.raises(InvalidInput, match="is for two classes"):
            prepared(name, frame, weight="w")
        frame = frame.head(40)
    sample, method = prepared(name, frame, weight="w")
    outcome = outcome_of(replace(sample, folds=sample.folds[:1]), method)
    check_stored_form(outcome, sample.rows)
    assert outcome.out_of_fold_logits[0].shape == (sample.folds[0].is_held_out.sum(), frame["y"].n_unique())
    assert np.isfinite(outcome.out_of_fold_logits[0]).all()
