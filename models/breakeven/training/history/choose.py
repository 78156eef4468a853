"""Chooses a history's keys, amounts and half-lives."""

from typing import get_args

from breakeven.errors import InvalidInput
from breakeven.history.wording import with_feature_names
from breakeven.model.encode import notation_of
from breakeven.model.form import AMOUNT_STATISTICS, Feature, History, HistoryFeature, HistoryInput, Statistic
from breakeven.tables.table import Table, as_floats
from breakeven.training.options import HistoryOptions, TrainingOptions
from breakeven.training.validation.find_entities import list_repeating_columns
from breakeven.training.validation.plan import ValidationPlan
from breakeven.training.validation.timelines import SECONDS_PER_DAY

_HALF_LIVES = (3600.0, SECONDS_PER_DAY, 7 * SECONDS_PER_DAY)


def choose_history(table: Table, plan: ValidationPlan, options: TrainingOptions, stated: HistoryOptions) -> History:
    timeline = plan.timeline
    if timeline is None or plan.times is None:
        raise InvalidInput(
            "time_required",
            "history needs each row's time, and no column was found that gives it.",
            remedy="Name the column in time, or set history to false.",
            parts={"option": "time"},
            at="/history",
        )
    columns = [name for name in options.candidate_columns(table.columns) if name != timeline.name]
    repeating = list(list_repeating_columns(table, plan.labels.rows, [*filter(None, [options.group]), *columns]))
    keys = stated.keys or tuple((name,) for name in dict.fromkeys(repeating[:2]))
    if not keys:
        raise InvalidInput(
            "keys_required",
            "history needs a column of entities that return, such as cards or machines, and none was found.",
            remedy='Name it, as in "history": {"keys": ["card"]}, or set history to false.',
            parts={"option": "history"},
            at="/history",
        )
    amounts = stated.amounts
    if amounts is None:
        numbers = [name for name in columns if table.type_of(name) == "number"]
        amounts = tuple(name for name in numbers if all(name not in key for key in keys))[:1]
    unused: list[Statistic] = ["known", "total", "above_mean"]
    if options.outcome_delay_days is None:
        unused += ["positives", "positive_rate"]
    features = [
        HistoryFeature("", key, statistic, half_life, amount)
        for key in range(len(keys))
        for statistic in get_args(Statistic)
        if statistic not in unused
        for half_life in range(1 if statistic == "days_since" else len(_HALF_LIVES))
        for amount in range(len(amounts) if statistic in AMOUNT_STATISTICS else 1)
    ]
    latest = timeline.filled().argmax()
    unit = timeline.times[latest] / as_floats(table.columns[timeline.name])[plan.labels.rows[latest]]
    time = Feature(timeline.name, table.type_of(timeline.name), notation=notation_of(timeline.name, table))
    history = History(
        time=HistoryInput("time", time, float(f"{unit:.9g}")),
        keys=tuple(
            tuple(HistoryInput("key", Feature(name, "category", notation=table.notations.get(name))) for name in key)
            for key in keys
        ),
        amounts=tuple(
            HistoryInput("amount", Feature(name, "number", notation=notation_of(name, table))) for name in amounts
        ),
        half_lives=_HALF_LIVES,
        outcome_delay=None if options.outcome_delay_days is None else options.outcome_delay_days * SECONDS_PER_DAY,
        features=tuple(features),
    )
    return with_feature_names(history, table.columns)
