"""Bootstrap confidence intervals for the metrics of held-out probabilities."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from breakeven._base.arrays import Floats, Ints
from breakeven.evaluation.estimates import Interval
from breakeven.evaluation.metrics import compute_probability_metrics

_RANKING_METRICS = ("auc", "average_precision")  # These lie between 0 and 1. The others are only positive.
_EPSILON = 1e-12  # keeps logits and logarithms finite

# A larger sample gets fewer replicates, so that the rows of all replicates come to about this many.
_TOTAL_REPLICATE_ROWS = 4_000_000
_MIN_REPLICATES = 40
_MAX_REPLICATES = 200


def bootstrap_metric_intervals(
    probabilities: Floats, labels: Ints, weights: Floats, groups: Ints
) -> dict[str, Interval]:
    """95% intervals of `compute_probability_metrics`, by a Bayesian bootstrap of whole groups.

    Each is a Student's t interval, with no more degrees of freedom than the groups that have a positive allow.
    """
    order = np.argsort(-probabilities[:, -1], kind="stable")  # This makes each replicate's own sort quick.
    probabilities = probabilities[order]
    labels = labels[order]
    weights = weights[order]
    groups = groups[order]
    replicates = _draw_replicates(probabilities, labels, weights, groups)

    is_positive = labels == probabilities.shape[1] - 1
    positive_groups = len(np.unique(groups[is_positive]))
    degrees_of_freedom = max(min(positive_groups, len(replicates)) - 1, 1)
    t_quantiles = stdtrit(degrees_of_freedom, 0.975) * np.array([-1, 1])

    # However well these positives rank, all but this share of the others could be of a kind that was not drawn.
    share_represented = 0.025 ** (1 / positive_groups)
    highest_lower_bounds = {"auc": (1 + share_represented) / 2, "average_precision": share_represented}

    intervals = {}
    for name, value in compute_probability_metrics(probabilities, labels, weights).items():
        replicate_values = np.array([replicate[name] for replicate in replicates])
        low, high = _compute_t_interval(value, replicate_values, t_quantiles, is_below_one=name in _RANKING_METRICS)
        if name in highest_lower_bounds:
            low = min(low, highest_lower_bounds[name])
        intervals[name] = (float(min(low, value)), float(max(high, value)))
    return intervals


def _draw_replicates(probabilities: Floats, labels: Ints, weights: Floats, groups: Ints) -> list[dict[str, float]]:
    """The metrics again and again, with the weights of each group multiplied by a standard exponential draw."""
    rng = np.random.default_rng(0)
    replicate_count = int(np.clip(_TOTAL_REPLICATE_ROWS // len(labels), _MIN_REPLICATES, _MAX_REPLICATES))
    replicates = []
    for _ in range(replicate_count):
        group_weights = rng.exponential(size=groups.max() + 1)
        replicates.append(compute_probability_metrics(probabilities, labels, weights * group_weights[groups]))
    return replicates


def _compute_t_interval(value: float, replicate_values: Floats, t_quantiles: Floats, *, is_below_one: bool) -> Interval:
    """The spread is taken on the logit or the log scale, where it is near normal and the bounds stay in range."""
    if is_below_one:
        centre = logit(np.clip(value, _EPSILON, 1 - _EPSILON))
        spread = logit(replicate_values.clip(_EPSILON, 1 - _EPSILON)).std()
        low, high = expit(centre + t_quantiles * spread)
    else:
        centre = np.log(np.maximum(value, _EPSILON))
        spread = np.log(replicate_values.clip(_EPSILON)).std()
        low, high = np.exp(centre + t_quantiles * spread)
    return low, high
