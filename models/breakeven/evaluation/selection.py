"""Chooses the labelled rows on which a version can be measured, or several can be compared, and says why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np

from breakeven._base.arrays import Flags
from breakeven.errors import InvalidInput, Notice, quote, quote_all
from breakeven.evaluation.exposure import Exposure, read_times
from breakeven.evaluation.sample import Sample
from breakeven.model.fitted import Scheme
from breakeven.tables.spelling import key_of
from breakeven.tables.table import Table

# Who chose the rows: nobody, so they are some version's own; the user; or live traffic.
Source = Literal["held_out", "dataset", "decisions"]
Reason = Literal["unlabelled", "not_held_out", "other_scheme", "seen_period", "seen_group", "older"]

_WORDS_BY_REASON: dict[Reason, str] = {
    "unlabelled": "with no label or no weight, or picked for labelling",
    "not_held_out": "of a training table, with no held-out score",
    "other_scheme": "that were held out under another scheme",
    "seen_period": "no later than rows that a version learned from",
    "seen_group": "of entities that a version learned from",
    "older": "that were learned from, since there are enough newer ones",
}
_MIN_POSITIVES = 10  # of what is left for a comparison
# The newest rows stand alone if they have this many positives, and are this share of all that would be fair.
_ENOUGH_POSITIVES = 30
_ENOUGH_SHARE = 0.05
_NOTABLE_SHARE = 0.01  # of the rows: with more of them in seen periods or groups, one version's figures get a warning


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


class _Demands(NamedTuple):
    """The columns in which rows must be new to a version. Later rows may be of known entities, as live ones are."""

    times: list[str]
    groups: list[str]

    @classmethod
    def of(cls, exposures: Sequence[Exposure]) -> "_Demands":
        times = {key_of(each.scheme.time): each.scheme.time for each in exposures if each.scheme.time}
        groups = {key_of(each.scheme.group): each.scheme.group for each in exposures if each.scheme.group}
        return cls(list(times.values()), [] if times else list(groups.values()))

    @property
    def scheme(self) -> Scheme:
        if self.times:
            return "time"
        return "group" if self.groups else "random"

    def are_met_by_folds_of(self, exposure: Exposure) -> bool:
        if exposure.is_calibration:
            return True
        if self.times:
            return exposure.scheme.time is not None
        return all(key_of(name) == key_of(exposure.scheme.group) for name in self.groups)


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
    demands = _Demands.of(exposures)
    if stand_in_time is not None and demands.times:
        times = [name for name in demands.times if read_times(table, name) is not None]
        demands = demands._replace(times=times or [stand_in_time])
    if len(exposures) == 1:
        exclusions = _exclude_for_one(exposures[0], table, demands)
        warnings = _find_familiar_row_warnings(exposures[0], table, demands, _keep(exclusions), source)
    else:
        exclusions = _exclude_for_several(exposures, table, demands, source)
        _check_enough_is_left(exposures, demands, exclusions)
        warnings = _check_verifiable(exposures, table, demands, source)

    is_kept = _keep(exclusions)
    left_out = _count(exclusions)
    selection = Selection(
        source=source,
        dataset=dataset,
        scheme=demands.scheme,
        cross_fitted=int((np.any([each.is_cross_fitted for each in exposures], axis=0) & is_kept).sum()),
        left_out=left_out,
        summary=_summarise(exposures, is_kept, left_out, source, dataset),
    )
    if len(exposures) > 1 and not selection.is_whole():
        cause = f"The versions are compared on {is_kept.sum():,} of {len(is_kept):,} rows. {_word_left_out(left_out)}"
        warnings.append(Notice("rows_left_out", cause, parts={"rows": int(is_kept.sum()), "left_out": left_out}))
    return SelectedRows(_take_alike(exposures, is_kept, warnings), selection)


def _take_alike(exposures: Sequence[Exposure], is_kept: Flags, warnings: list[Notice]) -> list[Sample]:
    """Each version's kept rows. If only one knows of their weights, entities or periods, all take those from it."""
    samples = [each.sample.take(is_kept[each.sample.rows]) for each in exposures]
    weights = next((each.weights for each in samples if (each.weights != 1).any()), samples[0].weights)
    groups = next((each.groups for each in samples if each.groups is not None), None)
    periods = next((each.periods for each in samples if each.periods is not None), None)
    return [
        replace(each, weights=weights, groups=groups, periods=periods, warnings=(*each.warnings, *warnings))
        for each in samples
    ]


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


def _exclude_for_one(exposure: Exposure, table: Table, demands: _Demands) -> _Exclusions:
    exclusions = _exclude_unscored([exposure])
    times = read_times(table, demands.times[0]) if demands.times else None
    if times is not None and exclusions["not_held_out"].any() and exposure.is_cross_fitted.any():
        # The earliest period was never held out. If it was trained on as a thinned file, what is left of it lacks its
        # positives, so the whole of it goes.
        exclusions["seen_period"] = times < np.fmin.reduce(times[exposure.is_cross_fitted])
    return exclusions


def _exclude_for_several(exposures: Sequence[Exposure], table: Table, demands: _Demands, source: Source) -> _Exclusions:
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


def _exclude_familiar(
    exposures: Sequence[Exposure], table: Table, demands: _Demands, *, gap_days: float
) -> _Exclusions:
    """Rules out the rows on which some version has an advantage that the strictest scheme would deny it."""
    other_scheme, seen_period, seen_group = np.zeros((3, len(exposures[0].is_fitted)), np.bool_)
    for exposure in exposures:
        if not demands.are_met_by_folds_of(exposure):
            other_scheme |= exposure.is_cross_fitted
        for name in demands.times:
            seen_period |= _among_unfitted(exposure, exposure.mark_seen_periods(table, name, gap_days=gap_days))
        for name in demands.groups:
            seen_group |= _among_unfitted(exposure, exposure.mark_seen_groups(table, name))
    for one, other in combinations([each for each in exposures if not each.is_calibration], 2):
        if not one.scheme.matches(other.scheme):
            other_scheme |= one.is_cross_fitted & other.is_cross_fitted
    return {"other_scheme": other_scheme, "seen_period": seen_period, "seen_group": seen_group}


def _among_unfitted(exposure: Exposure, marks: Flags | None) -> Flags:
    """A version's own training rows are judged by its folds, and not by their period or entity."""
    return np.zeros_like(exposure.is_fitted) if marks is None else marks & ~exposure.is_fitted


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


def _check_enough_is_left(exposures: Sequence[Exposure], demands: _Demands, exclusions: _Exclusions) -> None:
    left_out = _count(exclusions)
    is_kept = _keep(exclusions)
    if left_out.keys() <= {"unlabelled"} or _has_enough(exposures[0].sample, is_kept, _MIN_POSITIVES):
        return
    schemes = "; ".join(f"{each.name} {_word_scheme(each)}" for each in exposures)
    raise _build_refusal(
        f"Only {is_kept.sum():,} of {len(is_kept):,} rows are fair to every version, and a comparison needs "
        f"{_MIN_POSITIVES} positives and {_MIN_POSITIVES} others. {_word_left_out(left_out)} "
        f"Of the versions, {schemes}.",
        demands,
    )


def _check_verifiable(exposures: Sequence[Exposure], table: Table, demands: _Demands, source: Source) -> list[Notice]:
    """Warns of what cannot be checked in rows that the user chose. Rows that nobody chose are refused for that."""
    doubts = [
        doubt for each in exposures if not each.is_fitted.all() for doubt in _find_doubts(each, table, demands, source)
    ]
    if doubts and source == "held_out":
        raise _build_refusal(" ".join(doubts), demands)
    remedy = "The comparison is fair only if they are new to it."
    return [Notice("rows_unchecked", doubt, remedy=remedy) for doubt in doubts]


def _find_doubts(exposure: Exposure, table: Table, demands: _Demands, source: Source) -> list[str]:
    if exposure.is_foreign and source == "held_out":
        return [f"The scores of {exposure.name} were made elsewhere, and may have been learned from these rows."]
    if source == "decisions":
        return []
    if exposure.training is None:
        return [f"The training table of {exposure.name} is not here, so these rows cannot be checked against it."]
    unchecked = [name for name in demands.times if exposure.mark_seen_periods(table, name) is None]
    unchecked += [name for name in demands.groups if exposure.mark_seen_groups(table, name) is None]
    if unchecked:
        return [
            f"These rows or those that {exposure.name} learned from lack {quote_all(unchecked)}, so it may have seen "
            f"their {'periods' if demands.times else 'entities'}."
        ]
    return []


def _find_familiar_row_warnings(
    exposure: Exposure, table: Table, demands: _Demands, is_kept: Flags, source: Source
) -> list[Notice]:
    """Warns that one version knows the periods or entities of some rows. It does on them what the figures say."""
    if source != "dataset" or demands.scheme == "random":
        return []
    if demands.times:
        [column] = demands.times
        is_familiar = exposure.mark_seen_periods(table, column)
        code, kind, others = "periods_seen", f"no later by {quote(column)} than rows", "later rows"
    else:
        [column] = demands.groups
        is_familiar = exposure.mark_seen_groups(table, column)
        code, kind, others = "groups_seen", f"of a {quote(column)}", "new entities"
    count = int((_among_unfitted(exposure, is_familiar) & is_kept).sum())
    if count <= _NOTABLE_SHARE * is_kept.sum():
        return []
    return [
        Notice(
            code,
            f"{count:,} of the {is_kept.sum():,} rows are {kind} that the version learned from. The figures are what "
            f"it does on these rows, and it may do worse on {others}.",
            remedy=f"To know, evaluate it on {others} alone.",
            parts={"rows": count, "column": column},
        )
    ]


def _build_refusal(cause: str, demands: _Demands) -> InvalidInput:
    wanted = "labelled rows that no version learned from"
    if demands.times:
        wanted = f"labelled rows that are later by {quote_all(demands.times)} than any that a version learned from"
    elif demands.groups:
        wanted = f"labelled rows whose {quote_all(demands.groups)} no version learned from"
    return InvalidInput(
        "unfair_comparison",
        cause,
        remedy=f'Upload {wanted}, and name them in "dataset".',
        parts={"option": "dataset", "wanted": wanted, "scheme": demands.scheme},
        at="/dataset",
    )


def _word_scheme(exposure: Exposure) -> str:
    time, group, gap_days = exposure.scheme
    if exposure.is_calibration:
        return "was only calibrated here"
    if time is None:
        return "was validated on random rows" if group is None else f"was validated by {quote(group)}"
    gap = f", after a gap of {gap_days:g} days" if gap_days else ""
    return f"was validated forward in {quote(time)}{gap}" + (f", by {quote(group)}" if group else "")


def _word_left_out(left_out: dict[Reason, int]) -> str:
    return "Left out: " + "; ".join(f"{count:,} {_WORDS_BY_REASON[why]}" for why, count in left_out.items()) + "."


def _summarise(
    exposures: Sequence[Exposure], is_kept: Flags, left_out: dict[Reason, int], source: Source, dataset: str | None
) -> str:
    if source == "decisions":
        rows = "past decisions with an outcome"
    else:
        rows = "held-out rows" if dataset is None else f"rows of {quote(dataset)}"
    sentences = [f"The figures are from {is_kept.sum():,} {rows}."]
    for exposure in exposures:
        count = int((exposure.is_cross_fitted & is_kept).sum())
        if count:
            share = "all" if count == is_kept.sum() else f"{count:,}"
            sentences.append(f"On {share} of them, {exposure.name} has the scores of a fit that left them out.")
        if exposure.is_foreign:
            sentences.append(f"They assume that the scores behind {exposure.name} were not learned from these rows.")
    if left_out:
        sentences.append(_word_left_out(left_out))
    return " ".join(sentences)
