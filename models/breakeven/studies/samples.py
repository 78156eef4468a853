"""Prepares a study's rows as training would, with features from history if the options ask for them."""

from breakeven.tables.table import Table
from breakeven.training.history.prepare import prepare_history
from breakeven.training.history.settings import check_history_columns, resolve_history
from breakeven.training.labels import Labels
from breakeven.training.options import TrainingOptions
from breakeven.training.validation.prepare import PreparedSample, prepare_sample


def prepare_study_sample(table: Table, labels: Labels, options: TrainingOptions) -> tuple[Table, PreparedSample]:
    """The table, with a column for each history feature, and its sample. `options` must be resolved."""
    stated = resolve_history(options, table.columns)
    if stated is None:
        return table, prepare_sample(table, labels, options)
    check_history_columns(stated, table)
    past = prepare_history(table, labels, options, stated)
    return past.table, past.prepared
