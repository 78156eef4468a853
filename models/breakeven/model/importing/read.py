"""Reads a LightGBM or XGBoost file, and checks it against its owner's predictions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from breakeven._base.logits import softmax
from breakeven.errors import InvalidInput, quote, quote_all
from breakeven.model.check import check_model
from breakeven.model.encode import rows_of
from breakeven.model.form import Model
from breakeven.model.importing.foreign import ForeignModel, bind, unsupported
from breakeven.model.importing.lightgbm_text import read_lightgbm
from breakeven.model.importing.xgboost_json import read_xgboost
from breakeven.model.scorer import Scorer
from breakeven.tables.table import Table, as_floats

_AGREEMENT = 1e-4  # XGBoost sums in float32, and people round what they save


def read_foreign(data: bytes) -> ForeignModel:
    text = data.decode("utf-8-sig", errors="replace")
    start = text[:200].lstrip()
    with _reading():
        if start.startswith("tree"):
            return read_lightgbm(text)
        if start.startswith("{") and start[1:].lstrip().startswith(('"learner"', '"version"')):
            return read_xgboost(text)
    raise unsupported(
        "The file is no Breakeven export, LightGBM text model or XGBoost JSON model. Pickles and binary models are "
        'never read: save it with booster.save_model("model.txt") in LightGBM, or "model.json" in XGBoost.'
    )


def imported_model(
    foreign: ForeignModel, table: Table, candidates: Sequence[str], *, predictions: str | None = None
) -> tuple[Model, list[str]]:
    """The uncalibrated model, whose logit is the library's margin, and warnings."""
    with _reading():
        model = bind(foreign, table, candidates)
    check_model(model)
    warnings = list(foreign.warnings)
    if predictions is not None:
        _check_predictions(model, table, predictions, foreign.trainer)
    elif foreign.names is None:
        warnings.append(
            f"The model has no feature names, so these columns were taken in order: {quote_all(candidates)}. "
            "Check that with ?predictions=, a column of the model's own predictions."
        )
    return model, warnings


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InvalidInput("invalid_model", f"The model file is damaged: {reason}. Save it again.") from None


def _check_predictions(model: Model, table: Table, name: str, library: str) -> None:
    if table.type_of(name) != "number" or not table.columns[name].count():
        raise InvalidInput("invalid_input", f"{quote(name)} does not hold numbers.", at="/predictions")
    theirs = as_floats(table.columns[name])
    logits = Scorer(model).logits(rows_of(table, model.features))
    readings = (softmax(logits)[:, 1], logits[:, 1])  # their column holds probabilities or margins
    ours = min(readings, key=lambda each: float(np.nanmean(np.abs(each - theirs))))
    differ = np.flatnonzero(np.abs(ours - theirs) > _AGREEMENT)
    if len(differ):
        row = differ[0]
        raise InvalidInput(
            "predictions_differ",
            f"{len(differ):,} of {table.rows:,} rows differ from {quote(name)}: row {row + 1} has {theirs[row]:.6g}, "
            f"and the imported model gives {ours[row]:.6g}. Check that the dataset has the columns, order and "
            f"category codes that {library} was given.",
            at="/predictions",
        )
