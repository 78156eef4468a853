"""How far the measures of held-out probabilities could be from those of endless rows."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from breakeven._base.arrays import Floats, Ints
from breakeven.evaluation.metrics import probability_metrics

_RANKINGS = ("auc", "average_precision")


def metric_intervals(
    probabilities: Floats, labels: Ints, weights: Floats, groups: Ints
) -> dict[str, tuple[float, float]]:
    """95% intervals of `probability_metrics`, by a Bayesian bootstrap in which the rows of a group move together.

    The spread is taken on the logit or log scale, where it is near normal and the bounds stay in range.
    """
    order = np.argsort(-probabilities[:, -1], kind="stable")  # which makes each later sort quick
    probabilities, labels, weights, groups = probabilities[order], labels[order], weights[order], groups[order]
    rng, count = np.random.default_rng(0), int(np.clip(4_000_000 // len(labels), 40, 200))
    draws = [
        probability_metrics(probabilities, labels, weights * rng.exponential(size=groups.max() + 1)[groups])
        for _ in range(count)
    ]
    positives = len(np.unique(groups[labels == probabilities.shape[1] - 1]))
    reach = stdtrit(max(min(positives, count) - 1, 1), 0.975) * np.array([-1, 1])
    # However well these positives rank, all but this share of the others could be of a kind that was not drawn.
    sure = 0.025 ** (1 / positives)
    highest_low = {"auc": (1 + sure) / 2, "average_precision": sure}
    intervals = {}
    for name, value in probability_metrics(probabilities, labels, weights).items():
        values = np.array([value, *(draw[name] for draw in draws)]).clip(
            1e-12, 1 - 1e-12 if name in _RANKINGS else None
        )
        there, back = (logit, expit) if name in _RANKINGS else (np.log, np.exp)
        low, high = back(there(values[0]) + reach * there(values[1:]).std())
        intervals[name] = float(min(low, value, highest_low.get(name, value))), float(max(high, value))
    return intervals
