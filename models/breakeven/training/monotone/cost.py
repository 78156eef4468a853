"""What keeping features monotone costs on held-out rows, and whether those rows run against a direction."""

import numpy as np
from scipy.stats import rankdata

from breakeven._base.arrays import Floats
from breakeven.decision.priors import Prior
from breakeven.errors import Notice, clip, quote
from breakeven.evaluation.clusters import Clusters
from breakeven.model.fitted import FittedModel, MonotoneCost, OutOfFoldPredictions
from breakeven.training.savings import compare_savings
from breakeven.training.validation.sample import TrainingSample

# A trend against a direction is clear from this many standard errors on.
_CLEAR_Z = 3.0


def measure_cost(fitted: FittedModel, unconstrained: OutOfFoldPredictions, prior: Prior | None) -> MonotoneCost:
    """Compares two fits on the same held-out rows, under the stated `prior` if there is one."""
    compared = compare_savings(fitted, unconstrained, prior)
    least_gain, most_gain = compared.gain_interval
    return MonotoneCost(
        savings=compared.savings,
        unconstrained_savings=compared.other_savings,
        savings_lost=0 - compared.gain,
        savings_lost_interval=(0 - most_gain, 0 - least_gain),
    )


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
