"""Leaves out the rows whose labels may not have come in yet. As negatives they would pull the level down."""

import time
from dataclasses import dataclass, replace

import numpy as np

from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.errors import InvalidInput, Notice, clip, quote
from breakeven.training.labels import Labels
from breakeven.training.options import TrainingOptions
from breakeven.training.validation.folds import forward_folds, held_out_mask, longest_gap
from breakeven.training.validation.late_labels import estimate_delay_days
from breakeven.training.validation.timelines import Timeline

# Where no delay is known, the gap is the time that this share of the rows takes to come, up to a limit. It is longer
# where entities have bursts of positives, since what is known of them soon goes stale.
_GAP_SHARE = 0.1
_GAP_SHARE_WITH_BURSTS = 0.25
_MAX_ASSUMED_GAP_DAYS = 30
_MIN_HELD_OUT_ROWS = 10


@dataclass(frozen=True)
class MatureRows:
    """The rows whose labels can be trusted, with their times, and how many `young_rows` were left out."""

    labels: Labels
    timeline: Timeline
    delay_days: float | None = None
    young_rows: int = 0
    is_estimated: bool = False  # whether the labels themselves showed which rows are young
    gap_share: float = 0.0  # of the rows, where no delay is known
    age_in_use: float = 0.0  # seconds that are added to a known delay, for a model that is kept a while

    @property
    def delay(self) -> float:
        """The gap before each period, in the timeline's unit: the outcome delay, or else an assumed one.

        No model decides the row that follows its last label. Without a gap, it would get credit for knowing which
        cards were stolen yesterday.
        """
        if self.delay_days is not None:
            return min(self.delay_days * SECONDS_PER_DAY + self.age_in_use, longest_gap(self.timeline.filled()))
        if not self.gap_share:
            return 0.0
        early, late = np.nanquantile(self.timeline.times, [0.1, 0.9])
        gap = float(late - early) / 0.8 * self.gap_share
        if not self.timeline.has_unit:
            return gap
        days = min(gap / SECONDS_PER_DAY, _MAX_ASSUMED_GAP_DAYS)
        return float(round(days) if days >= 1 else f"{days:.1g}") * SECONDS_PER_DAY

    def with_age_in_use(self) -> "MatureRows":
        """Adds the usual assumed gap to a known delay, up to the gap that is assumed where entities have bursts."""
        if self.delay_days is None or not self.timeline.has_unit:
            return self
        usual, longest = (
            MatureRows(self.labels, self.timeline, gap_share=share).delay
            for share in (_GAP_SHARE, _GAP_SHARE_WITH_BURSTS)
        )
        aged = replace(self, age_in_use=min(usual, longest - self.delay))
        return aged if aged.delay > self.delay and has_later_periods(aged) else self

    def describe(self, *, has_gaps: bool) -> str:
        """Sentences on the delay, each after a space."""
        sentences = ""
        if has_gaps and self.delay:
            days = self.delay / SECONDS_PER_DAY
            length = (
                f"{days:.3g} {'day' if days == 1 else 'days'}"
                if self.timeline.has_unit
                else f"{self.gap_share:.0%} of the rows"
            )
            sentences += f" A gap of {length} was left before each period"
            if self.delay_days is None:
                sentences += ", since outcome_delay_days is not stated"
            elif self.age_in_use:
                sentences += ": the delay, and some time in use, since what is known of an entity goes stale"
            elif self.delay < self.delay_days * SECONDS_PER_DAY:
                sentences += ", since the rows span too little for the whole delay"
            sentences += "."
        if self.young_rows:
            sentences += f" Rows too young to use: {self.young_rows:,}."
        return sentences

    def warnings(self) -> list[Notice]:
        if not self.young_rows:
            return []
        cause = f"Rows whose labels may not have come in were left out: {self.young_rows:,}."
        remedy = ""
        if self.is_estimated:
            cause += (
                f" The positive rate falls away at the end of {quote(self.timeline.name)}, as it does when labels "
                f"take {self.delay_days:g} days."
            )
            remedy = "State outcome_delay_days and labels_as_of. If the fall is real, state a delay of 0."
        parts = {"rows": self.young_rows, "days": self.delay_days, "is_estimated": self.is_estimated}
        return [Notice("young_labels", cause, remedy=remedy, parts=parts)]


def keep_mature_rows(
    labels: Labels, timeline: Timeline, options: TrainingOptions, *, has_bursts: bool = False
) -> MatureRows:
    """Leaves out the rows that are younger than the stated delay, or else than the one that the labels show.

    `has_bursts` says whether an entity's positives come in bursts along the timeline.
    """
    delay_days = options.outcome_delay_days
    if delay_days == 0:
        return MatureRows(labels, timeline, delay_days)
    if delay_days is None:
        gap_share = _GAP_SHARE_WITH_BURSTS if has_bursts else _GAP_SHARE
        mature = _without_late_labels(MatureRows(labels, timeline, gap_share=gap_share), options)
        return mature if has_later_periods(mature) else replace(mature, gap_share=0.0)

    check_can_count_days(timeline, options)
    mature = MatureRows(labels, timeline, delay_days)
    if timeline.has_dates:
        as_of = options.labels_as_of
        if as_of is None:
            as_of = time.time() if options.uploaded_at is None else options.uploaded_at
        mature = _cut_after(mature, as_of - delay_days * SECONDS_PER_DAY)
        _check_enough_rows(mature, options)
    if mature.young_rows or options.labels_as_of is not None:
        return mature
    # A table may be uploaded long after its labels were extracted.
    return _without_late_labels(mature, options)


def has_later_periods(mature: MatureRows) -> bool:
    """Whether forward folds can be made, and hold out enough rows of each class."""
    is_natural = ~mature.labels.is_chosen
    codes = mature.labels.codes[is_natural]
    try:
        folds = forward_folds(codes, mature.timeline.filled()[is_natural], mature.delay)
    except InvalidInput:
        return False
    return bool(np.bincount(codes[held_out_mask(folds)]).min() >= _MIN_HELD_OUT_ROWS)


def _without_late_labels(rows: MatureRows, options: TrainingOptions) -> MatureRows:
    """Leaves out the last rows if their positive rate falls away, and enough others remain."""
    timeline = rows.timeline
    if not timeline.has_unit:
        return rows
    is_used = timeline.is_known & ~rows.labels.is_chosen
    times = timeline.times[is_used]
    is_positive = rows.labels.codes == len(rows.labels.classes) - 1
    estimate = estimate_delay_days(times, is_positive[is_used], rows.labels.weights[is_used])
    if estimate is None:
        return rows
    delay_days = rows.delay_days or estimate
    with_delay = MatureRows(rows.labels, timeline, delay_days, is_estimated=True)
    mature = _cut_after(with_delay, times.max() - delay_days * SECONDS_PER_DAY)
    return mature if _rarest_count(mature.labels) >= options.min_rows_per_class and has_later_periods(mature) else rows


def _cut_after(rows: MatureRows, last_time: float) -> MatureRows:
    is_kept = ~(rows.timeline.times > last_time)  # which keeps a row with no time
    young_rows = int(np.count_nonzero(~is_kept))
    labels = rows.labels.take(is_kept)
    return replace(rows, labels=labels, timeline=rows.timeline.take(is_kept), young_rows=young_rows)


def _rarest_count(labels: Labels) -> int:
    return int(np.bincount(labels.without_chosen().codes, minlength=len(labels.classes)).min())


def check_can_count_days(timeline: Timeline, options: TrainingOptions) -> None:
    """Refuses a delay, or a date of the labels, that cannot be placed on this timeline."""
    if timeline.has_dates or (timeline.has_unit and options.labels_as_of is None):
        return
    option = "labels_as_of" if timeline.has_unit else "outcome_delay_days"
    remedy = f"Give the time as dates or as seconds since 1970, or set {option} to null."
    if not timeline.has_unit:
        remedy = (
            "Give the time as dates, or give its column a name with the unit, such as hour or day. "
            f"If outcomes are known at once, set {option} to 0."
        )
    raise InvalidInput(
        "time_has_no_dates",
        f"{option} needs dates, and the time {quote(timeline.name)} holds plain numbers.",
        remedy=remedy,
        parts={"column": clip(timeline.name), "option": option},
        at=f"/{option}",
    )


def _check_enough_rows(mature: MatureRows, options: TrainingOptions) -> None:
    count = _rarest_count(mature.labels)
    if count < options.min_rows_per_class:
        raise InvalidInput(
            "labels_too_young",
            f"{mature.young_rows:,} rows were under {mature.delay_days:g} days old when their labels were extracted. "
            f"Without them one class has {count:,} rows, and training needs {options.min_rows_per_class}.",
            remedy="Add older rows, or check outcome_delay_days and labels_as_of.",
            parts={"rows": mature.young_rows, "limit": options.min_rows_per_class},
            at="/outcome_delay_days",
        )
