"""What a version says of its history, or of the history that it might have had."""

import polars as pl

from breakeven.errors import Notice, clip, clip_all, quote, quote_all
from breakeven.model.fitted import HistoryGain
from breakeven.model.form import History
from breakeven.tables.table import Table
from breakeven.training.history.settings import find_thinning
from breakeven.training.labels import Labels
from breakeven.training.options import TrainingOptions
from breakeven.training.validation import column_names as names
from breakeven.training.validation.plan import ValidationPlan
from breakeven.training.validation.prepare import PreparedSample

# A stream's entities return: at least this share of the rows are of one that an earlier row has.
_MIN_RETURNING_SHARE = 0.2
_MIN_ENTITIES = 30  # fewer values are more often kinds, such as regions
_MAX_SUGGESTED_KEYS = 3
_VALUES_FOR_A_LOOK = 100

_ADDS_NOTHING_REMEDY = "Set history to false, which is cheaper to serve, or state other keys and amounts."


def history_warnings(history: History, span: float, *, pays: bool) -> list[Notice]:
    """Says if no feature paid, and if outcomes could not be used. `span` is that of the rows, in seconds."""
    columns = list(dict.fromkeys(field.feature.name for key in history.keys for field in key))
    warnings = []
    if not pays:
        warnings.append(
            Notice(
                "history_adds_nothing",
                "Nothing in the earlier records was found to tell more than a record's own fields do. The version "
                f"reads the history of {quote_all(columns)} all the same.",
                remedy=_ADDS_NOTHING_REMEDY,
                parts={"keys": clip_all(columns)},
            )
        )
    if history.outcome_delay is None:
        warnings.append(
            Notice(
                "history_without_outcomes",
                "History uses no past outcomes, because it is not stated when they become known. With them, the model "
                f"could read the recent positives of each {quote_all(columns)}, which often tell most.",
                remedy="State outcome_delay_days: the days after which a record's outcome is known, or 0 if at once.",
                parts={"keys": clip_all(columns), "option": "outcome_delay_days"},
            )
        )
    elif history.outcome_delay >= span:
        warnings.append(
            Notice(
                "history_without_outcomes",
                "History uses no past outcomes, because the rows span less than outcome_delay_days.",
                remedy="Train on a file of several times that length.",
                parts={"keys": clip_all(columns)},
            )
        )
    return warnings


def time_of_day_warnings(table: Table, plan: ValidationPlan) -> list[Notice]:
    """Says if the time is a plain date, and another column has the time of day."""
    if plan.timeline is None or not plan.timeline.has_dates or plan.timeline.has_time_of_day:
        return []
    return [
        Notice(
            "history_lacks_time_of_day",
            f"{quote(plan.timeline.name)} has only dates, so a record sees nothing of its own day, though "
            f"{quote(name)} seems to have the time of day.",
            remedy="Join the two in one column, in the file and in live records.",
            parts={"column": clip(name)},
        )
        for name, column in table.columns.items()
        if table.type_of(name) == "category" and _holds_times_of_day(column)
    ][:1]


def _holds_times_of_day(column: pl.Series) -> bool:
    values = column.drop_nulls().head(_VALUES_FOR_A_LOOK).cast(pl.String)
    return len(values) > 0 and values.str.contains(r"^\d{1,2}:\d{2}").all()


def unlisted_key_warnings(history: History, options: TrainingOptions) -> list[Notice]:
    """Names the keys that were chosen from outside the stated `features`."""
    columns = dict.fromkeys(field.feature.name for key in history.keys for field in key)
    unlisted = [name for name in columns if options.features is not None and name not in options.features]
    if not unlisted:
        return []
    return [
        Notice(
            "history_key_not_listed",
            f"The version reads the history of {quote_all(unlisted)}, which features does not list.",
            remedy='If that must not count, state the keys, as in "history": {"keys": ["card"]}.',
            parts={"keys": clip_all(unlisted)},
        )
    ]


def gain_warnings(gain: HistoryGain) -> list[Notice]:
    """Says if features that paid in the probe did not in the model."""
    if gain.savings_added > 0:
        return []
    return [
        Notice(
            "history_adds_nothing",
            f"On held-out rows the model saves {gain.savings:.1%} with history, and "
            f"{gain.savings_without_history:.1%} without.",
            remedy=_ADDS_NOTHING_REMEDY,
        )
    ]


def suggest_history(table: Table, labels: Labels, prepared: PreparedSample, options: TrainingOptions) -> list[Notice]:
    """Suggests history where rows come in time and their entities return, unless it would be refused."""
    validation = prepared.sample.validation
    if options.history is not None or options.score_column is not None or validation.scheme != "time":
        return []
    found = [name for name in prepared.entity_columns if name not in (options.ignore or ())]
    others = [name for name in options.candidate_columns(table.columns) if name != validation.time]
    keys = [name for name in dict.fromkeys([*found, *others]) if _has_returning_entities(table, name, validation.group)]
    keys = keys[:_MAX_SUGGESTED_KEYS]
    if not keys or find_thinning(labels, options) is not None:
        return []
    return [
        Notice(
            "history_suggested",
            f"The rows come in time, and the same values of {quote_all(keys)} return. What each did before may tell "
            "more than a record alone does.",
            remedy='Train again with "history": true, and with outcome_delay_days to use past outcomes too.',
            parts={"keys": clip_all(keys)},
        )
    ]


def _has_returning_entities(table: Table, name: str, group: str | None) -> bool:
    is_category = table.type_of(name) == "category" and not table.holds_text(name)
    if not (name == group or names.names_an_entity(name) or is_category):
        return False
    values = table.columns[name].drop_nulls()
    entity_count = values.n_unique()
    is_many = name == group or entity_count >= _MIN_ENTITIES
    return is_many and len(values) - entity_count >= _MIN_RETURNING_SHARE * table.rows
