"""What keeping features monotone costs on held-out rows, and whether those rows run against a direction."""

import numpy as np
from scipy.stats import rankdata

from breakeven._base.arrays import Floats
from breakeven.decision.priors import reweight_to_priors, shift_probabilities
from breakeven.errors import Notice, clip, quote
from breakeven.evaluation.clusters import Clusters
from breakeven.evaluation.estimates import estimate_mean
from breakeven.model.fitted import MonotoneCost, OutOfFoldPredictions
from breakeven.training.validation.sample import TrainingSample

# A version has no costs. So savings are a mean over these prices of a miss, in false alarms, and over these multiples
# of the negatives for each positive.
_FIXED_RATIOS = (5.0, 20.0)
_IMBALANCE_MULTIPLES = (0.5, 1.0, 2.0)
# A trend against a direction is clear from this many standard errors on.
_CLEAR_Z = 3.0


def measure_cost(
    constrained: OutOfFoldPredictions, unconstrained: OutOfFoldPredictions, training_priors: Floats, priors: Floats
) -> MonotoneCost:
    """Compares two fits on the same held-out rows, under `priors`."""
    weights = reweight_to_priors(priors, constrained.labels, constrained.weights)

    def savings_by_row(predictions: OutOfFoldPredictions) -> Floats:
        probabilities = shift_probabilities(predictions.probabilities, training_priors, priors)
        return _savings_by_row(probabilities[:, 1], predictions, priors)

    kept = savings_by_row(constrained)
    possible = savings_by_row(unconstrained)
    lost = estimate_mean(possible - kept, weights, Clusters(constrained.groups, constrained.periods))
    return MonotoneCost(
        savings=float(weights @ kept),
        unconstrained_savings=float(weights @ possible),
        savings_lost=lost.value,
        savings_lost_interval=lost.interval,
    )


def _savings_by_row(probabilities: Floats, predictions: OutOfFoldPredictions, priors: Floats) -> Floats:
    """Returns 1 less each row's cost at the Bayes cut over the best constant action's, as a mean over the prices."""
    negative_share, positive_share = priors
    ratios = np.append(_FIXED_RATIOS, np.multiply(_IMBALANCE_MULTIPLES, negative_share / positive_share))[:, None]
    is_positive = predictions.labels == 1
    is_flagged = ratios * probabilities > 1 - probabilities
    costs = np.where(is_flagged, ~is_positive, ratios * is_positive)
    return np.asarray(1 - (costs / np.minimum(negative_share, ratios * positive_share)).mean(axis=0))


def direction_warnings(predictions: OutOfFoldPredictions, sample: TrainingSample) -> list[Notice]:
    """Warns of each monotone feature along which the held-out residuals clearly go the way that is forbidden."""
    rows = sample.rows[np.searchsorted(sample.labels.rows, predictions.rows)]
    positive = sample.labels.classes[1]
    warnings = []
    for index, feature in enumerate(sample.features):
        if not feature.monotone or feature.monotone * _residual_trend(rows[:, index], predictions) > -_CLEAR_Z:
            continue
        found = "less" if feature.monotone > 0 else "more"
        warnings.append(
            Notice(
                "data_against_monotone",
                f"The rows run against the direction of {quote(feature.name)}: {quote(positive)} is clearly {found} "
                "common at higher values, other things being equal. The model keeps the direction all the same.",
                remedy=f"Check the sign: 1 means that the probability of {quote(positive)} never falls as it rises.",
                parts={"column": clip(feature.name), "direction": feature.monotone, "positive": clip(positive)},
            )
        )
    return warnings


def _residual_trend(values: Floats, predictions: OutOfFoldPredictions) -> float:
    """Returns a score test's z for adding the ranks of `values` to the log-odds. Missing values take no part."""
    is_present = ~np.isnan(values)
    if len(np.unique(values[is_present])) < 2:
        return 0.0
    probabilities = predictions.probabilities[is_present, 1]
    weights = predictions.weights[is_present]
    curvatures = weights * probabilities * (1 - probabilities)
    ranks = rankdata(values[is_present])
    ranks -= np.average(ranks, weights=curvatures + np.finfo(float).tiny)
    influences = weights * (predictions.labels[is_present] - probabilities) * ranks
    clusters = Clusters(predictions.groups, predictions.periods).take(is_present)
    # With few positives the residuals understate their own spread, and so the model's variance is a floor.
    error = max(clusters.standard_error(influences - influences.mean()), np.sqrt(weights * curvatures @ ranks**2))
    return float(influences.sum() / error) if error > 0 else 0.0
