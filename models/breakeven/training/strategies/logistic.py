"""Logistic regression on the inputs. The candidates are ridge penalties."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from breakeven._base.arrays import Floats
from breakeven.model.form import Layer, Network
from breakeven.training.base_learners.base import ColumnIndexer, Problem, Stored
from breakeven.training.catalog.strategy import Options
from breakeven.training.inputs import Encoded, LearnerInput

_INVERSE_PENALTIES = (0.01, 0.1, 1.0)


@dataclass(frozen=True)
class Linear:
    """`slopes` is (candidates, inputs)."""

    inputs: list[LearnerInput]
    slopes: Floats
    intercepts: Floats

    def scores(self, encoded: Encoded) -> Floats:
        return np.asarray(self.slopes @ encoded.values + self.intercepts[:, None])

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        line = Layer(self.slopes[candidate][:, None], self.intercepts[candidate, None])
        return Stored([Network(np.array([place(each) for each in self.inputs]), (line,))])


def fit(problem: Problem, rng: Generator, options: Options) -> Linear:
    x, data = np.ascontiguousarray(problem.encoded.values.T), problem.data
    regression, path = LogisticRegression(tol=1e-4, max_iter=1000, warm_start=True), []
    for inverse_penalty in _INVERSE_PENALTIES:
        regression.set_params(C=inverse_penalty).fit(x, data.is_positive, sample_weight=data.weights)
        path.append(np.append(regression.coef_, regression.intercept_))
    return Linear(problem.encoder.inputs, np.array(path)[:, :-1], np.array(path)[:, -1])
