"""A proposed rule in pictures: where its cuts fall among the scores, and what other cuts would cost."""

from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.chooser import Chooser
from breakeven.decision.priors import shifted
from breakeven.decision.regions import bands_of
from breakeven.evaluation.curves import Curve, cost_by_cut
from breakeven.evaluation.sample import DecidedSample

_BINS = 36
_TAIL = 0.002  # of each class: the outer bins take these in, so that a few rows do not stretch the scale


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """Of the corrected probability, in bins of equal ratio between `edges`.

    `positive` and `negative` each add up to 1. `flagged` is the share of each bin that gets an action of `catches`.
    """

    edges: list[float]
    positive: list[float]
    negative: list[float]
    flagged: list[float]


@dataclass(frozen=True, kw_only=True)
class Charts:
    """Both lists of cuts are on the proposed rule's scale, and are empty where no cuts there serve every record."""

    distribution: Distribution
    cost_by_cut: Curve
    current_cuts: list[float]
    proposed_cuts: list[float]
    current_flagged: float
    proposed_flagged: float


def charts_of(decided: DecidedSample, current: Chooser, current_flagged: float, *, same_scores: bool) -> Charts:
    flagged = np.array(decided.chooser.rule.is_catch())[decided.actions]
    return Charts(
        distribution=_distribution(decided, flagged * decided.weights),
        cost_by_cut=cost_by_cut(decided),
        current_cuts=_moved_cuts(current, decided.chooser) if same_scores else [],
        proposed_cuts=_cuts(decided.chooser),
        current_flagged=current_flagged,
        proposed_flagged=float(decided.weights @ flagged),
    )


def _cuts(chooser: Chooser) -> list[float]:
    return [band.low for band in (bands_of(chooser) or [])[1:]]


def _moved_cuts(current: Chooser, proposed: Chooser) -> list[float]:
    old, new = current.rule, proposed.rule
    if old.segments or new.segments:
        return _cuts(current) if (old.segments, old.priors) == (new.segments, new.priors) else []
    priors = np.array(old.priors), np.array(new.priors)
    return [float(shifted(np.array([1 - cut, cut]), *priors)[1]) for cut in _cuts(current)]


def _distribution(decided: DecidedSample, flagged_weights: Floats) -> Distribution:
    p, is_positive = decided.probabilities[-1], decided.is_positive
    ends = [np.quantile(p[side], [_TAIL, 1 - _TAIL]) for side in (is_positive, ~is_positive)]
    high = min(np.max(ends) * 1.05, 1.0)
    edges = np.geomspace(min(max(np.min(ends), high * 1e-6), high / 2), high, _BINS + 1)
    bins = np.searchsorted(edges[1:-1], p)
    positive, negative, flagged = (
        np.bincount(bins, weights, _BINS)
        for weights in (decided.weights * is_positive, decided.weights * ~is_positive, flagged_weights)
    )
    return Distribution(
        edges=edges.tolist(),
        positive=(positive / positive.sum()).tolist(),
        negative=(negative / negative.sum()).tolist(),
        flagged=(flagged / np.maximum(positive + negative, 1e-300)).tolist(),
    )
