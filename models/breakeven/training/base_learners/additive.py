"""A smooth curve for each feature, summed. Each term is shrunk by its own amount, which the data sets.

Terms have normal priors, whose variances follow MacKay's evidence updates and are drawn towards a variance that
terms of one kind share. So many weak effects are pooled, and a few strong ones stand out from noise.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.linalg import cholesky, solve_triangular

from breakeven._base.arrays import Floats, Ints
from breakeven.model.form import Layer, Network
from breakeven.training.axes import Axis
from breakeven.training.base_learners.base import ColumnIndexer, Problem, Stored
from breakeven.training.inputs import Encoded, LearnerInput
from breakeven.training.logistic import Regression

_MOST_INPUTS, _MOST_CURVES = 250, 24
# The candidates: how many observations the shared variance counts for in each term's own.
_POOLING = (30.0, 1.0)
_STEPS, _UPDATES_PER_STEP = 4, 3
_FIRST_VARIANCE = {"slope": 0.05, "curve": 0.06, "level": 0.04, "rate": 1.0, "intercept": 1e3}
_FIRST_GUESS_WEIGHT = 4.0
_CURVE_LENGTH = 1.0
_LEARNED = ("slope", "curve", "level")


@dataclass(frozen=True)
class _Term:
    """`profiles` is (basis functions, points), and `values` (basis functions, rows)."""

    axis: Axis
    kind: str
    profiles: Floats
    values: Floats


class Additive:
    def __init__(self, problem: Problem, rng: Generator) -> None:
        terms = _terms(problem)
        intercept = np.ones((1, len(problem.data.rows)), np.float32)
        matrix = np.concatenate([*(term.values for term in terms), intercept], dtype=np.float32)
        sizes = [len(term.profiles) for term in terms]
        variances = _Variances([*(term.kind for term in terms), "intercept"], [*sizes, 1])
        path = _path(Regression(matrix, problem.data.is_positive, problem.data.weights), variances, problem.base_logit)
        self.biases = path[:, -1] - problem.base_logit
        self.profiles: dict[Axis, Floats] = {}
        for term, own in zip(terms, np.split(path[:, :-1], np.cumsum(sizes)[:-1], axis=1), strict=True):
            self.profiles[term.axis] = self.profiles.get(term.axis, 0) + own @ term.profiles

    def scores(self, encoded: Encoded) -> Floats:
        return np.asarray(
            sum(axis.values(own, encoded.rows) for axis, own in self.profiles.items()) + self.biases[:, None]
        )

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        columns = np.array([place(LearnerInput(axis, own[candidate], "number")) for axis, own in self.profiles.items()])
        total = Layer(np.ones((len(columns), 1)), np.zeros(1))
        return Stored([Network(columns, (total,))], float(self.biases[candidate]))


def _terms(problem: Problem) -> list[_Term]:
    inputs, values = problem.encoder.inputs, problem.encoded.values
    curved = set(problem.most_relevant(_MOST_CURVES))
    terms: list[_Term] = []
    levels: dict[Axis, list[int]] = {}
    for index in problem.most_relevant(_MOST_INPUTS):
        each = inputs[index]
        if each.kind == "level":
            levels.setdefault(each.axis, []).append(index)
            continue
        terms.append(
            _Term(each.axis, "rate" if each.kind == "rate" else "slope", each.profile[None], values[index, None])
        )
        if each.kind == "number" and index in curved:
            terms.append(_curve(each, problem.data.rows))
    for axis, own in levels.items():
        terms.append(_Term(axis, "level", np.array([inputs[index].profile for index in own]), values[own]))
    return terms


def _curve(number: LearnerInput, rows: Floats) -> _Term:
    """The leading components, over these rows, of a Matérn 3/2 process on the scaled number."""
    axis, at = number.axis, number.profile[:-1]
    counts = np.bincount(axis.locate(rows)[0], minlength=axis.size + 1)[:-1]
    shares = counts / counts.sum()
    distances = np.abs(at[:, None] - at) / _CURVE_LENGTH
    basis = cholesky((1 + distances) * np.exp(-distances) + 1e-6 * np.eye(len(at)))
    basis -= (basis @ shares)[:, None]
    strengths, directions = np.linalg.eigh((basis * shares) @ basis.T)
    profiles = directions[:, strengths >= 0.003 * strengths[-1]].T @ basis / np.sqrt(strengths.sum())
    profiles = np.pad(profiles, ((0, 0), (0, 1)))
    return _Term(axis, "curve", profiles, axis.values(profiles, rows).astype(np.float32))


class _Variances:
    """The prior variance of each term's coefficients."""

    def __init__(self, kinds: list[str], sizes: list[int]) -> None:
        self.kinds = np.array(kinds)
        self.term_of: Ints = np.repeat(np.arange(len(sizes)), sizes)
        self.own = np.array([_FIRST_VARIANCE[kind] for kind in kinds])
        self.shared = dict(_FIRST_VARIANCE)

    def precisions(self) -> Floats:
        return np.asarray(1 / self.own[self.term_of])

    def update(self, means: Floats, posterior_variances: Floats, pooling: float) -> None:
        determined = np.bincount(self.term_of, 1 - posterior_variances * self.precisions()).clip(1e-9)
        squares = np.bincount(self.term_of, means**2)
        for kind in _LEARNED:
            own = self.kinds == kind
            ratios = self.shared[kind] / self.own[own]
            self.shared[kind] = (squares[own] @ ratios**2 + _FIRST_GUESS_WEIGHT * _FIRST_VARIANCE[kind]) / (
                determined[own] @ ratios + _FIRST_GUESS_WEIGHT
            )
            self.own[own] = (squares[own] + pooling * self.shared[kind]) / (determined[own] + pooling)


def _path(regression: Regression, variances: _Variances, base_logit: float) -> Floats:
    """(candidates, coefficients)"""
    coefficients = np.append(np.zeros(len(regression.terms) - 1), base_logit)
    for _ in range(2):
        coefficients = regression.ridge_step(coefficients, variances.precisions())
    path = []
    for pooling in _POOLING:
        for _ in range(_STEPS):
            hessian, pull = regression.quadratic(coefficients)
            for update in range(_UPDATES_PER_STEP):
                factor = cholesky(hessian + np.diag(variances.precisions()), lower=True)
                inverse = solve_triangular(factor, np.eye(len(factor)), lower=True)
                goal = inverse.T @ (inverse @ pull)
                if update + 1 < _UPDATES_PER_STEP:
                    variances.update(goal, (inverse**2).sum(axis=0), pooling)
            coefficients = regression.towards(coefficients, goal, lambda c: float(variances.precisions() @ c**2) / 2)
        path.append(coefficients)
    return np.array(path)
