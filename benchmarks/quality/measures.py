"""What a prediction is worth. A measure is an array: its value, then its value in each bootstrap draw.

The draws reweight a data set's rows (Rubin's Bayesian bootstrap). They are the same for every method and every split
of a set, so differences are paired, and a row that two splits share counts once.
"""

import numpy as np
from numpy.typing import NDArray

from benchmarks.quality.cases import Case, Floats, Prediction

DRAWS = 1000
NEAR = 2.0  # a row is near a cut if its odds are within this factor of the cut's


def row_weights(name: str, rows: int) -> NDArray[np.float32]:
    """(1 + DRAWS, rows)"""
    weights = np.random.default_rng(list(name.encode())).standard_exponential((1 + DRAWS, rows), np.float32)
    weights[0] = 1
    return weights


def action_costs(costs: Floats, chance: Floats) -> tuple[Floats, Floats]:
    """The expected cost of flagging and of passing, (scenarios, rows), given each row's chance of being positive."""
    fp, fn, tp, tn = costs.swapaxes(0, 1)
    return chance * tp + (1 - chance) * fp, chance * fn + (1 - chance) * tn


def flags_of(prediction: Prediction, costs: Floats) -> NDArray[np.bool_]:
    if prediction.flags is not None:
        return prediction.flags
    assert prediction.probability is not None
    flag, leave = action_costs(costs, prediction.probability)
    return flag < leave


def real_measures(case: Case, prediction: Prediction, weights: NDArray[np.float32]) -> dict[str, Floats]:
    """`weights` is (1 + DRAWS, test rows). A measure that does not apply is absent."""

    def total(values: Floats) -> Floats:
        return np.asarray(values.astype(np.float32) @ weights.T, np.float64)

    costs = case.costs(case.test)
    labels = case.labels
    fixed = len(case.ratios)
    flag, leave = action_costs(costs, labels)
    savings = 1 - total(np.where(flags_of(prediction, costs), flag, leave)) / np.minimum(total(flag), total(leave))
    measures = {"savings": savings[:fixed].mean(axis=0), "seconds": np.full(1 + DRAWS, prediction.fit_seconds)}
    if len(savings) > fixed:
        measures["record_savings"] = savings[fixed]
    if prediction.probability is not None:
        p = prediction.probability.clip(1e-15, 1 - 1e-15)
        measures["log_loss"] = total(-np.log(np.where(labels == 1, p, 1 - p))) / total(np.ones(len(p)))
        near = (np.abs(np.log(np.outer(case.ratios, p / (1 - p)))) < np.log(NEAR)).sum(axis=0)
        measures["observed_near"] = total(near * labels)
        measures["predicted_near"] = total(near * p)
    return measures


def avoidable_cost(case: Case, prediction: Prediction) -> float:
    """Expected cost above the Bayes optimum, as a share of the best constant action's, averaged over the ratios."""
    assert case.truth is not None
    costs = case.costs(case.test)
    flag, leave = action_costs(costs, case.truth)
    excess = np.where(flags_of(prediction, costs), flag, leave) - np.minimum(flag, leave)
    return float(np.mean(excess.sum(axis=1) / np.minimum(flag.sum(axis=1), leave.sum(axis=1))))
