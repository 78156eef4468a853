"""The values of a column that are common enough to be shown to a limited key. A rarer one could name a row."""

from collections import Counter
from collections.abc import Collection, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven.evaluation.pooling import GROUP_ROWS
from breakeven.model.form import TYPICAL_VALUES, Feature
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import key_of
from breakeven_service.db.models import DatasetRow, VersionRow
from breakeven_service.features.datasets.operations import column_names, load_table


def find_common_values(session: Session, dataset: DatasetRow | None, names: Collection[str]) -> dict[str, set[str]]:
    """For each of the columns `names`, the keys of the values that `GROUP_ROWS` rows or more have."""
    common: dict[str, set[str]] = {name: set() for name in names}
    if dataset is None:
        return common
    matches = {name: find_column(name, column_names(dataset)) for name in names}
    columns = {name: match for name, match in matches.items() if match is not None}
    if not columns:
        return common
    table = load_table(session, dataset, only=set(columns.values()))
    for name, column in columns.items():
        rows_by_key: Counter[str] = Counter()
        for value, rows in table.columns[column].drop_nulls().alias("value").value_counts().iter_rows():
            rows_by_key[key_of(value)] += rows
        common[name] = {key for key, rows in rows_by_key.items() if rows >= GROUP_ROWS}
    return common


def find_common_categories(session: Session, version: VersionRow, features: Sequence[Feature]) -> dict[str, set[str]]:
    """For each of a version's features, those of its categories that are known to be common.

    Where this instance lacks the version's table, those are the ones that fill a whole step between typical values.
    """
    fitted_on = select(DatasetRow).where(DatasetRow.digest == version.details["fitted_on"]).limit(1)
    dataset = session.scalar(fitted_on)
    common = find_common_values(session, dataset, [feature.name for feature in features if feature.categories])
    is_step_enough = version.details["rows"] >= GROUP_ROWS * TYPICAL_VALUES
    for feature, typical_codes in zip(features, version.details["typical"], strict=True):
        keys = common.setdefault(feature.name, set())
        if feature.flag:  # yes and no name nobody
            keys.update(feature.categories)
        elif dataset is None and is_step_enough:
            keys.update(key for code, key in enumerate(feature.categories) if typical_codes.count(code) > 1)
    return common
