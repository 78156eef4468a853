"""Logistic regression on the encoded inputs. The candidates are ridge penalties, from the strongest on."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LogisticRegression

from breakeven._base.arrays import Floats
from breakeven.model.form import Layer, Network
from breakeven.training.base_learners.base import BinaryProblem, ColumnIndexer, Estimator, StoredScore
from breakeven.training.catalog.strategy import Options
from breakeven.training.preprocessing.inputs import EncodedRows, LearnerInput

_INVERSE_PENALTIES = (0.01, 0.1, 1.0)


@dataclass(frozen=True)
class _LinearEstimator:
    """A linear score for each candidate. `slopes` is (candidates, inputs)."""

    inputs: list[LearnerInput]
    slopes: Floats
    intercepts: Floats

    def scores(self, encoded: EncodedRows) -> Floats:
        return np.asarray(self.slopes @ encoded.values + self.intercepts[:, None])

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        columns = np.array([index_of(learner_input) for learner_input in self.inputs])
        layer = Layer(self.slopes[candidate][:, None], self.intercepts[candidate, None])
        return StoredScore([Network(columns, (layer,))])


def fit(problem: BinaryProblem, rng: Generator, options: Options) -> Estimator:
    points = np.ascontiguousarray(problem.encoded.values.T)
    regression = LogisticRegression(tol=1e-4, max_iter=1000, warm_start=True)
    slopes = np.empty((len(_INVERSE_PENALTIES), points.shape[1]))
    intercepts = np.empty(len(_INVERSE_PENALTIES))
    for candidate, inverse_penalty in enumerate(_INVERSE_PENALTIES):
        regression.set_params(C=inverse_penalty)
        regression.fit(points, problem.data.is_positive, sample_weight=problem.data.weights)
        slopes[candidate] = regression.coef_[0]
        intercepts[candidate] = regression.intercept_[0]
    return _LinearEstimator(problem.encoder.inputs, slopes, intercepts)
