"""Decides when live scores are reason enough to move a policy's prior.

The traffic is cut into segments at its change points, and the prior is estimated from the latest. Earlier segments
come from the same model, so they sharpen both that estimate and the test that nothing but the prior has changed.
"""

from dataclasses import dataclass
from typing import NamedTuple

from breakeven._base.arrays import Floats
from breakeven.traffic.change_points import split_at_change_points
from breakeven.traffic.estimate import Z_95, log_odds, posterior_mean, suggest_prior
from breakeven.traffic.fit import Baseline, MixtureFit, collinearity_p_value
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import POSITIVE, ReferenceDistribution

_MIN_RECORDS = 500
_MIN_MOVE_LOG_ODDS = 0.25

# The limits of the tests are strict, because the same records are tested again every few seconds.
_STATED_PRIOR_Z = 3.0  # how firmly a prior that someone chose must be ruled out, in standard errors
_MIN_MOVE_Z = 3.5  # the size of a move, in standard errors of the traffic alone
_URGENT_MOVE_Z = 12.0  # a move of this size does not wait for `_MAX_RELATIVE_ERROR`
_MAX_RELATIVE_ERROR = 0.25  # the traffic's standard error, relative to the new prior

_MIN_P_VALUE = 0.01  # of each test of fit that a move must pass
_LENIENT_MIN_P_VALUE = 1e-4  # enough against the held-out rows, where earlier traffic gives a sharper test

_MAX_BASELINE_Z = 2.5  # how near to the usual prior an earlier segment must be, to serve as the baseline
# A stated prior is believed of the traffic before a rise, unless it fits so much better after the rise.
_BENEFIT_OF_DOUBT_CHI_SQUARED = 4.0

# So few positives say little of how positives score, and then a drift looks like a rise of this many log-odds or more.
_FEW_POSITIVES = 100
_SUSPECT_RISE_LOG_ODDS = 2.5


@dataclass(frozen=True)
class PriorMove:
    """A new prior for a policy, and the note that explains it."""

    prior: float
    reason: str


class _Segment(NamedTuple):
    """The scores between two change points, and their fit against the held-out rows."""

    scores: Histogram
    fit: MixtureFit


def propose_move(
    counts: Floats,
    reference: ReferenceDistribution,
    *,
    current_prior: float,
    was_tracked: bool,
    min_prior: float,
    max_prior: float,
) -> PriorMove | None:
    """The move that the traffic calls for, or None if the prior should stay.

    `counts` is (intervals, bins) of uncorrected scores, oldest first. `was_tracked` is whether an earlier move, and
    not a person, set `current_prior`.
    """
    if counts.sum() < _MIN_RECORDS:
        return None
    segments = split_at_change_points(counts, reference)
    if not segments:
        return None
    *earlier, latest = segments
    if latest.total < _MIN_RECORDS:
        return None

    usual_prior = reference.prior if was_tracked else current_prior
    fit = _fit_latest_segment(latest, earlier, reference, usual_prior, is_stated=not was_tracked)
    if fit is None:
        return None
    estimate = posterior_mean(fit, current_prior, unchanged_probability=0)
    if not _is_significant(fit, estimate, current_prior, was_tracked=was_tracked):
        return None
    # A rise counts from the usual prior, so that two steps cannot go where one may not.
    if estimate > current_prior and _could_be_drift(estimate, min(current_prior, usual_prior), reference):
        return None

    rounded = float(f"{estimate:.3g}")
    new_prior = min(max(rounded, min_prior), max_prior)
    if abs(log_odds(new_prior) - log_odds(current_prior)) < _MIN_MOVE_LOG_ODDS:
        return None
    low, high = fit.interval(Z_95)
    reason = f"Tracking: the last {latest.total:,.0f} records put the prior between {low:.3g} and {high:.3g}."
    if not min_prior <= estimate <= max_prior:
        reason += f" It stops at the bound of {new_prior:g}."
    return PriorMove(new_prior, reason)


def _fit_latest_segment(
    latest: Histogram,
    earlier: list[Histogram],
    reference: ReferenceDistribution,
    usual_prior: float,
    *,
    is_stated: bool,
) -> MixtureFit | None:
    """The sharpest fit of the latest segment, or None if more than its prior has changed.

    It must differ by a prior alone from the held-out rows, and from each earlier segment that fits them. Where one
    of those looks like `usual_prior`, the change since then says more than the held-out rows do.
    """
    held_out_fit = MixtureFit(latest, reference)
    segments = _segments_that_fit(earlier, reference)
    min_p_value = _LENIENT_MIN_P_VALUE if segments else _MIN_P_VALUE
    if held_out_fit.p_value <= min_p_value:
        return None
    if len(segments) >= 2:
        p_value = collinearity_p_value(latest, segments[0].scores, segments[-1].scores, reference)
        if p_value <= _MIN_P_VALUE:
            return None

    # The baseline is the segment nearest to the usual prior, provided that it is nearer than the latest one is.
    sharpest_fit = held_out_fit
    latest_z = held_out_fit.z_score_at(usual_prior)
    nearest_z = _MAX_BASELINE_Z
    for segment in segments:
        baseline = Baseline(segment.scores, suggest_prior(segment.fit, usual_prior))
        baseline_fit = MixtureFit(latest, reference, baseline)
        if baseline_fit.p_value <= _MIN_P_VALUE:
            return None
        segment_z = segment.fit.z_score_at(usual_prior)
        doubt = _BENEFIT_OF_DOUBT_CHI_SQUARED if is_stated and latest_z > segment_z else 0
        if abs(segment_z) < nearest_z and segment_z**2 < latest_z**2 + doubt:
            sharpest_fit = baseline_fit
            nearest_z = abs(segment_z)
    return sharpest_fit


def _segments_that_fit(histograms: list[Histogram], reference: ReferenceDistribution) -> list[_Segment]:
    """The segments that some mixture of the held-out classes explains."""
    segments = [_Segment(scores, MixtureFit(scores, reference)) for scores in histograms]
    return [segment for segment in segments if segment.fit.p_value > _LENIENT_MIN_P_VALUE]


def _is_significant(fit: MixtureFit, estimate: float, current_prior: float, *, was_tracked: bool) -> bool:
    """Whether the current prior is ruled out, and there is traffic enough to say where the new one is."""
    low, high = fit.interval(Z_95 if was_tracked else _STATED_PRIOR_Z)
    if low <= current_prior <= high:
        return False
    standard_error = fit.traffic_standard_error_at(estimate)
    move_size = abs(estimate - current_prior)
    if standard_error > move_size / _MIN_MOVE_Z:
        return False
    # A fall shows long before its end is known. The move waits for that, unless it is too large to wait with.
    is_precise = standard_error <= _MAX_RELATIVE_ERROR * estimate
    is_urgent = standard_error <= move_size / _URGENT_MOVE_Z
    return is_precise or is_urgent


def _could_be_drift(estimate: float, start: float, reference: ReferenceDistribution) -> bool:
    """Whether the rise is too steep to believe of a model that has few labelled positives."""
    rise = log_odds(estimate) - log_odds(start)
    return bool(reference.effective_rows[POSITIVE] < _FEW_POSITIVES and rise > _SUSPECT_RISE_LOG_ODDS)
