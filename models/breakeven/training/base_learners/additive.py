"""A generalised additive model: a smooth spline or a lookup table for each feature, summed.

Each term is shrunk by its own amount, which the data sets. Terms have normal priors, whose variances follow MacKay's
evidence updates and are drawn towards a variance that terms of one kind share. So many weak effects are pooled, and a
few strong ones stand out from noise. A monotone feature's terms are fitted under the constraint that their sum
follows its direction from each knot to the next.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator
from scipy.linalg import cholesky, solve_triangular

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Feature, Layer, Network
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, StoredScore
from breakeven.training.base_learners.logistic_loss import LogisticLoss, minimise_quadratic, ridge_penalty
from breakeven.training.preprocessing.axes import Axis
from breakeven.training.preprocessing.inputs import EncodedRows, LearnerInput

_TermKind = Literal["slope", "spline", "level", "rate", "intercept"]

_MAX_INPUTS = 250
# Of the most relevant inputs, up to this many, each number gets a spline as well as a slope.
_MAX_SPLINES = 24

_MATERN_LENGTH_SCALE = 1.0
_MATERN_JITTER = 1e-6
# A spline keeps the components whose variance is at least this share of the largest's.
_MIN_COMPONENT_SHARE = 0.003

_INITIAL_VARIANCE: dict[_TermKind, float] = {
    "slope": 0.05,
    "spline": 0.06,
    "level": 0.04,
    "rate": 1.0,
    "intercept": 1e3,
}
# The variances of these kinds are learned. The others keep their initial ones.
_LEARNED_KINDS: tuple[_TermKind, ...] = ("slope", "spline", "level")
# How many observations the initial variance counts for in the shared one.
_INITIAL_VARIANCE_WEIGHT = 4.0
# The candidates: how many observations the shared variance counts for in each term's own.
_POOLING_STRENGTHS = (30.0, 1.0)

_WARM_UP_STEPS = 2
_NEWTON_STEPS = 4
_VARIANCE_UPDATES_PER_STEP = 2


@dataclass(frozen=True)
class _Term:
    """Basis functions on one axis whose coefficients have the same prior variance."""

    axis: Axis
    kind: _TermKind
    profiles: Floats  # (basis functions, points)
    values: Floats  # (basis functions, rows)


class AdditiveModel:
    """A sum of functions of one feature each. It has a candidate for each pooling strength, and draws nothing."""

    def __init__(self, problem: BinaryProblem, rng: Generator) -> None:
        terms = _build_terms(problem)
        intercept_row = np.ones((1, len(problem.data.rows)), np.float32)
        design = np.concatenate([*(term.values for term in terms), intercept_row], dtype=np.float32)
        loss = LogisticLoss(design, problem.data.is_positive, problem.data.weights)
        constraints = _monotone_constraints(terms, problem.features)
        coefficients = _fit_candidates(loss, _PriorVariances(terms), constraints, problem.base_logit)

        self._biases = coefficients[:, -1] - problem.base_logit
        # The terms on each axis add up to one profile for each candidate, (candidates, points).
        self._profiles: dict[Axis, Floats] = {}
        start = 0
        for term in terms:
            stop = start + len(term.profiles)
            term_profiles = coefficients[:, start:stop] @ term.profiles
            self._profiles[term.axis] = self._profiles.get(term.axis, 0) + term_profiles
            start = stop
        for axis, profiles in self._profiles.items():
            direction = problem.features[axis.feature].monotone
            if direction:  # the constraints hold but for rounding, which the running maximum removes
                profiles[:, :-1] = direction * np.maximum.accumulate(direction * profiles[:, :-1], axis=1)

    def scores(self, encoded: EncodedRows) -> Floats:
        total = sum(axis.evaluate(profiles, encoded.rows) for axis, profiles in self._profiles.items())
        return np.asarray(total + self._biases[:, None])

    def stored(self, candidate: int, index_column: ColumnIndexer) -> StoredScore:
        columns = [
            index_column(LearnerInput(axis, profiles[candidate], "number")) for axis, profiles in self._profiles.items()
        ]
        sum_layer = Layer(np.ones((len(columns), 1)), np.zeros(1))
        return StoredScore([Network(np.array(columns), (sum_layer,))], float(self._biases[candidate]))


def _build_terms(problem: BinaryProblem) -> list[_Term]:
    """Makes a term of each input, and of each spline. The indicators of one feature's categories are one term."""
    inputs = problem.encoder.inputs
    values = problem.encoded.values
    spline_indices = set(problem.most_relevant(_MAX_SPLINES))
    terms: list[_Term] = []
    level_indices_by_axis: dict[Axis, list[int]] = {}
    for index in problem.most_relevant(_MAX_INPUTS):
        learner_input = inputs[index]
        if learner_input.kind == "level":
            level_indices_by_axis.setdefault(learner_input.axis, []).append(index)
            continue
        kind: _TermKind = "rate" if learner_input.kind == "rate" else "slope"
        terms.append(_Term(learner_input.axis, kind, learner_input.profile[None], values[index, None]))
        if learner_input.kind == "number" and index in spline_indices:
            terms.append(_build_spline_term(learner_input, problem.data.rows))
    for axis, level_indices in level_indices_by_axis.items():
        profiles = np.array([inputs[index].profile for index in level_indices])
        terms.append(_Term(axis, "level", profiles, values[level_indices]))
    return terms


def _build_spline_term(number: LearnerInput, rows: Floats) -> _Term:
    """Makes a term of the leading principal components, over these rows, of a Matérn 3/2 process on the number."""
    axis = number.axis
    scaled_knots = number.profile[:-1]
    knot_counts = axis.count_rows(rows)[:-1]
    knot_shares = knot_counts / knot_counts.sum()

    distances = np.abs(scaled_knots[:, None] - scaled_knots) / _MATERN_LENGTH_SCALE
    covariance = (1 + distances) * np.exp(-distances) + _MATERN_JITTER * np.eye(len(scaled_knots))
    basis = cholesky(covariance)
    basis -= (basis @ knot_shares)[:, None]  # so that each function has mean 0 over the rows

    variances, directions = np.linalg.eigh((basis * knot_shares) @ basis.T)
    is_leading = variances >= _MIN_COMPONENT_SHARE * variances.max()
    at_knots = directions[:, is_leading].T @ basis / np.sqrt(variances.sum())
    profiles = np.pad(at_knots, ((0, 0), (0, 1)))  # with a 0 for a missing value
    return _Term(axis, "spline", profiles, axis.evaluate(profiles, rows).astype(np.float32))


def _monotone_constraints(terms: list[_Term], features: tuple[Feature, ...]) -> Floats:
    """Returns (constraints, coefficients): each step between two knots of a monotone feature, in its direction."""
    n_coefficients = sum(len(term.profiles) for term in terms) + 1
    steps_by_axis: dict[Axis, Floats] = {}
    start = 0
    for term in terms:
        stop = start + len(term.profiles)
        direction = features[term.axis.feature].monotone
        if direction:
            steps = steps_by_axis.setdefault(term.axis, np.zeros((term.axis.size - 1, n_coefficients)))
            steps[:, start:stop] = direction * np.diff(term.profiles[:, :-1]).T
        start = stop
    return np.vstack([np.empty((0, n_coefficients)), *steps_by_axis.values()])


class _PriorVariances:
    """The prior variance of each term's coefficients, and last of the intercept."""

    def __init__(self, terms: list[_Term]) -> None:
        kinds: list[_TermKind] = [*(term.kind for term in terms), "intercept"]
        sizes = [*(len(term.profiles) for term in terms), 1]
        self._kinds = np.array(kinds)
        self._term_of_coefficient: Ints = np.repeat(np.arange(len(sizes)), sizes)
        self._by_term = np.array([_INITIAL_VARIANCE[kind] for kind in kinds])
        self._by_kind = dict(_INITIAL_VARIANCE)

    def precisions(self) -> Floats:
        """Returns the prior precision of each coefficient."""
        return np.asarray(1 / self._by_term[self._term_of_coefficient])

    def update(self, posterior_means: Floats, posterior_variances: Floats, pooling: float) -> None:
        """Makes one evidence update: a variance is the squared coefficients over their effective number."""
        # From 0 to 1, how far the data and not the prior determines each coefficient.
        determination = 1 - posterior_variances * self.precisions()
        effective_counts = np.bincount(self._term_of_coefficient, determination).clip(1e-9)
        squares = np.bincount(self._term_of_coefficient, posterior_means**2)
        for kind in _LEARNED_KINDS:
            is_of_kind = self._kinds == kind
            kind_squares = squares[is_of_kind]
            kind_counts = effective_counts[is_of_kind]
            # A term that stands out, with a large variance of its own, counts for less in the shared one.
            ratios = self._by_kind[kind] / self._by_term[is_of_kind]
            pooled_squares = kind_squares @ ratios**2 + _INITIAL_VARIANCE_WEIGHT * _INITIAL_VARIANCE[kind]
            pooled_count = kind_counts @ ratios + _INITIAL_VARIANCE_WEIGHT
            self._by_kind[kind] = pooled_squares / pooled_count
            self._by_term[is_of_kind] = (kind_squares + pooling * self._by_kind[kind]) / (kind_counts + pooling)


def _fit_candidates(loss: LogisticLoss, variances: _PriorVariances, constraints: Floats, base_logit: float) -> Floats:
    """Fits the coefficients under each pooling strength, starting from the last. Returns (candidates, coefficients)."""
    coefficients = np.append(np.zeros(loss.n_coefficients - 1), base_logit)
    for _ in range(_WARM_UP_STEPS):
        coefficients = loss.ridge_step(coefficients, variances.precisions(), constraints)

    candidates = []
    for pooling in _POOLING_STRENGTHS:
        for _ in range(_NEWTON_STEPS):
            hessian, linear_term = loss.quadratic_approximation(coefficients)
            means, posterior_variances = _laplace_posterior(hessian, linear_term, variances.precisions())
            for _ in range(_VARIANCE_UPDATES_PER_STEP):
                variances.update(means, posterior_variances, pooling)
                means, posterior_variances = _laplace_posterior(hessian, linear_term, variances.precisions())
            if len(constraints):
                means = minimise_quadratic(hessian + np.diag(variances.precisions()), linear_term, constraints)
            coefficients = loss.line_search(coefficients, means, ridge_penalty(variances.precisions()))
        candidates.append(coefficients)
    return np.array(candidates)


def _laplace_posterior(hessian: Floats, linear_term: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    """Returns each coefficient's posterior mean and variance, under a quadratic approximation of the loss."""
    factor = cholesky(hessian + np.diag(precisions), lower=True)
    inverse_factor = solve_triangular(factor, np.eye(len(factor)), lower=True)
    return inverse_factor.T @ (inverse_factor @ linear_term), (inverse_factor**2).sum(axis=0)
