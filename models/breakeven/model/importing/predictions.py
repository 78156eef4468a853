"""Compares an imported model with its library's own predictions."""

from collections.abc import Callable

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.logits import softmax
from breakeven.errors import InvalidInput, clip, quote
from breakeven.model.importing.foreign import ForeignModel
from breakeven.tables.table import Table, as_floats

_TOLERANCE = 1e-4  # XGBoost sums in float32, and people round what they save


def compare_predictions(
    foreign: ForeignModel, margins: Floats, table: Table, column: str, find_question: Callable[[], InvalidInput | None]
) -> InvalidInput | None:
    """The error for a `column` that is not one class's probabilities or margins by `margins`, (rows, margins).

    `find_question` gives what the import would have asked without predictions, and so the likely reason.
    """
    if table.type_of(column) != "number" or table.columns[column].count() == 0:
        raise InvalidInput(
            "invalid_input",
            f"{quote(column)} does not hold numbers.",
            parts={"column": clip(column)},
            at="/predictions",
        )
    expected = as_floats(table.columns[column])
    # LightGBM's raw scores are neither multiplied by its `sigmoid` nor averaged over a forest.
    outputs = [*_probabilities(foreign, margins).T, *margins.T, *(margins / foreign.scale).T]
    actual = min(outputs, key=lambda values: float(np.nanmean(np.abs(values - expected))))

    differing_rows = np.flatnonzero(np.abs(actual - expected) > _TOLERANCE)
    if len(differing_rows) == 0:
        return None
    row = int(differing_rows[0])
    cause = (
        f"{len(differing_rows):,} of {table.rows:,} rows differ from {quote(column)}: row {row + 1} has "
        f"{expected[row]:.6g}, and the imported model gives {actual[row]:.6g}."
    )
    remedy = f"Check that the dataset has the columns, order and category codes that {foreign.library} was given."
    parts = {
        "differing_rows": len(differing_rows),
        "rows": table.rows,
        "column": clip(column),
        "row": row + 1,
        "value": float(expected[row]),
        "imported_value": float(actual[row]),
        "library": foreign.library,
    }
    question = find_question()
    if question is not None:
        cause += f" {question.cause}"
        remedy = question.remedy
        parts["likely_reason"] = {"code": question.code, "parts": question.parts}
    return InvalidInput("predictions_differ", cause, remedy=remedy, parts=parts, at="/predictions")


def _probabilities(foreign: ForeignModel, margins: Floats) -> Floats:
    if margins.shape[1] > 1 and not foreign.is_one_vs_rest:
        return softmax(margins)
    return np.asarray(np.exp(-np.logaddexp(0, -margins)))
