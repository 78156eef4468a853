"""A row that a version was fitted on gets its cross-fitted score, and no other row does."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from breakeven.evaluation.copies import TrainingRows
from breakeven.evaluation.held_out import (
    build_labelled_sample,
    build_out_of_fold_sample,
    find_leak_warnings,
    leave_rows_out_of_calibration,
)
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.tables.table import Table


def rows(seed, *, digits=9):
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(random.normal(size=(2000, 4)).round(digits), schema=list("abcd"))
    return frame.with_columns(label=(random.random(2000) < 0.1).astype(float))


def evidence_of(frame):
    """The first hundred rows have none, as with folds in time."""
    p = np.linspace(0.01, 0.4, len(frame))[100:]
    labels = frame["label"].to_numpy().astype(np.int64)[100:]
    return OutOfFoldPredictions(
        np.arange(100, len(frame)), labels, np.column_stack([1 - p, p]), np.ones(len(p)), 0 * labels
    )


def scored(frame, training):
    """Those of the rows of `frame` that have an honest score. The model's own logits are all 0."""
    table = Table(frame.to_dict())
    sample = build_labelled_sample(np.zeros((len(frame), 2)), ("0", "1"), table, target="label", weight=None)
    labels = training["label"].to_numpy().astype(np.int64)
    training_rows = TrainingRows(training.drop("label").to_numpy(), Table({}), labels, evidence_of(training))
    copies = training_rows.find_copies(sample, frame.drop("label").to_numpy(), Table({}))
    return copies.sample.take(~copies.is_fitted | copies.is_cross_fitted)


@pytest.mark.parametrize(
    "alter",
    [pl.col("a"), pl.all().cast(pl.Float32).cast(pl.Float64), pl.col("a").round(1), pl.col("b", "d") * 100],
    ids=["same", "float32", "rounded", "rescaled"],
)
def test_training_rows_are_found_among_new_ones_even_if_altered(alter):
    sample = scored(pl.concat([rows(0), rows(1)]).with_columns(alter), rows(0))
    assert sample.rows.tolist() == list(range(100, 4000))
    assert np.exp(sample.logits[:1900]) == pytest.approx(evidence_of(rows(0)).probabilities)
    assert (sample.logits[1900:] == 0).all()


def test_a_table_that_extends_the_training_table_is_told_apart_from_it_however_coarse_its_features():
    old, new = (rows(seed).with_columns(pl.col("a", "b", "c", "d").sign()) for seed in (0, 1))
    sample = scored(pl.concat([old, new]), old)
    assert np.exp(sample.logits[:1900]) == pytest.approx(evidence_of(old).probabilities)
    assert len(sample.rows) == 3900 and (sample.logits[1900:] == 0).all()


@pytest.mark.parametrize("digits", [9, 2, 1, 0])
def test_new_rows_keep_their_own_scores_even_where_many_match_by_chance(digits):
    sample = scored(rows(1, digits=digits), rows(0, digits=digits))
    assert len(sample.rows) == 2000 and (sample.logits == 0).all()


def test_a_result_far_above_the_held_out_one_is_pointed_out():
    evidence = evidence_of(rows(0))
    honest = build_out_of_fold_sample(evidence)
    assert find_leak_warnings(honest, evidence) == ()
    assert "too good" in find_leak_warnings(replace(honest, logits=np.eye(2)[honest.labels]), evidence)[0].detail


def test_a_row_that_is_left_out_of_a_calibration_has_about_the_logit_of_a_refit_without_it():
    random = np.random.default_rng(0)
    scores = random.normal(-2, 1, (400, 1))
    labels = (random.random(400) < expit(scores[:, 0])).astype(np.int64)

    def fit_without(row):
        return LogisticRegression(C=1e6, tol=1e-9).fit(np.delete(scores, row, axis=0), np.delete(labels, row))

    fitted = fit_without([])
    evidence = OutOfFoldPredictions(np.arange(400), labels, fitted.predict_proba(scores), np.ones(400), 0 * labels)
    sample = build_out_of_fold_sample(evidence)
    is_marked = np.arange(400) < 20
    moves = np.diff(leave_rows_out_of_calibration(sample, is_marked, evidence).logits - sample.logits)[:, 0]
    refits = [fit_without(row).decision_function(scores)[row] for row in range(20)]
    assert moves[:20] == pytest.approx(refits - fitted.decision_function(scores[:20]), rel=0.2)
    assert not moves[20:].any()
