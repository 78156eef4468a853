"""What every strategy of the registry promises, and proof that a broken strategy is caught."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from breakeven._base.serialisation import digest_of, pack, unpack
from breakeven.errors import InvalidInput
from breakeven.evaluation.metrics import Ranking
from breakeven.model.encode import encode_dataset
from breakeven.model.form import Model
from breakeven.model.scorer import Scorer
from breakeven.training.catalog.registry import NATURAL, STRATEGIES
from breakeven.training.ensemble.cross_fitting import CrossFitter, fit_ensemble
from breakeven.training.ensemble.fit_result import apply_class_shift, check_stored_form
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_model_features
from breakeven.training.strategies import logistic
from breakeven.training.strategies.correction import Correction
from breakeven.training.strategies.method import build_method
from breakeven.training.strategies.mixing import AdditiveScore, weighted_sum_of
from breakeven.training.validation.sample import TrainingSample
from tests.support.problems import draw, table_of

every_strategy = pytest.mark.parametrize("name", STRATEGIES)

# Smaller than the defaults, for whichever strategy has such an option.
QUICK = {"trees": 12, "learning_rate": 0.4, "learner": "logistic", "epochs": 20, "false_negative": "amount"}

TRAINING_ROWS = 2000

# How far a strategy's AUC may fall short of the best possible, which is 0.901. The limits go by name, or else by
# family, and each is about 0.01 more than the largest shortfall measured there with the options above.
MAX_AUC_SHORTFALL = {
    "default": 0.025,
    "plain": 0.055,
    "logistic": 0.01,
    "boosting": 0.05,  # the family, and the plain strategy of that name
    "nearest_neighbours": 0.03,
    "weights": 0.02,
    "sampling": 0.015,
    "ensembles": 0.015,
    "balanced_bagging": 0.04,
    "rare cases": 0.025,
    "tree_neighbours": 0.045,
    "rules": 0.06,
    "brute": 0.235,  # It keeps only its most precise rules, and leaves most positives unranked.
    "one class": 0.205,  # These never learn on which side of the usual rows the positives lie.
    "isolation_forest": 0.23,
    "autoencoder": 0.245,
}

# Limits on the error of a predicted rate, in standard errors of that rate as the training rows show it. Overall, one
# standard error is 7.6% of the rate. The worst of several large parts, where a strategy's own bias shows, gets more.
MAX_STANDARD_ERRORS = 2.5
MAX_STANDARD_ERRORS_IN_LARGE_PART = 3.5


def payments(rows, seed):
    """About 8% are positive, and those are unusual. Also gives the true probabilities, given what the table shows."""
    rng = np.random.default_rng(seed)
    a, b, size = rng.normal(size=(3, rows))
    kind = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    lacks_b = rng.random(rows) < 0.05
    lacks_kind = np.arange(rows) % 50 == 0
    kind_effects = np.array([-0.5, 0, 0.5, 1])[kind]
    logits = -4 + 2 * a + np.where(lacks_b, 0, 0.8 * b) + np.where(lacks_kind, 0, kind_effects)
    columns = {
        "a": a,
        "b": pl.Series(np.where(lacks_b, np.nan, b), nan_to_null=True),
        "amount": np.exp(2 + size),
        "kind": pl.Series(np.array(["car", "home", "study", "other"])[kind]).scatter(np.flatnonzero(lacks_kind), None),
        "y": draw(rng, logits),
    }
    return pl.DataFrame(columns), expit(logits)


def prepared(name, frame, **settings):
    own = {key: value for key, value in QUICK.items() if key in STRATEGIES[name].option_schemas()}
    options = TrainingOptions(target="y", strategy=name, strategy_options=own, effort="fast", **settings)
    table = table_of(frame)
    labels = read_labels(table, options)
    features, _left_out = choose_model_features(table, labels.rows, options)
    sample = TrainingSample.from_table(table, features, labels, options)
    return sample, build_method(sample, options)


def outcome_of(sample, method):
    return fit_ensemble(sample, method, 1, lambda share: None)


@cache
def trained(name):
    sample, method = prepared(name, payments(TRAINING_ROWS, seed=1)[0])
    return sample, method, outcome_of(sample, method)


@cache
def new_rows():
    frame, truth = payments(20_000, seed=2)
    return frame, truth, encode_dataset(table_of(frame), trained(NATURAL)[0].features)


def predict(model):
    return expit(Scorer(model).logits(new_rows()[2])[:, 1])


@cache
def predicted(name):
    return predict(trained(name)[2].model)


def expected_auc(scores):
    """The AUC on the new rows with no luck in their labels: each counts for both classes, by its true probability."""
    truth = new_rows()[1]
    is_positive = np.repeat([True, False], len(truth))
    return Ranking.from_scores(np.tile(scores, 2), is_positive, np.append(truth, 1 - truth)).auc()


def calibration_errors(probabilities, parts, training_rows, thinning=1):
    """For each part of the new rows, how far the predicted rate is from the true one, in standard errors.

    The standard error is that of the part's rate r among its share n of the training rows: sqrt(r (1 - r) / n).
    Keeping only one in k of the negatives multiplies the variance by 1 - r + k r.
    """
    truth = new_rows()[1]
    sizes = np.bincount(parts)
    rates = np.bincount(parts, truth) / sizes
    mean_thinning = np.bincount(parts, np.broadcast_to(thinning, len(parts))) / sizes
    variances = rates * (1 - rates) * (1 - rates + mean_thinning * rates) / (training_rows * sizes / len(parts))
    return np.abs(np.bincount(parts, probabilities) / sizes - rates) / np.sqrt(variances)


def check_ranking(name, probabilities):
    limit = MAX_AUC_SHORTFALL[name if name in MAX_AUC_SHORTFALL else STRATEGIES[name].family]
    assert expected_auc(new_rows()[1]) - expected_auc(probabilities) < limit, "ranks too badly"


def check_calibration(probabilities):
    """Checks the overall rate, and that in three bands of the prediction which each hold a third of the positives."""
    truth = new_rows()[1]
    (overall,) = calibration_errors(probabilities, np.zeros(len(truth), int), TRAINING_ROWS)
    assert overall < MAX_STANDARD_ERRORS, "the overall rate is off"
    order = np.argsort(probabilities, kind="stable")
    bands = np.empty(len(truth), int)
    bands[order] = np.minimum(3 * truth[order].cumsum() / truth.sum(), 2).astype(int)
    assert calibration_errors(probabilities, bands, TRAINING_ROWS).max() < MAX_STANDARD_ERRORS_IN_LARGE_PART, (
        "a band is off"
    )


def check_calibration_by_amount(probabilities, training_rows, thinning=1):
    """Checks each decile of the amount, and each half, in which a smaller but steady error shows."""
    amounts = new_rows()[0]["amount"]
    deciles = (amounts.rank("ordinal").to_numpy().astype(int) - 1) * 10 // len(amounts)
    errors = calibration_errors(probabilities, deciles, training_rows, thinning)
    assert errors.max() < MAX_STANDARD_ERRORS, "a range of amounts is off"
    errors = calibration_errors(probabilities, deciles // 5, training_rows, thinning)
    assert errors.max() < MAX_STANDARD_ERRORS_IN_LARGE_PART, "a range of amounts is off"


@every_strategy
def test_the_ranking_is_close_to_the_best_possible(name):
    check_ranking(name, predicted(name))


@every_strategy
def test_probabilities_match_the_true_ones_within_sampling_error(name):
    sample, _, outcome = trained(name)
    held_out = expit(np.concatenate(outcome.out_of_fold_logits)[:, 1])
    assert held_out.mean() == pytest.approx(sample.codes.mean(), rel=0.1)
    check_calibration(predicted(name))


@pytest.mark.parametrize("name", ["class_weights", "cost_weights", "cluster_oversample"])
def test_probabilities_match_in_each_decile_of_what_its_own_weights_depend_on(name):
    outcome = outcome_of(*prepared(name, payments(15_000, seed=3)[0]))
    check_calibration_by_amount(predict(outcome.model), 15_000)


def check_calibration_on_thinned_rows(name, **settings):
    """Small payments' negatives are thinned fivefold, and the column `w` says so."""
    frame = payments(5000, seed=4)[0].with_row_index()
    is_thinned = (pl.col("y") == 0) & (pl.col("amount") < np.exp(2))
    frame = frame.with_columns(w=1 + 4 * is_thinned).filter(~is_thinned | (pl.col("index") % 5 == 1)).drop("index")
    if "weight" not in settings:
        frame = frame.drop("w")
    sample, method = prepared(name, frame, **settings)
    probabilities = predict(apply_class_shift(outcome_of(sample, method), sample))
    check_calibration_by_amount(probabilities, 5000, np.where(new_rows()[0]["amount"] < np.exp(2), 5, 1))


# A strategy that sees one class cannot learn that a column says nothing about the other.
@pytest.mark.parametrize("name", [name for name, each in STRATEGIES.items() if each.family != "one class"])
def test_probabilities_match_in_each_decile_of_what_the_weight_column_depends_on(name):
    check_calibration_on_thinned_rows(name, weight="w")


def test_a_strategy_whose_score_is_mostly_noise_fails(monkeypatch):
    honest_fit = logistic.fit

    def noisy_fit(problem, rng, options):
        """The amount says nothing about the label. Here it gets twice the spread of the honest score."""
        amount = [feature.name for feature in problem.features].index("amount")
        noise = AdditiveScore([each for each in problem.encoder.inputs if each.axis.feature == amount])
        parts = [honest_fit(problem, rng, options), noise]
        spreads = np.array([part.scores(problem.encoded)[-1].std() for part in parts])
        return weighted_sum_of(parts, np.array([1, 2]) / spreads)

    monkeypatch.setattr(logistic, "fit", noisy_fit)
    outcome = outcome_of(*prepared("logistic", payments(TRAINING_ROWS, seed=1)[0]))
    probabilities = expit(outcome.reference_logits(new_rows()[2])[:, 1])
    assert expected_auc(probabilities) > 0.6  # It is still better than chance.
    for name in ("logistic", "tree", "ripper"):
        with pytest.raises(AssertionError, match="ranks too badly"):
            check_ranking(name, probabilities)


@pytest.mark.parametrize("name", [NATURAL, "boosting", "smote", "ripper", "inne"])
@pytest.mark.parametrize("factor", [1.3, 0.7])
def test_probabilities_that_are_30_per_cent_off_fail(name, factor):
    with pytest.raises(AssertionError, match="the overall rate is off"):
        check_calibration((factor * predicted(name)).clip(max=1))


@pytest.mark.parametrize("name", ["undersample", "class_weights"])
def test_a_strategy_with_no_prior_correction_fails(name, monkeypatch):
    monkeypatch.setattr(Correction, "logits", Correction.uncorrected)
    outcome = outcome_of(*prepared(name, payments(TRAINING_ROWS, seed=1)[0]))
    with pytest.raises(AssertionError, match="the overall rate is off"):
        check_calibration(expit(outcome.reference_logits(new_rows()[2])[:, 1]))


def test_a_strategy_that_ignores_the_weight_column_fails():
    with pytest.raises(AssertionError, match="a range of amounts is off"):
        check_calibration_on_thinned_rows("logistic")


@every_strategy
def test_the_stored_form_is_data_and_equals_the_fitted_one(name):
    sample, _, outcome = trained(name)
    model = unpack(pack(outcome.model), Model)
    assert digest_of(model) == digest_of(outcome.model)
    check_stored_form(replace(outcome, model=model), sample.rows)  # with missing, unseen and extreme values
    rows = new_rows()[2][:300]
    scorer = Scorer(model)
    assert scorer.logits(rows) == pytest.approx(outcome.reference_logits(rows), abs=1e-9)
    assert np.array_equal(np.vstack([scorer.logits(row[None]) for row in rows[:20]]), scorer.logits(rows)[:20])


@every_strategy
def test_a_strategy_that_stores_training_rows_says_so(name):
    assert trained(name)[2].model.holds_training_rows == STRATEGIES[name].holds_training_rows


@every_strategy
def test_no_held_out_row_reaches_a_fit_here_or_in_another_process(name):
    sample, method, outcome = trained(name)
    train = sample.folds[0].is_training
    held = sample.folds[0].is_held_out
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
