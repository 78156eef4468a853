"""Compares two fits by their savings on the same held-out rows."""

from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.priors import Prior, class_priors, reweight_to_priors, shift_probabilities
from breakeven.evaluation.clusters import Clusters
from breakeven.evaluation.estimates import estimate_mean
from breakeven.model.fitted import FittedModel, OutOfFoldPredictions

# A version has no costs. So savings are a mean over these prices of a miss, in false alarms, and over these multiples
# of the negatives for each positive.
_FIXED_RATIOS = (5.0, 20.0)
_IMBALANCE_MULTIPLES = (0.5, 1.0, 2.0)


class SavingsComparison(NamedTuple):
    """`gain` is the savings less the other fit's, and its interval is at 95%."""

    savings: float
    other_savings: float
    gain: float
    gain_interval: tuple[float, float]


def compare_savings(fitted: FittedModel, other: OutOfFoldPredictions, prior: Prior | None) -> SavingsComparison:
    """Takes the positive class against the rest, under the stated `prior` if there is one."""
    own = fitted.evidence
    training_priors = np.array(fitted.training_priors)
    priors = training_priors if prior is None else class_priors(prior, fitted.classes, training_priors)
    weights = reweight_to_priors(priors, own.labels, own.weights)

    def savings_by_row(predictions: OutOfFoldPredictions) -> Floats:
        probabilities = shift_probabilities(predictions.probabilities, training_priors, priors)
        return _savings_by_row(probabilities[:, -1], predictions, priors)

    savings = savings_by_row(own)
    other_savings = savings_by_row(other)
    gain = estimate_mean(savings - other_savings, weights, Clusters(own.groups, own.periods))
    return SavingsComparison(float(weights @ savings), float(weights @ other_savings), gain.value, gain.interval)


def _savings_by_row(probabilities: Floats, predictions: OutOfFoldPredictions, priors: Floats) -> Floats:
    """Returns 1 less each row's cost at the Bayes cut over the best constant action's, as a mean over the prices."""
    negative_share, positive_share = priors[:-1].sum(), priors[-1]
    ratios = np.append(_FIXED_RATIOS, np.multiply(_IMBALANCE_MULTIPLES, negative_share / positive_share))[:, None]
    is_positive = predictions.labels == len(priors) - 1
    is_flagged = ratios * probabilities > 1 - probabilities
    costs = np.where(is_flagged, ~is_positive, ratios * is_positive)
    return np.asarray(1 - (costs / np.minimum(negative_share, ratios * positive_share)).mean(axis=0))
