"""Tells whether the outcomes of a stream have stopped coming, or lack the negatives, by the records' own times."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.history.aggregator import NEGATIVE, POSITIVE, UNKNOWN

_SECONDS_PER_HOUR = 3600
# So many of the earliest and of the latest times may be wrong: a share of the records, within limits.
_WRONG_TIME_SHARE = 0.01
_WRONG_TIME_LIMITS = (5, 200)
_MIN_REPORTS_FOR_RATES = 10
# Outcomes have stopped if at most this share of those expected came, of at least so many.
_MAX_SHARE_REPORTED = 0.1
_MIN_EXPECTED = 20
# Positives come in bursts, so a silence must also be this many times the longest that has ended.
_TIMES_LONGEST_SILENCE = 2
# Negatives are lacking if there are at most so many for each positive, of at least so many positives.
_MAX_NEGATIVES_PER_POSITIVE = 0.1
_MIN_POSITIVES = 10


class DecidedRecords(NamedTuple):
    """Records in any order, with a number for each one's action.

    `chances` are those of a report, as far as they can be told with no report to go by.
    """

    times: Floats
    actions: Ints
    is_reported: Flags
    chances: Floats


@dataclass(frozen=True)
class Silence:
    """The latest records that are old enough to have outcomes: the seconds that they span, and their counts."""

    seconds: float
    records: int
    reported: int
    expected: float


class OutcomeCounts(NamedTuple):
    """Of the records whose outcomes are overdue."""

    positives: int
    negatives: int
    unknown: int


def grace_seconds(delay: float) -> float:
    """How long outcomes may be overdue: a quarter of the delay, and where that is short, enough for a daily upload."""
    return max(delay / 4, min(2 * delay, 36 * _SECONDS_PER_HOUR), _SECONDS_PER_HOUR)


def find_time_range(times: Floats) -> tuple[float, float]:
    """The first and the last time of a stream, of which a few may be wrong. `times` must not be empty."""
    wrong = min(int(np.clip(_WRONG_TIME_SHARE * len(times), *_WRONG_TIME_LIMITS)), len(times) // 2)
    ordered = np.sort(times)
    return float(ordered[wrong]), float(ordered[-1 - wrong])


def find_silence(records: DecidedRecords, delay: float) -> Silence | None:
    """The silence at the end of the records that are older than `delay`, if it is too long to be chance."""
    if len(records.times) == 0:
        return None
    first_time, present = find_time_range(records.times)
    due_until = present - delay
    order = np.argsort(records.times, kind="stable")
    due = order[(records.times[order] >= first_time) & (records.times[order] <= due_until)]
    times, is_reported = records.times[due], records.is_reported[due]

    start = _find_change_point(times, is_reported)
    if is_reported[:start].sum() >= _MIN_REPORTS_FOR_RATES:
        chances = _rates_by_action(records.actions[due], is_reported, start)
    else:
        start, chances = 0, records.chances[due]
    needed = max(_MIN_EXPECTED, _TIMES_LONGEST_SILENCE * _longest_silence(chances[:start], is_reported[:start]))

    # The shortest stretch that would be enough must be silent too, or outcomes have begun to come again.
    expected_from = np.cumsum(chances[::-1])[::-1]
    is_enough = (expected_from >= needed) & (times <= due_until - grace_seconds(delay))
    latest_start = int(is_enough.sum()) - 1
    if latest_start < start:
        return None
    if any(is_reported[each:].sum() > _MAX_SHARE_REPORTED * expected_from[each] for each in (start, latest_start)):
        return None
    reported = int(is_reported[start:].sum())
    return Silence(float(due_until - times[start]), len(times) - start, reported, float(expected_from[start]))


def find_lack_of_negatives(times: Floats, outcomes: Ints, delay: float) -> OutcomeCounts | None:
    """The counts, if nearly all outcomes are positive and most records have none. `times` must not be empty.

    Only overdue records count, because negatives are reported later than positives.
    """
    _, present = find_time_range(times)
    overdue = outcomes[times <= present - delay - grace_seconds(delay)]
    positives, negatives, unknown = (int((overdue == each).sum()) for each in (POSITIVE, NEGATIVE, UNKNOWN))
    if positives < _MIN_POSITIVES or negatives > _MAX_NEGATIVES_PER_POSITIVE * positives or unknown < positives:
        return None
    return OutcomeCounts(positives, negatives, unknown)


def _find_change_point(times: Floats, is_reported: Flags) -> int:
    """The index from which reports fall furthest short of their mean rate. It never parts records of one time."""
    if not is_reported.any():
        return 0
    surplus_before = np.append(0, np.cumsum(is_reported - is_reported.mean()))
    candidates = np.append(np.flatnonzero(np.diff(times, prepend=-np.inf)), len(times))[::-1]
    return int(candidates[surplus_before[candidates].argmax()])


def _rates_by_action(actions: Ints, is_reported: Flags, stop: int) -> Floats:
    """For each record, the share of reports among those of its action before `stop`."""
    size = int(actions.max()) + 1
    reports = np.bincount(actions[:stop], is_reported[:stop], size)
    return np.asarray(reports / np.bincount(actions[:stop], minlength=size).clip(min=1))[actions]


def _longest_silence(chances: Floats, is_reported: Flags) -> float:
    """The most reports that were expected between two that came."""
    return float(np.diff(np.cumsum(chances)[is_reported]).max(initial=0))
