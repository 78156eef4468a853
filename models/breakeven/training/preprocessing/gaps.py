"""Chooses the pairs of dates whose gap, in days, becomes a number for every learner."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec.structs import replace
from scipy.stats import spearmanr

from breakeven._base.arrays import Floats
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.model.coarsening import MIN_SHARED_ROWS
from breakeven.model.explain import typical_values
from breakeven.model.form import Feature, Gap
from breakeven.model.gaps import GapAppender

_MAX_GAPS = 10
_MAX_DATES = 30
_MAX_ROWS = 20_000
# A column holds plain dates if this share of its values have the same time of day.
_PLAIN_DATE_SHARE = 0.99
# A gap that is correlated this much with a clock is little more than that clock. The correlation is of ranks, or a few
# placeholders such as 1900-01-01 would decide it.
_MAX_CLOCK_CORRELATION = 0.95


def choose_gaps(features: Sequence[Feature], rows: Floats) -> tuple[Gap, ...]:
    """Returns the gaps between the time features, going by no label.

    If there are too many, those from a clock come first, and then those between the dates that lie closest together.
    """
    dates = [index for index, feature in enumerate(features) if feature.type == "datetime"]
    dates = sorted(dates, key=lambda index: not features[index].clock)[:_MAX_DATES]
    rows = rows[:: 1 + len(rows) // _MAX_ROWS]
    day_starts = {index: _find_day_start(rows[:, index]) for index in dates}
    ranked = []
    for start, end in combinations(sorted(dates), 2):
        day_start = day_starts[start] if day_starts[end] is None else day_starts[end]
        days = GapAppender([Gap(0, 1, day_start)], 2)(rows[:, [start, end]])[:, -1]
        clocks = [rows[:, index] for index in (start, end) if features[index].clock]
        if not _is_worth_learning(days, clocks):
            continue
        gap = Gap(start, end, day_start)
        if np.count_nonzero(days < 0) > np.count_nonzero(days > 0):
            gap, days = Gap(end, start, day_start), 0.0 - days
        rank = (not clocks, float(np.nanmedian(np.abs(days))))
        ranked.append((rank, replace(gap, typical=_typical_days(days))))
    ranked.sort(key=lambda entry: entry[0])
    return _limit_gaps([gap for _, gap in ranked])


def _limit_gaps(gaps: list[Gap]) -> tuple[Gap, ...]:
    """Keeps at most `_MAX_GAPS`, in their order. The first to go are those that are sums of earlier ones.

    Otherwise the stamps of one event, such as created, sent and logged, would take every place among themselves.
    """
    linked_dates: dict[int, set[int]] = {}
    redundant = set()
    for gap in gaps:
        from_start = linked_dates.get(gap.start, {gap.start})
        if gap.end in from_start:
            redundant.add(gap)
        joined = from_start | linked_dates.get(gap.end, {gap.end})
        linked_dates |= dict.fromkeys(joined, joined)
    kept = sorted(gaps, key=lambda gap: gap in redundant)[:_MAX_GAPS]
    return tuple(gap for gap in gaps if gap in kept)


def _find_day_start(times: Floats) -> float | None:
    """Returns the time of day of a column of plain dates, in seconds, or None if its values have times of their own."""
    times_of_day, counts = np.unique(times[~np.isnan(times)] % SECONDS_PER_DAY, return_counts=True)
    if counts.max(initial=0) < max(_PLAIN_DATE_SHARE * counts.sum(), MIN_SHARED_ROWS):
        return None
    return float(times_of_day[counts.argmax()])


def _is_worth_learning(days: Floats, clocks: list[Floats]) -> bool:
    is_known = ~np.isnan(days)
    if is_known.sum() < MIN_SHARED_ROWS or np.ptp(days[is_known]) == 0:
        return False
    varying_clocks = [clock[is_known] for clock in clocks if np.ptp(clock[is_known]) > 0]
    return all(abs(spearmanr(days[is_known], clock).statistic) < _MAX_CLOCK_CORRELATION for clock in varying_clocks)


def _typical_days(days: Floats) -> tuple[float | None, ...]:
    [values] = typical_values(days[:, None], np.ones(len(days)), [Feature("days", "number")])
    return tuple(None if np.isnan(value) else float(value) for value in values)
