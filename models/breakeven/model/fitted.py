"""What training leaves: a model, and the evidence of how it does on rows that it did not see."""

import msgspec
import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Model


class OutOfFoldPredictions(msgspec.Struct, frozen=True):
    """Cross-fitted predictions: nothing that scored a row had seen that row's fold.

    `rows` number the dataset's rows from 0, `labels` index the classes, `probabilities` is (rows, classes),
    and `weights` say how many real rows each stands for.
    """

    rows: Ints
    labels: Ints
    probabilities: Floats
    weights: Floats
    folds: Ints


class Fitted(msgspec.Struct, frozen=True, kw_only=True):
    """The positive class is last. `training_priors` are the class shares that the model is calibrated to."""

    model: Model
    evidence: OutOfFoldPredictions
    classes: tuple[str, ...]
    training_priors: tuple[float, ...]
    metrics: dict[str, float]
    metric_intervals: dict[str, tuple[float, float]] = {}
    left_out: dict[str, str] = {}  # column -> why it is no feature
    rows: int
    unlabelled_rows: int
    warnings: list[str] = []


def class_shares(labels: Ints, weights: Floats, classes: int) -> Floats:
    totals = np.bincount(labels, weights, minlength=classes)
    return np.asarray(totals / totals.sum())
