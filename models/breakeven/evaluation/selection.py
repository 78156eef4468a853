"""Chooses the labelled rows on which a version can be measured, or several can be compared, and says why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags
from breakeven.errors import Notice
from breakeven.evaluation.exposure import Demands, Exposure, read_times
from breakeven.evaluation.held_out import ranks_far_better
from breakeven.evaluation.sample import Sample
from breakeven.evaluation.selection_messages import (
    Reason,
    Source,
    build_left_out_warning,
    build_too_few_rows_refusal,
    check_verifiable,
    find_familiar_row_warnings,
    summarise,
)
from breakeven.model.fitted import Scheme
from breakeven.tables.table import Table

_MIN_POSITIVES = 10  # of what is left for a comparison
# The newest rows stand alone if they have this many positives, and are this share of all that would be fair.
_ENOUGH_POSITIVES = 30
_ENOUGH_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which rows the figures are from. `left_out` counts the others by reason, and `summary` says it all in words.

    `cross_fitted` rows are among a version's training rows, and have the scores of a fit that left them out.
    """

    source: Source
    dataset: str | None
    scheme: Scheme
    cross_fitted: int
    left_out: dict[Reason, int]
    summary: str

    def is_whole(self) -> bool:
        """Whether every row with an honest score is used, so that none was left out for the sake of a comparison."""
        return self.left_out.keys() <= {"unlabelled", "not_held_out"}


class SelectedRows(NamedTuple):
    """The same rows as each version scores them, and how they were chosen."""

    samples: list[Sample]
    selection: Selection


# For each reason in turn, the rows of the table that it rules out.
_Exclusions = dict[Reason, Flags]


def select_rows(
    exposures: Sequence[Exposure],
    table: Table,
    *,
    source: Source,
    dataset: str | None = None,
    stand_in_time: str | None = None,
) -> SelectedRows:
    """The rows of `table` to use for these distinct versions. `table` need have only their times and entities.

    One version is measured on every row that it has an honest score for. Several are compared only on rows, periods
    and entities that none has seen, under the strictest of their schemes; if too few are left, it raises.
    `stand_in_time` orders the rows if they lack the versions' own times.
    """
    demands = Demands.of(exposures)
    if stand_in_time is not None and demands.times:
        times = [name for name in demands.times if read_times(table, name) is not None]
        demands = demands._replace(times=times or [stand_in_time])
    if len(exposures) == 1:
        exclusions = _exclude_for_one(exposures[0], table, demands)
        warnings = find_familiar_row_warnings(exposures[0], table, demands, _keep(exclusions), source)
    else:
        exposures = [_discount_in_sample_scores(each, exposures) for each in exposures]
        exclusions = _exclude_for_several(exposures, table, demands, source)
        _check_enough_is_left(exposures, demands, exclusions)
        warnings = check_verifiable(exposures, table, demands, source)

    is_kept = _keep(exclusions)
    left_out = _count(exclusions)
    selection = Selection(
        source=source,
        dataset=dataset,
        scheme=demands.scheme,
        cross_fitted=int((np.any([each.is_cross_fitted for each in exposures], axis=0) & is_kept).sum()),
        left_out=left_out,
        summary=summarise(exposures, is_kept, left_out, source, dataset),
    )
    if len(exposures) > 1 and not selection.is_whole():
        warnings.append(build_left_out_warning(is_kept, left_out))
    return SelectedRows(_take_alike(exposures, is_kept, warnings), selection)


def _discount_in_sample_scores(exposure: Exposure, exposures: Sequence[Exposure]) -> Exposure:
    """Scores that may be in-sample count as such if they rank their own table far better than another version ranks."""
    if exposure.in_sample_warnings:
        own_rows = exposure.sample.take(exposure.is_cross_fitted[exposure.sample.rows])
        if any(ranks_far_better(own_rows, other.honest_sample) for other in exposures):
            return replace(exposure, is_cross_fitted=np.zeros_like(exposure.is_fitted))
    return exposure


def _take_alike(exposures: Sequence[Exposure], is_kept: Flags, warnings: list[Notice]) -> list[Sample]:
    """Each version's kept rows. If only one knows of their weights, entities or periods, all take those from it."""
    samples = [each.sample.take(is_kept[each.sample.rows]) for each in exposures]
    weights = next((each.weights for each in samples if (each.weights != 1).any()), samples[0].weights)
    groups = next((each.groups for each in samples if each.groups is not None), None)
    periods = next((each.periods for each in samples if each.periods is not None), None)
    alike = []
    for exposure, sample in zip(exposures, samples, strict=True):
        doubts = exposure.in_sample_warnings if (exposure.is_cross_fitted & is_kept).any() else ()
        all_warnings = (*sample.warnings, *doubts, *warnings)
        alike.append(replace(sample, weights=weights, groups=groups, periods=periods, warnings=all_warnings))
    return alike


def _exclude_unscored(exposures: Sequence[Exposure]) -> _Exclusions:
    """Rules out the rows for which some version has no score, or only one that it learned from the row itself."""
    is_unlabelled = np.zeros_like(exposures[0].is_fitted)
    is_not_held_out = np.zeros_like(is_unlabelled)
    for exposure in exposures:
        is_absent = np.ones_like(is_unlabelled)
        is_absent[exposure.sample.rows] = False
        is_in_sample_only = exposure.is_fitted & ~exposure.is_cross_fitted
        is_unlabelled |= is_absent & ~is_in_sample_only
        is_not_held_out |= is_in_sample_only
    return {"unlabelled": is_unlabelled, "not_held_out": is_not_held_out}


def _exclude_for_one(exposure: Exposure, table: Table, demands: Demands) -> _Exclusions:
    exclusions = _exclude_unscored([exposure])
    times = read_times(table, demands.times[0]) if demands.times else None
    if times is not None and exclusions["not_held_out"].any() and exposure.is_cross_fitted.any():
        # The earliest period was never held out. If it was trained on as a thinned file, what is left of it lacks its
        # positives, so the whole of it goes.
        exclusions["seen_period"] = times < np.fmin.reduce(times[exposure.is_cross_fitted])
    return exclusions


def _exclude_for_several(exposures: Sequence[Exposure], table: Table, demands: Demands, source: Source) -> _Exclusions:
    """Prefers rows that no version learned from, then those that some version did not, and then all fair ones."""
    unscored = _exclude_unscored(exposures)
    fitted_by = np.sum([each.is_fitted for each in exposures], axis=0)
    # On live traffic that none has learned from, an entity that returns is part of the truth.
    new_demands = demands._replace(groups=[]) if source == "decisions" else demands
    new_to_all = unscored | _exclude_familiar(exposures, table, new_demands, gap_days=0)
    new_to_all["older"] = fitted_by > 0
    gap_days = max((each.scheme.gap_days for each in exposures if each.is_cross_fitted.any()), default=0)
    fair = unscored | _exclude_familiar(exposures, table, demands, gap_days=gap_days)
    new_to_some: _Exclusions = {**fair, "older": fitted_by == len(exposures)}

    sample = exposures[0].sample
    for exclusions in (new_to_all, new_to_some):
        is_kept = _keep(exclusions)
        if _has_enough(sample, is_kept, _ENOUGH_POSITIVES) and is_kept.sum() >= _ENOUGH_SHARE * _keep(fair).sum():
            return exclusions
    return max(fair, new_to_all, key=lambda exclusions: _keep(exclusions).sum())


def _exclude_familiar(exposures: Sequence[Exposure], table: Table, demands: Demands, *, gap_days: float) -> _Exclusions:
    """Rules out the rows on which some version has an advantage that the strictest scheme would deny it."""
    other_scheme, seen_period, seen_group = np.zeros((3, len(exposures[0].is_fitted)), np.bool_)
    for exposure in exposures:
        if not demands.are_met_by_folds_of(exposure):
            other_scheme |= exposure.is_cross_fitted
        for name in demands.times:
            seen_period |= exposure.among_unfitted(exposure.mark_seen_periods(table, name, gap_days=gap_days))
        for name in demands.groups:
            seen_group |= exposure.among_unfitted(exposure.mark_seen_groups(table, name))
    for one, other in combinations([each for each in exposures if not each.is_calibration], 2):
        if not one.scheme.matches(other.scheme):
            other_scheme |= one.is_cross_fitted & other.is_cross_fitted
    return {"other_scheme": other_scheme, "seen_period": seen_period, "seen_group": seen_group}


def _keep(exclusions: _Exclusions) -> Flags:
    return np.asarray(~np.any(list(exclusions.values()), axis=0))


def _count(exclusions: _Exclusions) -> dict[Reason, int]:
    """How many rows each reason rules out, of those that no earlier reason does."""
    counts = {}
    is_counted = np.zeros_like(exclusions["unlabelled"])
    for reason, is_excluded in exclusions.items():
        count = int((is_excluded & ~is_counted).sum())
        if count:
            counts[reason] = count
        is_counted |= is_excluded
    return counts


def _has_enough(sample: Sample, is_kept: Flags, positives: int) -> bool:
    counts = np.bincount(sample.labels[is_kept[sample.rows]], minlength=sample.logits.shape[1])
    return bool(counts.all() and min(counts[-1], counts[:-1].sum()) >= positives)


def _check_enough_is_left(exposures: Sequence[Exposure], demands: Demands, exclusions: _Exclusions) -> None:
    left_out = _count(exclusions)
    is_kept = _keep(exclusions)
    if left_out.keys() <= {"unlabelled"} or _has_enough(exposures[0].sample, is_kept, _MIN_POSITIVES):
        return
    raise build_too_few_rows_refusal(exposures, demands, is_kept, left_out, min_positives=_MIN_POSITIVES)
