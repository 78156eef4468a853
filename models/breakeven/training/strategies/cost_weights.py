"""Cost-proportionate example weights: a row weighs what a mistake on it would cost.

The logarithm of each cost is fitted as a sum of curves of the features that it reads, and rows are weighed by that fit.
So the stored model can subtract exactly the ratio that was put in, whatever the formula.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_array, hstack
from scipy.sparse.linalg import lsqr

from breakeven._base.arrays import Floats
from breakeven.decision.costs import Cell
from breakeven.training.axes import Axis, axes_of
from breakeven.training.base_learners.base import Estimator, Problem
from breakeven.training.catalog.options import CostWeights
from breakeven.training.catalog.record_cost import RecordCost
from breakeven.training.catalog.strategy import OPTIONS_AT
from breakeven.training.inputs import LearnerInput
from breakeven.training.strategies.base import Tilted
from breakeven.training.strategies.learners import fit_plain
from breakeven.training.strategies.mixing import Curves, weighted
from breakeven.training.strategies.rows import reweighted


def fit(problem: Problem, rng: Generator, options: CostWeights) -> Estimator:
    data = problem.data
    stated = options.false_negative
    miss = _log_cost(problem, (1 - data.prior) / data.prior if stated is None else stated, "/false_negative")
    alarm = _log_cost(problem, options.false_positive, "/false_positive")
    costs = np.exp(np.where(data.is_positive, miss.scores(problem.encoded), alarm.scores(problem.encoded))[0])
    fitted = fit_plain(options.learner, reweighted(problem, costs), rng)
    return Tilted(fitted, weighted([miss, alarm], np.array([1.0, -1.0]))) if miss.terms or alarm.terms else fitted


def _log_cost(problem: Problem, stated: Cell, at: str) -> Curves:
    cost, rows = RecordCost(stated, problem.features, at=OPTIONS_AT + at), problem.data.rows
    logs = np.log(cost.of(rows))
    axes = [axis for place in cost.places for axis in axes_of(place, problem.features[place], rows)]
    if not axes:
        return Curves([], logs.mean())
    found = lsqr(hstack([_shares(axis, rows) for axis in axes]), logs - logs.mean(), damp=0.1, iter_lim=200)[0]
    profiles = np.split(found, np.cumsum([axis.size + 1 for axis in axes])[:-1])
    return Curves([LearnerInput(axis, own, "number") for axis, own in zip(axes, profiles, strict=True)], logs.mean())


def _shares(axis: Axis, rows: Floats) -> Any:
    """Sparse (rows, points): how much each point of a profile adds to each row's value."""
    points, past = axis.locate(rows)
    onward = past if axis.knots is None else past / np.append(np.diff(axis.knots), [1, 1])[points]
    places = np.tile(np.arange(len(rows)), 2), np.append(points, (points + 1).clip(max=axis.size))
    return coo_array((np.append(1 - onward, onward), places), shape=(len(rows), axis.size + 1))
