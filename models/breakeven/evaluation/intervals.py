"""Confidence intervals for the metrics of held-out probabilities, from each row's influence on them."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.evaluation.clusters import INDEPENDENT, Clusters
from breakeven.evaluation.estimates import Interval, estimate_mean, find_usual_weight
from breakeven.evaluation.metrics import Ranking, compute_row_losses

_EPSILON = 1e-12  # keeps logits finite


def estimate_metric_intervals(
    probabilities: Floats, labels: Ints, weights: Floats, clusters: Clusters = INDEPENDENT
) -> dict[str, Interval]:
    """95% intervals of `compute_probability_metrics`."""
    weights = weights / weights.sum()
    is_positive = labels == probabilities.shape[1] - 1
    intervals = _estimate_ranking_intervals(probabilities[:, -1], is_positive, weights, clusters)
    unseen_losses = _expect_unseen_losses(probabilities, labels, weights)
    for name, losses in compute_row_losses(probabilities, labels).items():
        loss = estimate_mean(losses, weights, clusters)
        intervals[name] = (max(loss.low, 0.0), loss.high + unseen_losses[name])
    return intervals


def _expect_unseen_losses(probabilities: Floats, labels: Ints, weights: Floats) -> dict[str, float]:
    """What negatives that outscore all those in the sample would add to each mean loss.

    A thinned file has many positives up there. By its odds, each implies a weight of negatives that score as it does.
    """
    scores = probabilities[:, -1]
    is_negative = labels != probabilities.shape[1] - 1
    is_above = scores > scores[is_negative].max()
    implied_weights = weights[is_above] * (1 - scores[is_above]) / scores[is_above]
    likeliest_negative_classes = probabilities[is_above, :-1].argmax(axis=1)
    losses = compute_row_losses(probabilities[is_above], likeliest_negative_classes)
    return {name: float((implied_weights * each).sum()) for name, each in losses.items()}


def _estimate_ranking_intervals(
    scores: Floats, is_positive: Flags, weights: Floats, clusters: Clusters
) -> dict[str, Interval]:
    """Student's t intervals, with as many degrees of freedom as the entities that have a positive allow."""
    ranking = Ranking.from_scores(scores, is_positive, weights)
    ranks = np.searchsorted(-ranking.scores, -scores)  # each row's place in the ranking's arrays
    positive_entities = np.count_nonzero(clusters.total_by_entity(weights * is_positive))
    t_quantile = float(stdtrit(max(positive_entities - 1, 1), 0.975))

    auc_error = clusters.standard_error(weights * _differentiate_auc(ranking, ranks, is_positive))
    auc_low, auc_high = _compute_logit_interval(ranking.auc(), t_quantile * auc_error)
    precision_error = clusters.standard_error(weights * _differentiate_average_precision(ranking, ranks, is_positive))
    precision_low, precision_high = _compute_logit_interval(ranking.average_precision(), t_quantile * precision_error)

    # However well these positives rank, all but this share of the others could be of a kind that was not drawn.
    share_represented = 0.025 ** (1 / positive_entities)
    # And one unseen negative could outrank them all, which on a thinned file may weigh more than they do.
    unseen_weight = find_usual_weight(weights[~is_positive])
    outranked = Ranking(ranking.scores, ranking.positives, ranking.negatives + unseen_weight).average_precision()
    return {
        "auc": (min(auc_low, (1 + share_represented) / 2), auc_high),
        "average_precision": (min(precision_low, share_represented, outranked), precision_high),
    }


def _differentiate_auc(ranking: Ranking, ranks: Ints, is_positive: Flags) -> Floats:
    """The AUC's derivative by each row's weight (DeLong, DeLong and Clarke-Pearson 1988). A tie counts half."""
    positives_above = (ranking.recall[ranks] + ranking.recall[ranks - 1]) / 2
    negatives_below = 1 - (ranking.false_positive_rate[ranks] + ranking.false_positive_rate[ranks - 1]) / 2
    auc = ranking.auc()
    if_positive = (negatives_below - auc) / ranking.positives[-1]
    if_negative = (positives_above - auc) / ranking.negatives[-1]
    return np.asarray(np.where(is_positive, if_positive, if_negative))


def _differentiate_average_precision(ranking: Ranking, ranks: Ints, is_positive: Flags) -> Floats:
    """The average precision's derivative by each row's weight. A row counts in the precision at every lower score."""
    precision = ranking.precision
    recall_gained = np.diff(ranking.recall, prepend=0.0)
    flagged = ranking.flagged
    sensitivity = np.divide(recall_gained, flagged, out=np.zeros_like(flagged), where=flagged > 0)
    raised_by_positive = np.cumsum((sensitivity * (1 - precision))[::-1])[::-1]
    lowered_by_negative = np.cumsum((sensitivity * precision)[::-1])[::-1]
    own_term = (precision - ranking.average_precision()) / ranking.positives[-1]
    return np.where(is_positive, (own_term + raised_by_positive)[ranks], -lowered_by_negative[ranks])


def _compute_logit_interval(value: float, half_width: float) -> Interval:
    """Takes the interval on the logit scale, where the error is near normal and the ends stay between 0 and 1."""
    inside = min(max(value, _EPSILON), 1 - _EPSILON)
    logit_half_width = half_width / (inside * (1 - inside))
    low, high = expit(logit(inside) + np.array([-logit_half_width, logit_half_width])).tolist()
    return min(low, value), max(high, value)
