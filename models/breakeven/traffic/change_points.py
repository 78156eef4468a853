"""Finds where the distribution of live scores changed, so that an old rate does not dilute a new one."""

from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import ReferenceDistribution, step_covariance

# These are strict because the same records are tested again every few seconds.
_SUSPECTED_CHANGE_CHI_SQUARED = 27.0
_CERTAIN_CHANGE_CHI_SQUARED = 50.0
# A change of prior moves the scores in a known direction. That is one test in place of seven, so it can be less strict.
# In a calm window, however finely it is cut, noise passes this upwards about once in 200 windows.
_CERTAIN_PRIOR_CHANGE_CHI_SQUARED = 17.0

_MIN_INTERVALS_FOR_DISPERSION = 10
# The median of a squared standard normal is 0.455. The rest allows for the luck of a median of few intervals.
_MEDIAN_SQUARE = 0.6

_MAX_SEGMENTS = 4
_RIDGE = 1e-9  # keeps the covariance invertible where all records score alike


class _ChangePoint(NamedTuple):
    """The clearest change in a run of intervals."""

    intervals_before: int
    strength: float  # its statistic, over the value from which a change is certain


def split_at_change_points(counts: Floats, reference: ReferenceDistribution) -> list[Histogram]:
    """Binary segmentation of `counts`, (intervals, bins), oldest first.

    It cuts at the clearest change, then again on each side, and returns the scores of the latest few segments, oldest
    first. It returns none while the latest may hold a change that is not yet certain.
    """
    records = counts.sum(axis=1)
    step_sums = counts @ reference.steps.T
    pooled_counts = counts.sum(axis=0)
    pooled_shares = pooled_counts / pooled_counts.sum()
    record_covariance = reference.design_effect * step_covariance(reference.steps, pooled_shares)
    signs = _signs_of_prior(reference, pooled_shares)
    sign_sums = counts @ signs
    sign_variance = float(pooled_shares @ np.square(signs))
    sign_variance *= max(reference.design_effect, _dispersion(records, sign_sums, sign_variance))

    untested = [slice(0, len(counts))]  # a stack, with the latest run of intervals on top
    latest_first: list[Histogram] = []
    while untested and len(latest_first) < _MAX_SEGMENTS:
        run = untested.pop()
        change = _find_change_point(records[run], step_sums[run], record_covariance)
        is_unclear = change.strength > _SUSPECTED_CHANGE_CHI_SQUARED / _CERTAIN_CHANGE_CHI_SQUARED
        if change.strength <= 1:
            change = _find_prior_change(records[run], sign_sums[run], sign_variance)
        is_latest = not latest_first
        if change.strength > 1:
            cut = run.start + change.intervals_before
            untested.append(slice(run.start, cut))
            untested.append(slice(cut, run.stop))
        elif is_latest and is_unclear:
            return []
        else:
            latest_first.append(Histogram.from_counts(counts[run].sum(axis=0)))
    return list(reversed(latest_first))


def _find_change_point(records: Floats, step_sums: Floats, record_covariance: Floats) -> _ChangePoint:
    """Finds the cut at which the CUSUM statistic of the step values is largest.

    `records` is (intervals,), and `step_sums` is (intervals, steps).
    """
    cusums, effective_records = _cusums(records, step_sums)

    # Along the principal axes of the covariance the components are uncorrelated, so their standardised squares add up.
    record_variances, principal_axes = np.linalg.eigh(record_covariance)
    variances = np.outer(effective_records, record_variances) + 1  # the 1 keeps a lone record from making a change
    chi_squared = (np.square(cusums @ principal_axes) / variances).sum(axis=1)
    return _ChangePoint(
        intervals_before=int(chi_squared.argmax()) + 1, strength=chi_squared.max() / _CERTAIN_CHANGE_CHI_SQUARED
    )


def _find_prior_change(records: Floats, sign_sums: Floats, sign_variance: float) -> _ChangePoint:
    """Finds the cut at which the CUSUM statistic of the signs of the prior is largest."""
    cusums, effective_records = _cusums(records, sign_sums[:, None])
    chi_squared = np.square(cusums[:, 0]) / (effective_records * sign_variance + 1)
    # A short stretch has many more chances to stand out than a long one (Dümbgen and Spokoiny 2001).
    chances = (records.sum() / 4 + 1) / (effective_records + 1)
    strengths = chi_squared / (_CERTAIN_PRIOR_CHANGE_CHI_SQUARED + 2 * np.log(chances))
    return _ChangePoint(intervals_before=int(strengths.argmax()) + 1, strength=float(strengths.max()))


def _cusums(records: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """At each cut, how far the `sums` before it are from their share, and how many records' variance that has."""
    total_records = records.sum()
    records_before = np.cumsum(records)
    expected_sums = np.outer(records_before / total_records, sums.sum(axis=0))
    return np.cumsum(sums, axis=0) - expected_sums, records_before * (total_records - records_before) / total_records


def _signs_of_prior(reference: ReferenceDistribution, bin_shares: Floats) -> Floats:
    """For each bin, the weighted sum of its steps that best shows a change of prior: of mean 0, and within ±1."""
    [covariance] = reference.record_covariance(np.array([reference.prior]))
    weights = np.linalg.solve(covariance + _RIDGE * np.eye(len(covariance)), reference.contrast)
    signs = weights @ reference.steps
    signs -= bin_shares @ signs
    return np.asarray(signs / max(np.abs(signs[bin_shares > 0]).max(), _RIDGE))


def _dispersion(records: Floats, sign_sums: Floats, sign_variance: float) -> float:
    """How many times more neighbouring intervals differ than independent records would, as they do with bursts."""
    is_used = records > 0
    if is_used.sum() < _MIN_INTERVALS_FOR_DISPERSION or sign_variance == 0:
        return 1.0
    sizes = records[is_used]
    differences = np.diff(sign_sums[is_used] / sizes)
    variances = sign_variance * (1 / sizes[1:] + 1 / sizes[:-1])
    return float(np.median(np.square(differences) / variances) / _MEDIAN_SQUARE)
