"""A row that a version was fitted on gets its cross-fitted score, and no other row does."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from breakeven.evaluation.held_out import (
    build_out_of_fold_sample,
    find_leak_warnings,
    remove_leaks,
    score_labelled_table,
)
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.form import Feature, Layer, Model, Network, Spline
from breakeven.model.scorer import Scorer
from breakeven.tables.table import Table

LINE = Layer(np.ones((1, 1)), np.zeros(1))
FLAT = Spline(0, np.array([0.0, 1.0]), np.zeros((1, 3)), 0.0)
SCORER = Scorer(
    Model(tuple(Feature(name, "number") for name in "abcd"), (FLAT,), (Network(np.array([0]), (LINE,)),), LINE)
)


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
    table = Table(frame.to_dict())
    sample = score_labelled_table(SCORER, ("0", "1"), table, target="label", weight=None)
    return remove_leaks(sample, SCORER, table, Table(training.to_dict()), evidence_of(training))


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


@pytest.mark.parametrize("digits", [9, 2, 1, 0])
def test_new_rows_keep_their_own_scores_even_where_many_match_by_chance(digits):
    sample = scored(rows(1, digits=digits), rows(0, digits=digits))
    assert len(sample.rows) == 2000 and (sample.logits == 0).all()


def test_a_result_far_above_the_held_out_one_is_pointed_out():
    evidence = evidence_of(rows(0))
    honest = build_out_of_fold_sample(evidence)
    assert find_leak_warnings(honest, evidence) == ()
    assert "too good" in find_leak_warnings(replace(honest, logits=np.eye(2)[honest.labels]), evidence)[0].detail
