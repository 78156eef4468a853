"""What a strategy is.

A strategy is a line in `breakeven.training.catalog.registry`, and a function (or a class) that the line names:

    def fit(problem: Problem, rng: Generator, options: MyOptions) -> Estimator

It is called for each fold and once for all rows, with training rows only, so whatever it resamples or reweights
cannot reach a held-out row. There are at least two rows on each side, and it must answer for any such rows.

It reads
- raw rows: `problem.features`, and `problem.data` with `rows` (rows, features; see `scorer/form.py`), `is_positive`,
  `weights` (real rows that each stands for, of mean 1 in a class) and `groups` (keep each whole in any inner split);
- or inputs, which are scaled and never missing: `problem.encoded.values` and `.bins`, both (inputs, rows).

Its `Estimator` must pickle, and has two methods:
- `scores(encoded)` gives (candidates, rows), finite, for `encoded.rows`: raw rows that may hold NaN and category
  positions out of range. A higher score is likelier positive, and 0 is where the method itself would cut, so log-odds
  will do. Any scale serves, as long as it is alike from fold to fold. One candidate is enough; of several, held-out
  rows choose. Their number must not depend on the rows.
- `stored(candidate, place)` gives the same score as `Stored(members, bias, rules)`. `place` takes an `Input`, or a
  `Value`, `Curve` or `Lookup`, and answers the column number for members to use. `rules` become `Model.rules`.

`method.py` does the rest: it calibrates the score on held-out rows, and training fails unless the stored form scores as
the estimator does. A strategy whose weights vary by record returns `Tilted`, so that their effect is taken out first.
"""

from dataclasses import dataclass

from numpy.random import Generator

from breakeven._base.arrays import Floats
from breakeven.training.base_learners.base import ColumnIndexer, Estimator, Stored
from breakeven.training.inputs import Encoded


@dataclass(frozen=True)
class Tilted:
    """`tilt` scores each record's log weight ratio: its weight were it positive, over its weight were it not."""

    fitted: Estimator
    tilt: Estimator

    def scores(self, encoded: Encoded) -> Floats:
        return self.fitted.scores(encoded)

    def stored(self, candidate: int, place: ColumnIndexer) -> Stored:
        return self.fitted.stored(candidate, place)


def seed_from(rng: Generator) -> int:
    return int(rng.integers(2**31))
