"""The data for a preview's charts: where a policy's thresholds fall among the scores, and what others would cost."""

from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven.decision.chooser import Chooser
from breakeven.decision.priors import shift_probabilities
from breakeven.decision.regions import bands_of
from breakeven.evaluation.curves import Curve, build_cost_by_threshold
from breakeven.evaluation.sample import DecidedSample

_BINS = 36
_TAIL_SHARE = 0.002  # of each class: the outer bins take these in, so that a few rows do not stretch the scale
_HEADROOM = 1.05  # of the highest edge, over the scores under it
_SMALLEST_EDGE_RATIO = 1e-6  # of the lowest edge to the highest
_TINY_WEIGHT = 1e-300  # An empty bin is divided by this, and not by zero.


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """A histogram of the corrected probability, in bins of equal ratio between `edges`.

    `positive` and `negative` each add up to 1. `flagged` is the share of each bin that gets an action of `catches`.
    """

    edges: list[float]
    positive: list[float]
    negative: list[float]
    flagged: list[float]


@dataclass(frozen=True, kw_only=True)
class Charts:
    """The distribution of scores and the cost at every cut, under the proposed policy.

    Both lists of cuts are on the proposed policy's scale, and are empty where no cuts there serve every record.
    """

    distribution: Distribution
    cost_by_cut: Curve
    current_cuts: list[float]
    proposed_cuts: list[float]
    current_flagged: float
    proposed_flagged: float


def build_charts(proposed: DecidedSample, current: Chooser, current_actions: Ints, *, same_scores: bool) -> Charts:
    """The charts of rows that the proposed policy decided, with the `current` policy's thresholds beside its own.

    `current_actions` are indices of the proposed policy's actions. `same_scores` says whether the two policies' models
    gave the rows the same scores; if not, the current thresholds have no place on the proposed scale.
    """
    return Charts(
        distribution=_build_distribution(proposed),
        cost_by_cut=build_cost_by_threshold(proposed),
        current_cuts=_rescale_thresholds(current, proposed.chooser) if same_scores else [],
        proposed_cuts=_find_thresholds(proposed.chooser),
        current_flagged=float(proposed.weights @ proposed.is_flagged(current_actions)),
        proposed_flagged=float(proposed.weights @ proposed.is_flagged(proposed.actions)),
    )


def _find_thresholds(chooser: Chooser) -> list[float]:
    """The probabilities at which the action changes. There are none if they differ from record to record."""
    bands = bands_of(chooser)
    if bands is None:
        return []
    return [band.low for band in bands[1:]]


def _rescale_thresholds(current: Chooser, proposed: Chooser) -> list[float]:
    """The current policy's thresholds, as probabilities that are corrected to the proposed policy's prior."""
    before = current.compiled_policy
    after = proposed.compiled_policy
    if before.segments is not None or after.segments is not None:
        # Each segment has its own shift, so one threshold stays one only if no shift changes.
        has_same_priors = before.segments == after.segments and before.priors == after.priors
        return _find_thresholds(current) if has_same_priors else []
    thresholds = []
    for threshold in _find_thresholds(current):
        probabilities = np.array([1 - threshold, threshold])
        _, rescaled = shift_probabilities(probabilities, np.array(before.priors), np.array(after.priors))
        thresholds.append(float(rescaled))
    return thresholds


def _build_distribution(decided: DecidedSample) -> Distribution:
    edges = _choose_edges(decided)
    inner_edges = edges[1:-1]
    bin_of_row = np.searchsorted(inner_edges, decided.positive_probabilities)
    # Multiplying by a mask zeroes the weights of the other rows.
    positive = np.bincount(bin_of_row, decided.weights * decided.is_positive, _BINS)
    negative = np.bincount(bin_of_row, decided.weights * ~decided.is_positive, _BINS)
    flagged = np.bincount(bin_of_row, decided.weights * decided.is_flagged(decided.actions), _BINS)
    return Distribution(
        edges=edges.tolist(),
        positive=(positive / positive.sum()).tolist(),
        negative=(negative / negative.sum()).tolist(),
        flagged=(flagged / np.maximum(positive + negative, _TINY_WEIGHT)).tolist(),
    )


def _choose_edges(decided: DecidedSample) -> Floats:
    """Geometric bin edges that span both classes but for their tails, and at least a factor of 2."""
    probabilities = decided.positive_probabilities
    levels = [_TAIL_SHARE, 1 - _TAIL_SHARE]
    quantiles = [
        np.quantile(probabilities[decided.is_positive], levels),
        np.quantile(probabilities[~decided.is_positive], levels),
    ]
    high = min(np.max(quantiles) * _HEADROOM, 1.0)
    low = max(np.min(quantiles), high * _SMALLEST_EDGE_RATIO)
    return np.asarray(np.geomspace(min(low, high / 2), high, _BINS + 1))
