"""What a version reads, and how much each feature moves its scores."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.explain import Explainer, importance_sample_size
from breakeven.model.form import Feature, Gap, HistoryInput, record_fields
from breakeven.tables.notation import notation_as_json
from breakeven_service.db.database import Database
from breakeven_service.features.versions.common_values import find_common_categories
from breakeven_service.features.versions.operations import find_version
from breakeven_service.features.versions.schemas import FeatureReport, Features
from breakeven_service.features.versions.validation_data import VersionValidationData

_MAX_LISTED_CATEGORIES = 200
_ROUNDED_DIGITS = 2
_MADE_UP_ENTITY = "example"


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
        history_inputs = _describe_history_inputs(validation_data)
    if rows is None:
        # With no dataset, rows are made up by shuffling each feature's typical values independently.
        rows = np.random.default_rng(0).permuted(typical_values, axis=1).T
    importances = _with_gaps_shared_out(Explainer(scorer, typical_values).importances(rows), scorer.gaps)
    names = [feature.name for feature in scorer.features]
    reports = {}
    for feature in record_fields(scorer.features):
        index = names.index(feature.name)
        reports[feature.name] = FeatureReport(
            name=feature.name,
            type=feature.type,
            notation=notation_as_json(feature.notation),
            from_history=feature.name in validation_data.history_names,
            importance=importances[index],
            typical=_median_or_mode(feature, typical_values[index]),
            categories=list(feature.categories[:_MAX_LISTED_CATEGORIES]),
        )
    for report in history_inputs:
        reports.setdefault(report.name, report)
    if history_inputs:  # the time, even if the model reads it too
        reports[history_inputs[0].name].typical = history_inputs[0].typical
    if common is not None:
        for feature in record_fields(scorer.features):
            _hide_rare_categories(reports[feature.name], feature, common[feature.name])
        for report in reports.values():
            _round_typical(report)
    fields_first = sorted(reports.values(), key=lambda report: report.from_history)
    return Features(rows=len(rows), features=fields_first)


def _describe_history_inputs(validation_data: VersionValidationData) -> list[FeatureReport]:
    """The time, the keys and the amounts of a history, whose importance lies with the features that are made of them.

    Their typical values make a record that comes after the training rows, and adds to no real entity's past.
    """
    if validation_data.record.history is None:
        return []
    reports = []
    for each in validation_data.record.history.form.inputs:
        feature = each.feature
        typical: float | str | None = _MADE_UP_ENTITY
        if each.role != "key":
            typical = _median_or_mode(feature, _find_typical_values(validation_data, each))
        notation = notation_as_json(feature.notation)
        reports.append(
            FeatureReport(
                name=feature.name, type=feature.type, notation=notation, importance=0, typical=typical, categories=[]
            )
        )
    return reports


def _find_typical_values(validation_data: VersionValidationData, field: HistoryInput) -> Floats:
    """The last time of the training rows, or their amounts in ascending order, as far as they are known here."""
    values = validation_data.record.read_training_column(field.feature)
    if field.role == "amount":
        return values
    last_time = validation_data.record.details.validation.last_time
    return values[-1:] if len(values) > 0 or last_time is None else np.array([last_time])


def _with_gaps_shared_out(importances: list[float], gaps: Sequence[Gap]) -> list[float]:
    """From the importances of features and then gaps, those of the features. A gap counts half for each of its ends."""
    by_feature = importances[: len(importances) - len(gaps)]
    for gap, importance in zip(gaps, importances[len(by_feature) :], strict=True):
        by_feature[gap.start] += importance / 2
        by_feature[gap.end] += importance / 2
    return by_feature


def _hide_rare_categories(report: FeatureReport, feature: Feature, common_keys: set[str]) -> None:
    report.categories = [key for key in feature.categories if key in common_keys][:_MAX_LISTED_CATEGORIES]
    if feature.type == "category" and report.typical not in common_keys:
        report.typical = None


def _round_typical(report: FeatureReport) -> None:
    """Rounds a report's median, which is some row's value."""
    if isinstance(report.typical, float):
        report.typical = float(f"{report.typical:.{_ROUNDED_DIGITS}g}")
    elif report.type == "datetime" and report.typical is not None:
        report.typical = datetime.fromisoformat(report.typical).replace(day=1, hour=0, minute=0, second=0).isoformat()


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
