"""What a version reads, and how much each feature moves its scores."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.explain import Explainer, importance_sample_size
from breakeven.model.form import Feature, Gap, record_fields
from breakeven.tables.notation import notation_as_json
from breakeven_service.db.database import Database
from breakeven_service.features.versions.common_values import find_common_categories
from breakeven_service.features.versions.operations import find_version
from breakeven_service.features.versions.schemas import FeatureReport, Features
from breakeven_service.features.versions.validation_data import VersionValidationData

_MAX_LISTED_CATEGORIES = 200
_ROUNDED_DIGITS = 2


def describe_features(database: Database, model: str, number: int, *, is_limited: bool) -> Features:
    """Each feature's importance and typical value. Importances are measured on a sample of the version's dataset.

    A limited key is told only common categories, and rounded values.
    """
    with database.read() as session:
        validation_data = VersionValidationData(session, find_version(session, model, number))
        scorer = validation_data.scorer()
        typical_values = np.array(validation_data.version_row.details["typical"], np.float64)  # (features, quantiles)
        rows = validation_data.draw_encoded_rows(importance_sample_size(len(typical_values)))
        common = find_common_categories(session, validation_data.version_row, scorer.features) if is_limited else None
    if rows is None:
        # With no dataset, rows are made up by shuffling each feature's typical values independently.
        rows = np.random.default_rng(0).permuted(typical_values, axis=1).T
    importances = _with_gaps_shared_out(Explainer(scorer, typical_values).importances(rows), scorer.gaps)
    fields = record_fields(scorer.features)
    reports = [
        FeatureReport(
            name=feature.name,
            type=feature.type,
            notation=notation_as_json(feature.notation),
            importance=importance,
            typical=_median_or_mode(feature, quantiles),
            categories=list(feature.categories[:_MAX_LISTED_CATEGORIES]),
        )
        for feature, importance, quantiles in zip(fields, importances, typical_values, strict=False)
    ]
    if common is not None:
        for feature, report in zip(fields, reports, strict=True):
            _hide_single_values(report, [key for key in feature.categories if key in common[feature.name]])
    return Features(rows=len(rows), features=reports)


def _with_gaps_shared_out(importances: list[float], gaps: Sequence[Gap]) -> list[float]:
    """From the importances of features and then gaps, those of the features. A gap counts half for each of its ends."""
    by_feature = importances[: len(importances) - len(gaps)]
    for gap, importance in zip(gaps, importances[len(by_feature) :], strict=True):
        by_feature[gap.start] += importance / 2
        by_feature[gap.end] += importance / 2
    return by_feature


def _hide_single_values(report: FeatureReport, common_categories: list[str]) -> None:
    """Takes rare categories out of a report, and rounds its median, which is some row's value."""
    report.categories = common_categories[:_MAX_LISTED_CATEGORIES]
    if isinstance(report.typical, float):
        report.typical = float(f"{report.typical:.{_ROUNDED_DIGITS}g}")
    elif report.type == "datetime" and report.typical is not None:
        report.typical = datetime.fromisoformat(report.typical).replace(day=1, hour=0, minute=0, second=0).isoformat()
    elif report.typical not in common_categories:
        report.typical = None


def _median_or_mode(feature: Feature, quantiles: Floats) -> float | str | None:
    """The commonest category, or else the median, decoded. `quantiles` are encoded and ascend, with NaN for missing."""
    values = quantiles[quantiles >= 0 if feature.type == "category" else ~np.isnan(quantiles)]
    if len(values) == 0 or feature.type == "text":
        return None
    if feature.type == "category":
        commonest = int(np.bincount(values.astype(np.int64)).argmax())
        return feature.categories[commonest]
    median = float(values[len(values) // 2])
    if feature.type == "datetime":
        return datetime.fromtimestamp(math.floor(median), UTC).isoformat()
    return median
