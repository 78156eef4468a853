"""ROC, precision-recall, gain, lift, profit, cost and reliability curves of the corrected positive probability."""

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.evaluation.estimates import estimate_precision
from breakeven.evaluation.hull import find_roc_hull
from breakeven.evaluation.metrics import Ranking
from breakeven.evaluation.sample import DecidedSample

# Named columns of equal length, with an entry for each point.
Curve = dict[str, list[float]]

_STEPS = 100
_RELIABILITY_BINS = 10


def build_curves(decided: DecidedSample, ranking: Ranking) -> dict[str, Curve]:
    """Every curve, by name. A point with a `threshold` flags the records at or above it.

    The first point flags none. It has no precision and no lift, so those two curves start at the second.
    """
    points = _choose_points(ranking)
    threshold = _read_thresholds(ranking, points)
    flagged = ranking.flagged[points]
    recall = ranking.recall[points]
    precision = ranking.precision[points]
    return {
        "roc": _build_curve(
            threshold=threshold, false_positive_rate=ranking.false_positive_rate[points], recall=recall
        ),
        "precision_recall": _build_curve(threshold=threshold[1:], recall=recall[1:], precision=precision[1:]),
        "gain": _build_curve(threshold=threshold, flagged=flagged, recall=recall),
        "lift": _build_curve(threshold=threshold[1:], flagged=flagged[1:], lift=recall[1:] / flagged[1:]),
        "profit": _build_curve(
            threshold=threshold, flagged=flagged, saved_per_record=_compute_savings(decided, ranking.scores[points])
        ),
        "cost": _build_cost_curve(ranking),
        "reliability": _build_reliability_curve(decided),
    }


def build_cost_by_threshold(decided: DecidedSample) -> Curve:
    """The mean cost of a record when those at or above each `threshold` are flagged."""
    ranking = Ranking.from_scores(decided.positive_probabilities, decided.is_positive, decided.weights)
    points = _choose_points(ranking)
    cost_of_flagging_none = decided.weights @ decided.cost_of(_find_cheapest_actions(decided, flagging=False))
    return _build_curve(
        threshold=_read_thresholds(ranking, points),
        flagged=ranking.flagged[points],
        cost_per_record=cost_of_flagging_none - _compute_savings(decided, ranking.scores[points]),
    )


def _build_curve(**columns: Floats) -> Curve:
    return {name: column.tolist() for name, column in columns.items()}


def _choose_points(ranking: Ranking) -> Ints:
    """Indices into the ranking at even steps of recall and of the share flagged, so the rare end keeps its detail."""
    steps = np.linspace(0, 1, _STEPS + 1)
    by_recall = np.searchsorted(ranking.recall, steps)
    by_share_flagged = np.searchsorted(ranking.flagged, steps)
    last = len(ranking.scores) - 1
    return np.unique(np.concatenate([by_recall, by_share_flagged, [last]]).clip(max=last))


def _read_thresholds(ranking: Ranking, points: Ints) -> Floats:
    """The scores at these points, with 1 for the ranking's infinite first score."""
    return ranking.scores[points].clip(max=1)


def _find_cheapest_actions(decided: DecidedSample, *, flagging: bool) -> Ints:
    """Each row's cheapest action among those that flag, or among those that do not."""
    is_allowed = np.array(decided.chooser.compiled_policy.catch_mask()) == flagging
    return np.asarray(np.where(is_allowed[:, None], decided.expected_costs, np.inf).argmin(axis=0))


def _compute_savings(decided: DecidedSample, thresholds: Floats) -> Floats:
    """What each threshold saves a record, against flagging none. `thresholds` go from the highest to the lowest.

    On either side of a threshold, a record takes the cheapest action of that side.
    """
    cost_if_flagged = decided.cost_of(_find_cheapest_actions(decided, flagging=True))
    cost_if_passed = decided.cost_of(_find_cheapest_actions(decided, flagging=False))
    saved_by_row = decided.weights * (cost_if_passed - cost_if_flagged)
    first_threshold_to_flag = np.searchsorted(-thresholds, -decided.positive_probabilities)
    return np.cumsum(np.bincount(first_threshold_to_flag, saved_by_row, len(thresholds)))


def _build_cost_curve(ranking: Ranking) -> Curve:
    """The cost curve of Drummond and Holte (2006): the best threshold's cost, where always being wrong costs 1."""
    hull = find_roc_hull(ranking.false_positive_rate, ranking.recall)
    probability_cost = np.linspace(0, 1, _STEPS + 1)
    miss_costs = np.outer(probability_cost, 1 - ranking.recall[hull])
    false_alarm_costs = np.outer(1 - probability_cost, ranking.false_positive_rate[hull])
    return _build_curve(probability_cost=probability_cost, normalised_cost=(miss_costs + false_alarm_costs).min(axis=1))


def _build_reliability_curve(decided: DecidedSample) -> Curve:
    """The observed share of positives against the mean probability, by bin. An empty bin has no point.

    Each bin expects as many positives as any other, since bins of equal size would hold them all in the last.
    """
    probabilities = decided.positive_probabilities
    weights = decided.weights
    order = np.argsort(probabilities)
    expected_positives = np.cumsum((weights * probabilities)[order])
    expected_at_edges = expected_positives[-1] * np.arange(1, _RELIABILITY_BINS) / _RELIABILITY_BINS
    edges = probabilities[order][np.searchsorted(expected_positives, expected_at_edges)]
    bin_of_row = np.searchsorted(edges, probabilities)

    curve: Curve = {"probability": [], "observed": [], "low": [], "high": [], "share": []}
    for index in range(_RELIABILITY_BINS):
        in_bin = bin_of_row == index
        observed = estimate_precision(decided.is_positive, weights, among=in_bin, clusters=decided.clusters)
        if observed is None:
            continue
        curve["probability"].append(float(np.average(probabilities[in_bin], weights=weights[in_bin])))
        curve["observed"].append(observed.value)
        curve["low"].append(observed.low)
        curve["high"].append(observed.high)
        curve["share"].append(float(weights[in_bin].sum()))
    return curve
