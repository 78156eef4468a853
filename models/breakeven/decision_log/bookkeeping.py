"""The columns that Breakeven adds to records as it decides them. No new record has them, so none is a feature."""

from collections.abc import Collection

from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of

DECIDED_AT = "decided_at"
DECISION_WEIGHT = "decision_weight"  # how many decisions a row stands for

# A table of results or of exported decisions is told by these, since a user's own column may well be called `action`.
_RESULT_MARKS = ("action", "model_probability", "expected_cost")
_RESULT_COLUMNS = frozenset(
    {*_RESULT_MARKS, "probability", "threshold", "id", "revision", "explored", "replayed", "stored", "warning", "error"}
    | {DECIDED_AT, "planned_action", "action_probability", "outcome", "outcome_at", "record"}
)
_RESULT_PREFIXES = ("probabilities.", "expected_costs.", "costs.")


def find_decision_weight(columns: Collection[str]) -> str | None:
    """The column of weights, if these are the columns of a dataset that was made from decisions."""
    if find_column(DECIDED_AT, columns) is None:
        return None
    return find_column(DECISION_WEIGHT, columns)


def find_bookkeeping_columns(columns: Collection[str]) -> list[str]:
    """Those of `columns` that came from deciding, if the table is a dataset of decisions, an export or results."""
    if all(find_column(name, columns) for name in _RESULT_MARKS):
        return [name for name in columns if name in _RESULT_COLUMNS or name.startswith(_RESULT_PREFIXES)]
    if find_decision_weight(columns):
        return [name for name in columns if key_of(name) in (DECIDED_AT, DECISION_WEIGHT)]
    return []
