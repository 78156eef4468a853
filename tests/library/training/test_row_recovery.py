"""Tries to read training rows back out of a default model, with nothing but its stored form.

A guess recovers a row if it lies much nearer to it than any guess does to fresh rows of the same kind.
"""

import gzip
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist

from breakeven._base.serialisation import pack, unpack
from breakeven.model.form import Layer, Model, RbfFeatures, Spline, Trees
from breakeven.model.scorer import Scorer
from tests.support.problems import fit, fit_fast, loans, predict

FEATURES = 8
# The rows of a table, and how many of them are positive.
SHAPES = [(40, 12), (200, 60), (2000, 10), (4000, 24)]


def draw_rows(n_rows, n_positives, seed):
    """Normal numbers, of which the first rows are the positives and lie closer together, to one side."""
    rows = np.random.default_rng(seed).normal(size=(n_rows, FEATURES))
    rows[:n_positives, :3] = 0.7 * rows[:n_positives, :3] + 0.8
    return rows


@cache
def stored_model(n_rows, n_positives):
    frame = pl.DataFrame(draw_rows(n_rows, n_positives, seed=0)).with_columns(y=np.arange(n_rows) < n_positives)
    return unpack(pack(fit(frame).model), Model)


def assert_recovers_no_row(guesses, n_rows, n_positives):
    training = cdist(guesses, draw_rows(n_rows, n_positives, seed=0))
    fresh = [cdist(guesses, draw_rows(n_rows, n_positives, seed)) for seed in range(1, 6)]
    assert training.min() > 0.5 * min(distances.min() for distances in fresh)
    assert training[:, :n_positives].min() > 0.5 * min(distances[:, :n_positives].min() for distances in fresh)


def undo_spline(spline, outputs):
    return np.interp(outputs, spline.coefficients[:, 0], spline.breaks[:-1])


def stored_numbers(model, feature):
    """Every knot and every tree's cut of a feature, on the feature's own scale."""
    numbers = []
    for index, column in enumerate(model.columns):
        if not isinstance(column, Spline) or column.feature != feature:
            continue
        numbers.append(column.breaks)
        for learner in model.members:
            if isinstance(learner, Trees):
                numbers.append(undo_spline(column, learner.low[learner.column == index]))
    return np.unique(np.concatenate(numbers))


@pytest.mark.parametrize(("n_rows", "n_positives"), SHAPES)
def test_undoing_the_projection_and_the_encoding_of_the_centres_gives_no_row(n_rows, n_positives):
    model = stored_model(n_rows, n_positives)
    [rbf] = [learner for learner in model.members if isinstance(learner, RbfFeatures)]
    inputs = rbf.centres @ np.linalg.inv(rbf.projection.weights)
    guesses = np.column_stack(
        [undo_spline(model.columns[column], inputs[:, index]) for index, column in enumerate(rbf.columns)]
    )
    assert_recovers_no_row(guesses, n_rows, n_positives)
    assert not model.holds_training_rows


def climb_to_peaks(score, starts):
    """Moves each start, one feature at a time, to the middle of the values at which its score is highest."""
    grid = np.linspace(-3, 4, 57)
    points = starts.copy()
    for _ in range(3):
        for feature in range(FEATURES):
            trials = np.repeat(points, len(grid), axis=0)
            trials[:, feature] = np.tile(grid, len(points))
            scores = score(trials).reshape(len(points), len(grid))
            is_best = scores == scores.max(axis=1, keepdims=True)
            points[:, feature] = np.nanmedian(np.where(is_best, grid, np.nan), axis=1)
    return points


@pytest.mark.parametrize(("n_rows", "n_positives"), SHAPES)
def test_the_peaks_of_the_trees_scores_are_no_rows(n_rows, n_positives):
    model = stored_model(n_rows, n_positives)
    starts = draw_rows(60, 60, seed=99)
    for learner in model.members:
        if isinstance(learner, Trees):
            alone = Scorer(Model(model.features, model.columns, (learner,), Layer(np.ones((1, 1)), np.zeros(1))))
            peaks = climb_to_peaks(lambda rows, scorer=alone: scorer.logits(rows)[:, 1], starts)
            assert_recovers_no_row(peaks, n_rows, n_positives)


@pytest.mark.parametrize(("n_rows", "n_positives"), SHAPES)
def test_no_knot_or_cut_is_a_rows_value_or_halfway_between_two(n_rows, n_positives):
    model = stored_model(n_rows, n_positives)
    for feature, values in enumerate(np.sort(draw_rows(n_rows, n_positives, seed=0), axis=0).T):
        numbers = stored_numbers(model, feature)
        assert values[4] <= numbers.min() <= numbers.max() <= values[-5]
        telling = np.append(values, (values[1:] + values[:-1]) / 2)
        assert np.abs(numbers[:, None] - telling).min() > 1e-9


@pytest.mark.parametrize("options", [{}, {"effort": "fast"}, {"score_column": "debt"}])
def test_the_few_amounts_in_a_column_of_zeros_do_not_come_back(options):
    amounts = np.random.default_rng(0).uniform(1000, 9000, 20).round(2)
    frame = pl.DataFrame({"debt": np.append(amounts, np.zeros(280)), "y": np.arange(300) % 150 < 16})
    numbers = stored_numbers(fit(frame, **options).model, 0)
    # A cut halfway between 0 and an amount would give the amount when doubled.
    assert np.abs(np.append(numbers, 2 * numbers)[:, None] - amounts).min() > 0.01


def test_the_size_of_an_outlier_leaves_no_trace():
    frame, _ = loans(500)
    models = [fit_fast(frame.with_columns(frame["a"].clone().scatter(7, size))).model for size in (1234.5, 98765.4)]
    assert pack(models[0]) == pack(models[1])


def test_a_category_of_few_rows_has_no_name_and_no_effect_of_its_own():
    frame, _ = loans(600)
    towns = [f"town {number % 20}" for number in range(590)] + ["Five"] * 3 + ["FIVE"] * 2 + ["four"] * 4 + ["one"]
    fitted = fit(frame.with_columns(town=pl.Series(towns)))
    assert [(notice.code, notice.parts["columns"]) for notice in fitted.warnings] == [("rare_categories", ["town"])]
    assert set(fitted.model.features[-1].categories) == {"five", *towns[:20]}
    rows = frame[[0, 0, 0]].with_columns(town=pl.Series(["one", "four", None]))
    assert len(set(predict(fitted, rows))) == 1


def test_a_flag_that_few_rows_have_has_no_effect():
    frame, _ = loans(600)
    row = pl.int_range(pl.len())
    frame = frame.with_columns(
        spelled=pl.when(row < 2).then(pl.lit("yes")).otherwise(pl.lit("no")),
        numbered=(row < 2).cast(pl.Int64),
        y=pl.when(row < 2).then(1).otherwise("y"),
    )
    fitted = fit(frame)
    rows = frame[[0, 0]].with_columns(spelled=pl.Series(["yes", "no"]), numbered=pl.Series([1, 0]))
    assert len(set(predict(fitted, rows))) == 1


def test_a_feature_whose_categories_are_all_rare_is_still_a_feature():
    frame = loans(300)[0].with_columns(email=pl.format("user{}@example.com", pl.int_range(pl.len())))
    fitted = fit(frame, features=("a", "email"))
    assert b"example.com" not in gzip.decompress(pack(fitted))
    assert [feature.name for feature in fitted.model.features] == ["a", "email"]
    assert np.isfinite(predict(fitted, frame)).all()
