"""A version as one file, which gives the same answers on another instance."""

from typing import Any

import msgspec
import numpy as np
from pydantic import ValidationError

from breakeven._base.serialisation import digest_of, pack, unpack
from breakeven.decision.priors import class_priors
from breakeven.errors import InvalidInput
from breakeven.model.check import check_model
from breakeven.model.fitted import FinalScale, OutOfFoldPredictions
from breakeven.model.form import TYPICAL_VALUES, Model
from breakeven_service.db.database import Database
from breakeven_service.features.versions.derived_inputs import describe_history
from breakeven_service.features.versions.operations import (
    find_fitted_dataset,
    find_version,
    insert_version,
    load_model,
    load_out_of_fold,
    staged_version,
)
from breakeven_service.features.versions.schemas import StoredDetails, Version

_PRIOR_SUM_TOLERANCE = 1e-6
_MAX_WEIGHT = 1e100  # so that sums and squares of weights stay finite
_MAX_LOG_ODDS = 200


class _Export(msgspec.Struct):
    """The file's contents. `details` are a `StoredDetails` as JSON, and `digest` is the model's."""

    details: dict[str, Any]
    digest: str
    model: Model
    out_of_fold: OutOfFoldPredictions = msgspec.field(name="evidence")


def export_version(database: Database, name: str, number: int) -> bytes:
    with database.read() as session:
        row = find_version(session, name, number)
        export = _Export(row.details, row.digest, load_model(session, row), load_out_of_fold(session, row))
    return pack(export)


def store_exported_version(database: Database, name: str, file: bytes, *, by: str) -> Version:
    """Stores an exported version under the model `name`, joined to its dataset if this instance has the same table."""
    export = unpack(file, _Export)
    check_model(export.model)
    details = _read_details(export)
    with (
        staged_version(database, name, export.model, export.out_of_fold, details) as staged,
        database.write() as session,
    ):
        dataset = find_fitted_dataset(session, details)
        return insert_version(session, staged, dataset=None if dataset is None else dataset.name, by=by)


def _read_details(export: _Export) -> StoredDetails:
    """The export's details, once they are known to agree with its other parts. The file may have been edited."""
    damaged = InvalidInput("invalid_model", "The file's parts do not agree with each other.", remedy="Export it again.")
    try:
        details = StoredDetails.model_validate(export.details)
    except ValidationError:
        raise damaged from None
    is_consistent = (
        export.digest == digest_of(export.model)
        and _details_match_model(details, export.model)
        and _has_valid_priors(details)
        and _is_valid_out_of_fold(export.out_of_fold, len(details.classes))
    )
    if not is_consistent:
        raise damaged
    if details.settings.prior is not None:
        training_priors = np.array(list(details.training_priors.values()))
        class_priors(details.settings.prior, details.classes, training_priors)  # raises if it does not suit the classes
    return details


def _details_match_model(details: StoredDetails, model: Model) -> bool:
    described_features = [(feature.name, feature.type) for feature in details.features]
    model_features = [(feature.name, feature.type) for feature in model.fields]
    return (
        len(details.classes) == len(model.stack.bias) + 1  # the stack has an output for each class but the first
        and described_features == model_features
        and _history_matches_model(details, model)
        and len(details.typical) == len(model.features)
        and all(len(quantiles) == TYPICAL_VALUES for quantiles in details.typical)
    )


def _history_matches_model(details: StoredDetails, model: Model) -> bool:
    if details.history is None or model.history is None:
        return details.history is None and model.history is None
    described = describe_history(model.history)
    return details.history.model_dump(include=set(described)) == described


def _has_valid_priors(details: StoredDetails) -> bool:
    priors = np.array(list(details.training_priors.values()))
    return bool(
        details.classes == list(details.training_priors)
        and details.positive == details.classes[-1]
        and details.training_prior == priors[-1]
        and (priors > 0).all()
        and abs(priors.sum() - 1) < _PRIOR_SUM_TOLERANCE
    )


def _is_valid_out_of_fold(out_of_fold: OutOfFoldPredictions, class_count: int) -> bool:
    row_count = out_of_fold.rows.size
    vectors = (out_of_fold.rows, out_of_fold.labels, out_of_fold.weights, out_of_fold.folds)
    numberings = [numbers for numbers in (out_of_fold.groups, out_of_fold.periods) if numbers is not None]
    if any(vector.shape != (row_count,) for vector in (*vectors, *numberings)):
        return False
    if any(((numbers < 0) | (numbers >= row_count)).any() for numbers in numberings):
        return False
    if out_of_fold.final_scale is not None and not _is_valid_scale(out_of_fold.final_scale, row_count):
        return False
    if out_of_fold.probabilities.shape != (row_count, class_count):
        return False
    has_every_class = np.array_equal(np.unique(out_of_fold.labels), np.arange(class_count))
    are_probabilities = ((out_of_fold.probabilities >= 0) & (out_of_fold.probabilities <= 1)).all()
    are_weights = ((out_of_fold.weights > 0) & (out_of_fold.weights < _MAX_WEIGHT)).all()
    rows_ascend = (np.diff(out_of_fold.rows, prepend=-1) > 0).all()  # the -1 makes the first row at least 0
    return bool(has_every_class and are_probabilities and are_weights and rows_ascend)


def _is_valid_scale(scale: FinalScale, row_count: int) -> bool:
    is_in_range = (abs(scale.log_odds) < _MAX_LOG_ODDS).all() and abs(scale.optimism) < _MAX_LOG_ODDS
    return bool(scale.log_odds.shape == (row_count,) and is_in_range)
