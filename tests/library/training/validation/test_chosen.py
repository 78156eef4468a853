"""Rows that were picked for labelling help the fit, and stay out of calibration and the training prior."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from benchmarks.quality.product import table_of
from breakeven._base.logits import softmax
from breakeven.errors import InvalidInput
from breakeven.model.encode import encode_dataset
from breakeven.model.scorer import Scorer
from breakeven.training.labels import read_labels
from breakeven.training.options import CHOSEN_FROM, TrainingOptions
from breakeven.training.preprocessing.feature_selection import choose_features
from breakeven.training.train import train
from breakeven.training.validation.sample import TrainingSample

NATURAL = 600
CHOSEN = 300


def mixed():
    """The chosen rows come last, and are picked for a high `x`."""
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=NATURAL), rng.normal(1.5, 0.3, CHOSEN))
    return pl.DataFrame(
        {
            "x": x,
            "customer": rng.integers(0, 500, len(x)),
            "day": rng.integers(0, 100, len(x)),
            "y": (rng.random(len(x)) < expit(1.5 * x - 2.5)).astype(int),
            CHOSEN_FROM: [None] * NATURAL + [f"pool/{row}" for row in range(CHOSEN)],
        }
    )


def sample_of(frame, **settings):
    table = table_of(frame)
    options = TrainingOptions(target="y", **settings).resolve_columns(table.columns)
    labels = read_labels(table, options)
    return TrainingSample.from_table(table, choose_features(table, labels.rows, options)[0], labels, options)


def test_the_reserved_column_needs_no_naming_and_is_no_feature():
    frame = mixed()
    fitted = train(table_of(frame), TrainingOptions(target="y", effort="fast"))
    assert fitted.evidence.rows.tolist() == list(range(NATURAL))
    assert fitted.training_priors[1] == pytest.approx(frame["y"][:NATURAL].mean())
    assert CHOSEN_FROM not in [*(each.name for each in fitted.model.features), *fitted.left_out]


def test_a_score_is_calibrated_on_the_natural_rows_alone():
    fitted = train(table_of(mixed()), TrainingOptions(target="y", score_column="x"))
    assert fitted.training_priors[1] == pytest.approx(mixed()["y"][:NATURAL].mean())


def test_chosen_rows_that_no_fold_may_use_leave_the_models_level_right():
    """They are the latest, so only the final fit has them, and its mix is not that of the folds."""
    table = table_of(mixed().with_columns(day=pl.int_range(pl.len())))
    fitted = train(table, TrainingOptions(target="y", features=("x",), time="day", effort="fast"))
    chances = softmax(Scorer(fitted.model).logits(encode_dataset(table, fitted.model.features)))[:NATURAL, 1]
    assert chances.mean() == pytest.approx(fitted.training_priors[1], rel=0.15)


def test_a_named_column_and_the_reserved_one_both_count():
    sample = sample_of(mixed().with_columns(picked=pl.int_range(pl.len()) < 50), chosen="picked", validation="random")
    assert sample.labels.chosen.tolist() == [*range(50), *range(NATURAL, NATURAL + CHOSEN)]
    assert [each.name for each in sample.features] == ["x", "customer", "day"]
    for fold in sample.folds:
        assert fold.is_training[sample.labels.chosen].all() and not fold.is_held_out[sample.labels.chosen].any()


def test_no_fold_trains_on_a_chosen_row_of_a_held_group_or_a_later_time():
    frame = mixed()
    customers = frame["customer"].to_numpy()
    days = frame["day"].to_numpy()
    for fold in sample_of(frame, group="customer", time="day").folds:
        assert fold.is_training[NATURAL:].any() and not fold.is_held_out[NATURAL:].any()
        assert not set(customers[NATURAL:][fold.is_training[NATURAL:]]) & set(customers[fold.is_held_out])
        assert days[fold.is_training].max() < days[fold.is_held_out].min()


def test_chosen_rows_are_thinned_as_the_natural_ones_were_whether_by_weight_or_by_prior():
    frame = mixed().with_columns(w=pl.when((pl.col("y") == 0) & pl.col(CHOSEN_FROM).is_null()).then(10).otherwise(1))
    natural = frame[:NATURAL]
    by_weight = sample_of(frame, weight="w")
    by_prior = sample_of(frame.drop("w"), prior=natural["y"].sum() / natural["w"].sum())
    assert by_weight.weights[NATURAL:] == pytest.approx(np.where(frame["y"][NATURAL:], 1, 0.1))
    assert by_prior.weights == pytest.approx(by_weight.weights)


@pytest.mark.parametrize(
    ("change", "settings", "code", "words"),
    [
        (lambda frame: frame[NATURAL - 20 :], {}, "too_few_natural_rows", "drawn at random"),
        (lambda frame: frame[NATURAL:], {}, "too_few_natural_rows", '0 of "1"'),
        (lambda frame: frame, {"features": ("x", CHOSEN_FROM)}, "invalid_features", "marks chosen rows"),
        (lambda frame: frame.with_columns(how=pl.lit("queue")), {"chosen": "how"}, "invalid_features", '"queue"'),
    ],
)
def test_what_cannot_be_trained_on_is_refused(change, settings, code, words):
    with pytest.raises(InvalidInput, match=words) as refusal:
        sample_of(change(mixed()), **settings)
    assert refusal.value.code == code
