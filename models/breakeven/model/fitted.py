"""What training leaves: a model, and its predictions for rows that it did not see.

The field names and field order of these structs are the stored format.
"""

from typing import Literal

import msgspec
import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.errors import Notice, quote
from breakeven.model.form import Model

Scheme = Literal["random", "group", "time"]


class Validation(msgspec.Struct, frozen=True, kw_only=True):
    """How rows were held out, and why. `time` and `group` name columns, whether they were stated or found.

    Under the scheme `time`, `group` names the entities that return, which are not kept apart. `last_time` is the
    latest time of a row that was learned from: seconds since 1970 for a date, and else the column's own number.
    `outcome_delay_days` is the gap left before each period, and `young_rows` were left out as too recent.
    """

    scheme: Scheme
    time: str | None = None
    group: str | None = None
    reason: str
    outcome_delay_days: float | None = None
    young_rows: int = 0
    last_time: float | None = None

    @classmethod
    def as_stated(cls, time: str | None, group: str | None) -> "Validation":
        """The validation that follows from these settings alone, when nothing is looked for."""
        if time is not None:
            reason = f"Later rows by {quote(time)} were predicted from earlier ones."
            return cls(scheme="time", time=time, group=group, reason=reason)
        if group is not None:
            return cls(scheme="group", group=group, reason=f"The rows of each {quote(group)} were held out together.")
        return cls(scheme="random", reason="Rows were held out at random, and no time or entity was looked for.")


class FinalScale(msgspec.Struct, frozen=True):
    """The held-out log-odds of the positive class, on the scale of the model that was fitted on all rows.

    `optimism` is how much lower that model scores its own negatives, on average. Its score of each row is not kept:
    with the model, that would give the row's features away.
    """

    log_odds: Floats
    optimism: float


class OutOfFoldPredictions(msgspec.Struct, frozen=True, omit_defaults=True):
    """Cross-fitted predictions: nothing that scored a row had seen that row's fold.

    Each array has an entry for each predicted row. `rows` number the dataset's rows from 0, `labels` index the classes,
    `probabilities` is (rows, classes), and `weights` say how many real rows each stands for.

    `groups` number each row's entity from 0, at random; a row with none has a number of its own. `periods` number short
    blocks of time, in ascending order, and are None without a time. Versions from before format 3 have neither.

    `final_scale` is None for those too, and for a model that memorises its rows.
    """

    rows: Ints
    labels: Ints
    probabilities: Floats
    weights: Floats
    folds: Ints
    groups: Ints | None = None
    periods: Ints | None = None
    final_scale: FinalScale | None = None


class MonotoneCost(msgspec.Struct, frozen=True, kw_only=True):
    """Held-out savings with and without the monotone features' directions, and their difference with a 95% interval."""

    savings: float
    unconstrained_savings: float
    savings_lost: float
    savings_lost_interval: tuple[float, float]


class HistoryGain(msgspec.Struct, frozen=True):
    """Held-out savings with and without the features from history, and their difference with a 95% interval."""

    savings: float
    savings_without_history: float
    savings_added: float
    savings_added_interval: tuple[float, float]


class FittedModel(msgspec.Struct, frozen=True, kw_only=True):
    """A trained model, with its out-of-fold predictions (`evidence`) and what training found.

    The positive class is the last of `classes`. `training_priors` are the class shares that the model is calibrated to.
    `left_out` says, for each column that is no feature, why it is not.
    """

    model: Model
    evidence: OutOfFoldPredictions
    validation: Validation
    classes: tuple[str, ...]
    training_priors: tuple[float, ...]
    metrics: dict[str, float]
    metric_intervals: dict[str, tuple[float, float]] = {}
    left_out: dict[str, str] = {}
    monotone_cost: MonotoneCost | None = None
    history_gain: HistoryGain | None = None
    rows: int
    unlabelled_rows: int
    warnings: list[Notice] = []


def class_shares(labels: Ints, weights: Floats, classes: int) -> Floats:
    """Each class's share of the total weight, as a (classes,) array."""
    totals = np.bincount(labels, weights, minlength=classes)
    return np.asarray(totals / totals.sum())
