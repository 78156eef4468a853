"""Cost-proportionate example weights: a row weighs what a mistake on it would cost.

The logarithm of each cost is fitted as a sum of splines of the features that it reads, and rows are weighted by that
fit. So the stored model can subtract exactly the ratio that was put in, whatever the formula.
"""

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_array, hstack
from scipy.sparse.linalg import lsqr

from breakeven._base.arrays import Floats
from breakeven.decision.costs import Cell
from breakeven.training.base_learners.base import BinaryProblem, Estimator
from breakeven.training.catalog.options import CostWeightsOptions
from breakeven.training.catalog.record_cost import RecordCost
from breakeven.training.catalog.strategy import OPTIONS_AT
from breakeven.training.preprocessing.axes import Axis, build_axes
from breakeven.training.preprocessing.inputs import LearnerInput
from breakeven.training.strategies.base import TiltedEstimator
from breakeven.training.strategies.mixing import AdditiveScore, weighted_sum_of
from breakeven.training.strategies.plain_learners import fit_plain
from breakeven.training.strategies.resampling import reweight


def fit(problem: BinaryProblem, rng: Generator, options: CostWeightsOptions) -> Estimator:
    data = problem.data
    miss_cost = options.false_negative
    if miss_cost is None:
        miss_cost = (1 - data.prior) / data.prior
    log_miss_cost = _fit_log_cost(problem, miss_cost, at=OPTIONS_AT + "/false_negative")
    log_alarm_cost = _fit_log_cost(problem, options.false_positive, at=OPTIONS_AT + "/false_positive")

    (log_miss_costs,) = log_miss_cost.scores(problem.encoded)
    (log_alarm_costs,) = log_alarm_cost.scores(problem.encoded)
    costs = np.exp(np.where(data.is_positive, log_miss_costs, log_alarm_costs))
    estimator = fit_plain(options.learner, reweight(problem, costs), rng)
    if not log_miss_cost.terms and not log_alarm_cost.terms:
        # Constant costs only shift the log-odds, which calibration undoes by itself.
        return estimator
    return TiltedEstimator(estimator, tilt=weighted_sum_of([log_miss_cost, log_alarm_cost], np.array([1.0, -1.0])))


def _fit_log_cost(problem: BinaryProblem, cost: Cell, *, at: str) -> AdditiveScore:
    """Approximates the log of a cost by an additive model, fitted by damped least squares."""
    record_cost = RecordCost(cost, problem.features, at=at)
    rows = problem.data.rows
    log_costs = np.log(record_cost.evaluate(rows))
    mean = log_costs.mean()
    axes: list[Axis] = []
    for index in record_cost.feature_indices:
        axes.extend(build_axes(index, problem.features[index], rows))
    if not axes:
        return AdditiveScore([], mean)

    design_matrix = hstack([_interpolation_matrix(axis, rows) for axis in axes])
    coefficients, *_ = lsqr(design_matrix, log_costs - mean, damp=0.1, iter_lim=200)
    profile_ends = np.cumsum([axis.size + 1 for axis in axes])
    profiles = np.split(coefficients, profile_ends[:-1])
    terms = [LearnerInput(axis, profile, "number") for axis, profile in zip(axes, profiles, strict=True)]
    return AdditiveScore(terms, mean)


def _interpolation_matrix(axis: Axis, rows: Floats) -> coo_array:
    """How much each point of a profile adds to each row's value, (rows, points).

    A number is shared between the knots on either side of it. A category or a missing value has one point to itself.
    """
    lower_points, offsets = axis.locate(rows)
    upper_points = (lower_points + 1).clip(max=axis.size)
    if axis.knots is None:
        upper_shares = offsets
    else:
        # The last knot and the point for missing values have no interval after them. Their offset is always 0.
        widths = np.append(np.diff(axis.knots), [1, 1])
        upper_shares = offsets / widths[lower_points]
    shares = np.append(1 - upper_shares, upper_shares)
    row_indices = np.tile(np.arange(len(rows)), 2)
    point_indices = np.append(lower_points, upper_points)
    return coo_array((shares, (row_indices, point_indices)), shape=(len(rows), axis.size + 1))
