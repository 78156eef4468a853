"""From a table and options to a training sample that has features from history."""

from dataclasses import dataclass

from breakeven.model.form import Feature, History
from breakeven.tables.table import Table
from breakeven.training.history.choose import choose_history
from breakeven.training.history.outcomes import with_training_history
from breakeven.training.labels import Labels
from breakeven.training.options import HistoryOptions, TrainingOptions
from breakeven.training.validation.plan import plan_validation
from breakeven.training.validation.prepare import PreparedSample, prepare_planned_sample


@dataclass(frozen=True)
class PreparedHistory:
    """A history, the table with a column for each of its features, and the samples with and without those."""

    history: History
    table: Table
    prepared: PreparedSample
    plain: PreparedSample


def prepare_history(table: Table, labels: Labels, options: TrainingOptions, stated: HistoryOptions) -> PreparedHistory:
    plan = plan_validation(table, labels, options)
    history = choose_history(table, plan, options, stated)
    extended = with_training_history(table, history, options.target, labels.classes, plan.validation)
    added = tuple(Feature(name, "number") for name in history.feature_names)
    prepared = prepare_planned_sample(extended, plan, options, added)
    return PreparedHistory(history, extended, prepared, prepare_planned_sample(table, plan, options))
