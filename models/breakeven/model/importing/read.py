"""Imports a LightGBM or XGBoost file, so that it scores a dataset's rows as its library does, or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, Notice, clip, clip_all, quote_all
from breakeven.model.check import check_model
from breakeven.model.encode import encode_dataset, with_notations
from breakeven.model.form import Model
from breakeven.model.importing.binding import BoundFeature, bind_features
from breakeven.model.importing.category_checks import (
    ask_about_codes,
    ask_about_empty_cells,
    check_unseen_categories,
    fill_empty_cells,
)
from breakeven.model.importing.columns import ask_about_order, match_columns, reads_by_name
from breakeven.model.importing.conversion import convert_model, library_margins
from breakeven.model.importing.foreign import XGBOOST, EarlyStop, ForeignModel
from breakeven.model.importing.label_fit import LabelledRows
from breakeven.model.importing.lightgbm_text import read_lightgbm
from breakeven.model.importing.number_checks import ask_about_dropped_numbers, ask_about_percentages
from breakeven.model.importing.options import ImportOptions, Iterations
from breakeven.model.importing.predictions import compare_predictions
from breakeven.model.importing.sentinels import ask_about_sentinels
from breakeven.model.importing.xgboost_json import read_xgboost
from breakeven.tables.table import Table

_SNIFFED_CHARACTERS = 200
_MAX_REASON_CHARACTERS = 200


class ImportedModel(NamedTuple):
    """An uncalibrated model with the library's log-odds, the table to calibrate it on, and warnings about its import.

    The table is the dataset, with its `empty_cells` filled in.
    """

    model: Model
    table: Table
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
    foreign: ForeignModel, table: Table, candidates: Sequence[str], options: ImportOptions
) -> ImportedModel:
    """Binds a foreign model to a dataset, and checks it. `candidates` are the columns that it may read.

    Raises InvalidInput if scores depend on something that the file, the rows and the options all leave open.
    """
    options.check_apply_to(foreign)
    with _reporting_damage():
        names = match_columns(foreign, table, candidates, options)
        features = bind_features(foreign, table, names, options.category_columns)
    table = fill_empty_cells(table, features, options.empty_cells)

    errors = []
    for iterations in _iterations_to_try(foreign, options):
        try:
            imported = _convert_and_check(_with_iterations(foreign, iterations), features, table, options)
        except InvalidInput as error:
            errors.append(error)
            continue
        if options.predictions is None:
            imported.warnings.extend(_assumption_warnings(foreign, names, options))
        return imported
    raise errors[0]


def _iterations_to_try(foreign: ForeignModel, options: ImportOptions) -> list[Iterations]:
    """Which trees to use, the likelier first. Only predictions can show that the other is right."""
    if options.iterations is not None:
        return [options.iterations]
    if foreign.early_stop is None:
        return ["all"]
    choices: list[Iterations] = ["best", "all"] if foreign.early_stop.is_applied else ["all", "best"]
    return choices[:1] if options.predictions is None else choices


def _with_iterations(foreign: ForeignModel, iterations: Iterations) -> ForeignModel:
    if iterations == "all" or foreign.early_stop is None:
        return foreign
    return replace(foreign, trees=foreign.trees[: foreign.early_stop.tree_count])


def _convert_and_check(
    foreign: ForeignModel, features: Sequence[BoundFeature], table: Table, options: ImportOptions
) -> ImportedModel:
    """Converts the model, and raises the first question that the rows leave open. Predictions answer them all."""
    with _reporting_damage():
        model = convert_model(foreign, features, options.missing)
    check_model(model)
    model = with_notations(model, table)
    rows = encode_dataset(table, model.features)
    warnings = check_unseen_categories(foreign, features, table, rows)

    with _reporting_damage():
        find_question = partial(_find_question, foreign, features, table, model, rows, options)
        if options.predictions is None:
            error = find_question()
        else:
            margins = library_margins(foreign, model, rows)
            error = compare_predictions(foreign, margins, table, options.predictions, find_question)
    if error is not None:
        raise error
    return ImportedModel(model, table, warnings)


def _find_question(
    foreign: ForeignModel,
    features: Sequence[BoundFeature],
    table: Table,
    model: Model,
    rows: Floats,
    options: ImportOptions,
) -> InvalidInput | None:
    """The first thing that the options leave open, and that the dataset's encoded `rows` show to matter."""
    question = (
        ask_about_empty_cells(features, table, model, rows, options.empty_cells)
        or ask_about_dropped_numbers(foreign, model, rows, options.empty_cells)
        or ask_about_percentages(foreign, model, rows)
        or ask_about_codes(foreign, features, rows)
    )
    may_have_sentinel = foreign.library == XGBOOST and not options.missing
    is_order_assumed = not options.features and not reads_by_name(foreign, table.columns)
    if question is not None or not (may_have_sentinel or is_order_assumed):
        return question

    labels = pl.Series(dtype=pl.String) if options.target is None else table.columns[options.target]
    labelled = LabelledRows(model, rows, labels)
    if may_have_sentinel:
        question = ask_about_sentinels(foreign, features, table, model, rows, labelled)
    if question is None and is_order_assumed:
        question = ask_about_order(foreign, model.features, labelled)
    return question


def _assumption_warnings(foreign: ForeignModel, names: Sequence[str], options: ImportOptions) -> list[Notice]:
    """Says what was taken for granted, for an import that no predictions confirm."""
    warnings = []
    if not reads_by_name(foreign, names):
        warnings.append(
            Notice(
                "features_taken_in_order",
                f"The model has no feature names, so these columns were taken in order: {quote_all(names)}.",
                remedy="Check that with ?predictions=, a column of the model's own predictions.",
                parts={"columns": clip_all(names)},
            )
        )
    if foreign.early_stop is not None and options.iterations is None:
        warnings.append(_early_stopping_warning(foreign.early_stop, len(foreign.trees)))
    return warnings


def _early_stopping_warning(early_stop: EarlyStop, tree_count: int) -> Notice:
    if early_stop.is_applied:
        return Notice(
            "early_stopping",
            f"Training stopped early. The first {early_stop.tree_count} trees are used, as by the XGBClassifier that "
            "saved the file.",
            remedy="To use them all, as Booster.predict does, import it with ?iterations=all.",
            parts={"trees": early_stop.tree_count, "option": "iterations", "value": "all"},
        )
    return Notice(
        "early_stopping",
        f"Training stopped early. All {tree_count} trees are used, as by the Booster that saved the file.",
        remedy="To stop at the best iteration, as XGBClassifier does, import it with ?iterations=best.",
        parts={"trees": tree_count, "option": "iterations", "value": "best"},
    )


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
