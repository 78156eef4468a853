"""What a version says of the inputs that its model derives: codes and their combinations, gaps, and history."""

from typing import Any

from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.history.wording import spell_key
from breakeven.model.form import AMOUNT_STATISTICS, CodePosition, History, Model
from breakeven_service.features.versions.schemas import CodeView, GapView, HistoryFeatureView


def describe_derived_inputs(model: Model) -> dict[str, Any]:
    """The `codes` and `gaps` of a version's details, as JSON."""
    names = [feature.name for feature in model.extended_features]
    # With several classes, each has tables of its own.
    min_rows: dict[tuple[int, ...], int] = {}
    for column in model.columns:
        if isinstance(column, CodePosition):
            min_rows[column.features] = min(column.min_rows, min_rows.get(column.features, column.min_rows))
    codes = [
        CodeView(columns=[names[index] for index in features], min_rows=min_rows[features])
        for features in sorted(min_rows, key=lambda features: (len(features), features))
    ]
    gaps = [
        GapView(start=names[gap.start], end=names[gap.end], whole_days=gap.day_start is not None) for gap in model.gaps
    ]
    return {"codes": [code.model_dump() for code in codes], "gaps": [gap.model_dump() for gap in gaps]}


def describe_history(history: History) -> dict[str, Any]:
    """The fields of a `HistoryView` that the model decides: all but the savings."""
    keys = [spell_key([each.feature.name for each in key]) for key in history.keys]
    amounts = [each.feature.name for each in history.amounts]
    half_lives_days = [seconds / SECONDS_PER_DAY for seconds in history.half_lives]
    features = [
        HistoryFeatureView(
            name=each.name,
            key=keys[each.key],
            statistic=each.statistic,
            half_life_days=None if each.statistic == "days_since" else half_lives_days[each.half_life],
            amount=amounts[each.amount] if each.statistic in AMOUNT_STATISTICS else None,
        )
        for each in history.features
    ]
    return {
        "time": history.time.feature.name,
        "keys": keys,
        "amounts": amounts,
        "half_lives_days": half_lives_days,
        "outcome_delay_days": None if history.outcome_delay is None else history.outcome_delay / SECONDS_PER_DAY,
        "features": [feature.model_dump() for feature in features],
    }
