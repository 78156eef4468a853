"""Makes a stored model's order exact in floating point, and checks it.

Every base learner is monotone by construction, the stack's weights are not negative, and rounding keeps the order of
sums and products. So the logits are exactly monotone. The softmax is not: of two logits a rounding error apart, the
higher may get the lower probability. `with_rounded_logits` leaves no two so near.
"""

import numpy as np
from msgspec.structs import replace

from breakeven._base.arrays import Floats
from breakeven.model.form import Layer, Mixer, Model
from breakeven.model.scorer import Scorer
from breakeven.training.ensemble.fit_result import find_boundaries

# A sum of about this size is rounded to a multiple of 2**-39, which is 2e-12.
_ROUNDING_OFFSET = 3 * 2.0**12
_SWEPT_ROWS = 8
_SAMPLED_VALUES = 200


def with_rounded_logits(model: Model) -> Model:
    """Returns the two-class model with its log-odds rounded, by adding a large number and taking it away again."""
    raised = Mixer((Layer(model.stack.weights, model.stack.bias + _ROUNDING_OFFSET),))
    lowered = Layer(np.ones((1, 1)), np.array([-_ROUNDING_OFFSET]))
    return replace(model, members=(*model.members, raised), stack=lowered)


def check_order(model: Model, rows: Floats) -> None:
    """Takes some of `rows` through every cut and knot of each monotone feature, with the scorer.

    A step the wrong way raises RuntimeError, since it is a fault of this library and not of the data.
    """
    rng = np.random.default_rng(0)
    scorer = Scorer(model)
    boundaries = find_boundaries(model)
    for index, feature in enumerate(model.features):
        if not feature.monotone:
            continue
        values = np.unique(np.append(boundaries[index], rng.choice(rows[:, index], _SAMPLED_VALUES)))
        values = values[~np.isnan(values)]
        if feature.type == "category":
            values = np.arange(len(feature.categories), dtype=np.float64)
        swept = np.repeat(rows[rng.integers(len(rows), size=_SWEPT_ROWS)], len(values), axis=0)
        swept[:, index] = np.tile(values, _SWEPT_ROWS)
        log_odds = scorer.logits(swept)[:, 1].reshape(_SWEPT_ROWS, len(values))
        if (feature.monotone * np.diff(log_odds) < 0).any():
            raise RuntimeError(f"the stored model is not monotone in feature {index}")
