"""Keeps a model from memorising when its rows came, through a date or through anything else that only grows."""

import numpy as np
from msgspec.structs import replace
from scipy.special import rel_entr

from breakeven._base.arrays import Floats
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven._base.logits import softmax
from breakeven.decision_log.bookkeeping import find_bookkeeping_columns
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.form import Feature, Model
from breakeven.model.scorer import Scorer
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.axes import apply_transform, readable_parts
from breakeven.training.validation.dependence import has_bad_days, rate_differs
from breakeven.training.validation.plan import ValidationPlan
from breakeven.training.validation.timelines import Timeline, rank_correlation

# The last rows are compared with those before this quantile of time.
_EARLY_QUANTILE = 2 / 3
_LATE_QUANTILE = 5 / 6
# A feature moves with time if this share of the last rows have a value beyond all early ones; or for a category, a
# value that no early row has.
_MIN_NEW_SHARE = {"datetime": 0.25, "number": 0.5, "category": 0.9}
_MIN_NUMBER_CORRELATION = 0.8
_RANGE_QUANTILES = (0.005, 0.995)
# A record may lack a stated time if that loses no more than this share of what the model knows of the class.
_MAX_INFORMATION_LOST = 0.1
_MAX_SCORED_ROWS = 10_000


def guard_against_clocks(
    features: tuple[Feature, ...], table: Table, plan: ValidationPlan, options: TrainingOptions
) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """Marks the dates that move with time as clocks, and leaves out other features that do, unless they are named.

    Returns the features, and why each of the others is left out.
    """
    timeline = plan.timeline
    if timeline is None:
        return features, {}
    times = timeline.filled()
    monotone = {find_column(name, table.columns) for name in options.monotone or ()}
    kept = []
    left_out = {}
    for feature in features:
        is_the_time = feature.name == timeline.name
        if feature.name in monotone or not (is_the_time or _moves_with_time(feature, table, plan, times)):
            kept.append(feature)
        elif feature.type == "datetime" or (is_the_time and timeline.kind == "epoch"):
            kept.append(replace(feature, clock=True))
        elif options.features is None:
            left_out[feature.name] = "the time" if is_the_time else "moves with time"
        else:
            kept.append(feature)
    if options.features is None and _tells_only_of_bad_days(timeline, plan, kept):
        left_out[timeline.name] = "the time"
    if _may_add_stated_time(timeline, table, options) and _tells_something(timeline, plan, kept):
        # It stays optional only if the fitted model makes little of it.
        kept.append(replace(infer_feature(timeline.name, table), clock=True, optional=True))
    return tuple(kept), left_out


def require_time_where_it_matters(model: Model, rows: Floats) -> Model:
    """Makes a stated time required, unless the model's predictions for these `rows` lose little without it."""
    is_optional = np.array([feature.optional for feature in model.features])
    if not is_optional.any():
        return model
    rows = rows[:: 1 + len(rows) // _MAX_SCORED_ROWS]
    scorer = Scorer(model)
    probabilities = softmax(scorer.logits(rows))
    without_time = softmax(scorer.logits(np.where(is_optional, np.nan, rows)))
    information = rel_entr(probabilities, probabilities.mean(axis=0)).sum()
    if rel_entr(probabilities, without_time).sum() <= _MAX_INFORMATION_LOST * information:
        return model
    return replace(model, features=tuple(replace(feature, optional=False) for feature in model.features))


def _moves_with_time(feature: Feature, table: Table, plan: ValidationPlan, times: Floats) -> bool:
    if feature.type not in _MIN_NEW_SHARE:
        return False
    column = table.take(plan.labels.rows, only=[feature.name])
    # With all of its categories, since the rare ones would otherwise be one.
    values = encode_dataset(column, [infer_feature(feature.name, column)]).ravel()
    early_end, late_start = np.quantile(times, [_EARLY_QUANTILE, _LATE_QUANTILE])
    is_known = ~np.isnan(values)
    early = values[is_known & (times < early_end)]
    late = values[is_known & (times >= late_start)]
    if len(early) == 0 or len(late) == 0:
        return False
    if feature.type == "category":
        is_new = ~np.isin(late, early)
    else:
        low, high = np.quantile(early, _RANGE_QUANTILES)
        is_new = (late < low) | (late > high)
    if is_new.mean() < _MIN_NEW_SHARE[feature.type]:
        return False
    return feature.type != "number" or abs(rank_correlation(times, values)) >= _MIN_NUMBER_CORRELATION


def _may_add_stated_time(timeline: Timeline, table: Table, options: TrainingOptions) -> bool:
    ignored = (*(options.ignore or ()), *find_bookkeeping_columns(table.columns))
    is_excluded = options.features is not None or timeline.name in ignored
    return timeline.name == options.time and timeline.kind in ("date", "epoch") and not is_excluded


def _tells_something(timeline: Timeline, plan: ValidationPlan, features: list[Feature]) -> bool:
    """Whether the rate depends on the time's hour or weekday, or there is another date to measure from."""
    if timeline.kind == "date" and any(feature.type == "datetime" for feature in features):
        return True
    is_positive = plan.labels.codes[timeline.is_known] == len(plan.labels.classes) - 1
    times = timeline.times[timeline.is_known]
    hours = apply_transform(times, "hour").astype(np.int64)
    if any(rate_differs(blocks, is_positive) for blocks in (hours, hours // 3)):
        return True
    weekdays = apply_transform(times, "weekday").astype(np.int64)
    return rate_differs(weekdays, is_positive) and not _has_bad_days(timeline, plan)


def _tells_only_of_bad_days(timeline: Timeline, plan: ValidationPlan, features: list[Feature]) -> bool:
    """Whether the time is a clock among the `features`, from which a model could learn nothing but bad days."""
    clock = next((feature for feature in features if feature.name == timeline.name and feature.clock), None)
    if clock is None or "day" in readable_parts(clock, timeline.times):
        return False  # over a long span there may be paydays and seasons
    others = [feature for feature in features if feature is not clock]
    return _has_bad_days(timeline, plan) and not _tells_something(timeline, plan, others)


def _has_bad_days(timeline: Timeline, plan: ValidationPlan) -> bool:
    days = (timeline.times[timeline.is_known] // SECONDS_PER_DAY).astype(np.int64)
    return has_bad_days(days - days.min(), plan.labels.codes[timeline.is_known] == len(plan.labels.classes) - 1)
