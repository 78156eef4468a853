"""The contract that every strategy meets.

A strategy is an entry in `breakeven.training.catalog.registry`, and a function that the entry names:

    def fit(problem: BinaryProblem, rng: Generator, options: MyOptions) -> Estimator

It is called once for each fold and once for all rows. It gets training rows only, so whatever it resamples or
reweights cannot reach a held-out row. Each class has at least two rows, and it must answer for any such rows.

It can read the rows in two forms:
- Raw: `problem.features`, and `problem.data`. That has `rows` (rows, features; see `breakeven.model.form`),
  `is_positive`, `weights` (how many real rows each stands for, with a mean of 1 in each class) and `groups` (keep each
  group whole in any inner split).
- Encoded as inputs, which are scaled and never missing: `problem.encoded.values` and `.bins`, both (inputs, rows).

The `Estimator` that it returns must pickle, and has two methods:
- `scores(encoded)` gives finite scores, (candidates, rows), for `encoded.rows`. Those are raw rows, which may hold NaN
  and category indices out of range. A higher score is likelier positive, and 0 is where the method itself would cut,
  so log-odds will do. Any scale serves, as long as it is alike from fold to fold. A *candidate* is one setting of a
  hyperparameter, such as the number of trees. One is enough; of several, the out-of-fold predictions choose. Their
  number must not depend on the rows.
- `stored(candidate, index_of)` gives the same score in the stored form: base learners, a bias, and any rules, which
  become `Model.rules`. `index_of` takes a `LearnerInput` or a `breakeven.model.form.Column`, and returns the number of
  the stored column that the base learners should read.

`method.py` does the rest. It calibrates the score on out-of-fold predictions, and training fails unless the stored
form scores as the estimator does. A strategy whose weights vary by record returns a `TiltedEstimator`, so that the
effect of those weights is taken out first.
"""

from dataclasses import dataclass

from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, StoredScore
from breakeven.training.preprocessing.inputs import EncodedRows


@dataclass(frozen=True)
class TiltedEstimator:
    """An estimator that was fitted with weights that vary by record, together with the bias that they cause.

    `tilt` scores that bias in log-odds: the log of a record's weight were it positive, over its weight were it not.
    """

    estimator: Estimator
    tilt: Estimator

    def scores(self, encoded: EncodedRows) -> Floats:
        return self.estimator.scores(encoded)

    def stored(self, candidate: int, index_of: ColumnIndexer) -> StoredScore:
        return self.estimator.stored(candidate, index_of)


def draw_seed(rng: Generator) -> int:
    """Draws a `random_state` for scikit-learn or imbalanced-learn, which take no Generator."""
    return int(rng.integers(2**31))
