"""Finds where the distribution of live scores changed, so that an old rate does not dilute a new one."""

from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import ReferenceDistribution, step_covariance

# These are strict because the same records are tested again every few seconds.
_SUSPECTED_CHANGE_CHI_SQUARED = 27.0
_CERTAIN_CHANGE_CHI_SQUARED = 50.0

_MAX_SEGMENTS = 4


class _ChangePoint(NamedTuple):
    """The clearest change in a run of intervals."""

    intervals_before: int
    chi_squared: float


def split_at_change_points(counts: Floats, reference: ReferenceDistribution) -> list[Histogram]:
    """Binary segmentation of `counts`, (intervals, bins), oldest first.

    It cuts at the clearest change, then again on each side, and returns the scores of the latest few segments, oldest
    first. It returns none while the latest may hold a change that is not yet certain.
    """
    records = counts.sum(axis=1)
    step_sums = counts @ reference.steps.T
    pooled_counts = counts.sum(axis=0)
    record_covariance = step_covariance(reference.steps, pooled_counts / pooled_counts.sum())

    untested = [slice(0, len(counts))]  # a stack, with the latest run of intervals on top
    latest_first: list[Histogram] = []
    while untested and len(latest_first) < _MAX_SEGMENTS:
        run = untested.pop()
        change = _find_change_point(records[run], step_sums[run], record_covariance)
        is_latest = not latest_first
        if change.chi_squared > _CERTAIN_CHANGE_CHI_SQUARED:
            cut = run.start + change.intervals_before
            untested.append(slice(run.start, cut))
            untested.append(slice(cut, run.stop))
        elif is_latest and change.chi_squared > _SUSPECTED_CHANGE_CHI_SQUARED:
            return []
        else:
            latest_first.append(Histogram.from_counts(counts[run].sum(axis=0)))
    return list(reversed(latest_first))


def _find_change_point(records: Floats, step_sums: Floats, record_covariance: Floats) -> _ChangePoint:
    """Finds the cut at which the CUSUM statistic of the step values is largest.

    `records` is (intervals,), and `step_sums` is (intervals, steps).
    """
    total_records = records.sum()
    records_before = np.cumsum(records)
    expected_sums = np.outer(records_before / total_records, step_sums.sum(axis=0))
    cusums = np.cumsum(step_sums, axis=0) - expected_sums

    # Along the principal axes of the covariance the components are uncorrelated, so their standardised squares add up.
    record_variances, principal_axes = np.linalg.eigh(record_covariance)
    effective_records = records_before * (total_records - records_before) / total_records
    variances = np.outer(effective_records, record_variances) + 1  # the 1 keeps a lone record from making a change
    chi_squared = (np.square(cusums @ principal_axes) / variances).sum(axis=1)
    return _ChangePoint(intervals_before=int(chi_squared.argmax()) + 1, chi_squared=float(chi_squared.max()))
