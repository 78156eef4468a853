"""What a version reads, and how much each feature moves its scores."""

import math
from datetime import UTC, datetime

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.explain import Explainer, rows_to_explain
from breakeven.model.form import Feature
from breakeven_service.db.database import Database
from breakeven_service.features.versions.operations import find_version
from breakeven_service.features.versions.schemas import FeatureReport, Features
from breakeven_service.features.versions.validation_data import VersionValidationData

_LISTED_CATEGORIES = 200


def describe_features(database: Database, name: str, number: int) -> Features:
    with database.read() as session:
        basis = VersionValidationData(session, find_version(session, name, number))
        scorer, typical = basis.scorer(), np.array(basis.row.details["typical"], np.float64)
        rows = basis.some_rows(rows_to_explain(len(typical)))
    if rows is None:
        rows = np.random.default_rng(0).permuted(typical, axis=1).T
    importances = Explainer(scorer, typical).importances(rows)
    reports = [
        FeatureReport(
            name=feature.name,
            type=feature.type,
            importance=importance,
            typical=_middle(feature, values),
            categories=list(feature.categories[:_LISTED_CATEGORIES]),
        )
        for feature, importance, values in zip(scorer.features, importances, typical, strict=True)
    ]
    return Features(rows=len(rows), features=reports)


def _middle(feature: Feature, values: Floats) -> float | str | None:
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    if feature.type == "category":
        return feature.categories[int(np.bincount(values.astype(np.int64)).argmax())]
    middle = float(values[len(values) // 2])
    return datetime.fromtimestamp(math.floor(middle), UTC).isoformat() if feature.type == "datetime" else middle
