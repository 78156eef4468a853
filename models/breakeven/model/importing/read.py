"""Imports a LightGBM or XGBoost file, and checks the result against its owner's predictions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from breakeven._base.logits import softmax
from breakeven.errors import InvalidInput, Notice, clip, clip_all, quote, quote_all
from breakeven.model.check import check_model
from breakeven.model.encode import encode_dataset, with_notations
from breakeven.model.form import Model
from breakeven.model.importing.binding import bind_model
from breakeven.model.importing.foreign import ForeignModel
from breakeven.model.importing.lightgbm_text import read_lightgbm
from breakeven.model.importing.xgboost_json import read_xgboost
from breakeven.model.scorer import Scorer
from breakeven.tables.table import Table, as_floats

_PREDICTION_TOLERANCE = 1e-4  # XGBoost sums in float32, and people round what they save
_SNIFFED_CHARACTERS = 200
_MAX_REASON_CHARACTERS = 200


class ImportedModel(NamedTuple):
    """An uncalibrated model, whose logit is the library's margin, and warnings about its import."""

    model: Model
    warnings: list[Notice]


def read_foreign_model(data: bytes) -> ForeignModel:
    """Parses a LightGBM or XGBoost file, telling which it is by how it starts."""
    text = data.decode("utf-8-sig", errors="replace")
    start = text[:_SNIFFED_CHARACTERS].lstrip()
    with _reporting_damage():
        if start.startswith("tree"):
            return read_lightgbm(text)
        if start.startswith("{") and start.removeprefix("{").lstrip().startswith(('"learner"', '"version"')):
            return read_xgboost(text)
    raise InvalidInput(
        "unsupported_model",
        "The file is no Breakeven export, LightGBM text model or XGBoost JSON model.",
        remedy='Pickles and binary models are never read: save it with booster.save_model("model.txt") in LightGBM, '
        'or "model.json" in XGBoost.',
    )


def import_model(
    foreign: ForeignModel, table: Table, candidates: Sequence[str], *, predictions: str | None = None
) -> ImportedModel:
    """Binds a foreign model to a dataset, and checks it.

    `candidates` are the columns that it may read. `predictions` names a column of the library's own predictions, which
    the imported model must reproduce.
    """
    with _reporting_damage():
        model = bind_model(foreign, table, candidates)
    check_model(model)
    warnings = list(foreign.warnings)
    if predictions is not None:
        _check_predictions(model, table, predictions, foreign.library)
    elif foreign.feature_names is None:
        warnings.append(
            Notice(
                "features_taken_in_order",
                f"The model has no feature names, so these columns were taken in order: {quote_all(candidates)}.",
                remedy="Check that with ?predictions=, a column of the model's own predictions.",
                parts={"columns": clip_all(candidates)},
            )
        )
    return ImportedModel(with_notations(model, table), warnings)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """Turns the built-in errors that a damaged file causes into InvalidInput, so that parsers need not test for all."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:_MAX_REASON_CHARACTERS]
        raise InvalidInput(
            "invalid_model",
            f"The model file is damaged: {reason}.",
            remedy="Save it again.",
            parts={"reason": clip(reason)},
        ) from None


def _check_predictions(model: Model, table: Table, column: str, library: str) -> None:
    """Raises InvalidInput unless the model reproduces `column`, as either probabilities or margins."""
    if table.type_of(column) != "number" or table.columns[column].count() == 0:
        raise InvalidInput(
            "invalid_input",
            f"{quote(column)} does not hold numbers.",
            parts={"column": clip(column)},
            at="/predictions",
        )
    expected = as_floats(table.columns[column])
    logits = Scorer(model).logits(encode_dataset(table, model.features))
    probabilities = softmax(logits)[:, 1]
    margins = logits[:, 1]
    actual = min(probabilities, margins, key=lambda values: float(np.nanmean(np.abs(values - expected))))

    differing_rows = np.flatnonzero(np.abs(actual - expected) > _PREDICTION_TOLERANCE)
    if len(differing_rows) == 0:
        return
    row = int(differing_rows[0])
    raise InvalidInput(
        "predictions_differ",
        f"{len(differing_rows):,} of {table.rows:,} rows differ from {quote(column)}: row {row + 1} has "
        f"{expected[row]:.6g}, and the imported model gives {actual[row]:.6g}.",
        remedy=f"Check that the dataset has the columns, order and category codes that {library} was given.",
        parts={
            "differing_rows": len(differing_rows),
            "rows": table.rows,
            "column": clip(column),
            "row": row + 1,
            "value": float(expected[row]),
            "imported_value": float(actual[row]),
            "library": library,
        },
        at="/predictions",
    )
