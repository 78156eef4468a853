"""What training leaves: a model, and its predictions for rows that it did not see.

The field names and field order of these structs are the stored format.
"""

import msgspec
import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.errors import Notice
from breakeven.model.form import Model


class OutOfFoldPredictions(msgspec.Struct, frozen=True):
    """Cross-fitted predictions: nothing that scored a row had seen that row's fold.

    Each array has an entry for each predicted row. `rows` number the dataset's rows from 0, `labels` index the classes,
    `probabilities` is (rows, classes), and `weights` say how many real rows each stands for.
    """

    rows: Ints
    labels: Ints
    probabilities: Floats
    weights: Floats
    folds: Ints


class FittedModel(msgspec.Struct, frozen=True, kw_only=True):
    """A trained model, with its out-of-fold predictions (`evidence`) and what training found.

    The positive class is the last of `classes`. `training_priors` are the class shares that the model is calibrated to.
    `left_out` says, for each column that is no feature, why it is not.
    """

    model: Model
    evidence: OutOfFoldPredictions
    classes: tuple[str, ...]
    training_priors: tuple[float, ...]
    metrics: dict[str, float]
    metric_intervals: dict[str, tuple[float, float]] = {}
    left_out: dict[str, str] = {}
    rows: int
    unlabelled_rows: int
    warnings: list[Notice] = []


def class_shares(labels: Ints, weights: Floats, classes: int) -> Floats:
    """Each class's share of the total weight, as a (classes,) array."""
    totals = np.bincount(labels, weights, minlength=classes)
    return np.asarray(totals / totals.sum())
