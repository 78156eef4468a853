"""Small seeded tables, and the shortest way from one to a model and its answers."""

import numpy as np
import polars as pl
from scipy.special import expit

from breakeven._base.logits import softmax
from breakeven.evaluation.metrics import Ranking
from breakeven.model.encode import encode_dataset
from breakeven.model.scorer import Scorer
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import from_frame
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train


def table_of(frame):
    return typed_table(from_frame(frame), ReadOptions())


def fit(frame, *, cores=1, **options):
    return train(table_of(frame), TrainingOptions(target="y", **options), cores=cores)


def fit_fast(frame, **options):
    return fit(frame, effort="fast", **options)


def probabilities(fitted, frame):
    return softmax(Scorer(fitted.model).logits(encode_dataset(table_of(frame), fitted.model.features)))


def predict(fitted, frame):
    return probabilities(fitted, frame)[:, -1]


def auc(scores, labels):
    return Ranking.from_scores(np.asarray(scores), np.asarray(labels) == 1, np.ones(len(labels))).auc()


def draw(rng, logits):
    return (rng.random(len(logits)) < expit(logits)).astype(np.int64)


def loans(rows, *, seed=0, intercept=-3.0):
    """A table with a line, a curve, a category, noise and gaps; and each row's true probability."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, rows))
    kind = rng.integers(0, 4, rows)
    logits = intercept + a + 0.8 * np.abs(b) + np.array([-1, -0.5, 0, 0.5])[kind]
    columns = {
        "a": a,
        "b": b,
        "noise": pl.Series(np.where(noise > 1, np.nan, noise), nan_to_null=True),
        "kind": np.array(["car", "home", "study", "other"])[kind],
        "y": draw(rng, logits),
    }
    return pl.DataFrame(columns), expit(logits)


def noise(rows, positives, *, seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(rng.normal(size=(rows, 5)), schema=list("abcde"))
    return frame.with_columns(y=(rng.permutation(rows) < positives).astype(np.int64))
