"""What a dataset of decisions needs so that training on it validates as the live version did, and reads no more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sqlalchemy.orm import Session

from breakeven.decision_log.bookkeeping import DECIDED_AT, DECISION_WEIGHT
from breakeven.errors import Notice, clip, quote
from breakeven.tables.notation import Notation, notation_from_json
from breakeven.tables.options import ColumnType
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven_service.features.datasets.operations import find_dataset
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.versions.cached import load_scorer
from breakeven_service.features.versions.operations import describe_version
from breakeven_service.features.versions.schemas import Version

_MIN_SENT_TIMES = 3  # distinct ones, such as months
_MIN_DECISION_TIMES = 12  # fewer are a few batches, which make no periods to validate by
_MAX_FILLED_SHARE = 0.5  # with more of a time filled in, callers cannot be said to send it


@dataclass(frozen=True)
class RoleFields:
    """The live version's time and group, with their types and notations; and the fields that only its history reads."""

    types: dict[str, ColumnType | None]
    notations: dict[str, Notation]
    only_for_history: set[str]


def find_role_fields(session: Session, live: RevisionContent) -> RoleFields:
    """They are read as the version's dataset has them. Without that, a group is a category and a time is inferred."""
    version = describe_version(live.version)
    time = _time_of(version)
    described = [] if live.version.dataset is None else find_dataset(session, live.version.dataset).details["columns"]
    column_by_name = {column["name"]: column for column in described}
    fields = RoleFields({}, {}, set())
    if version.history is not None:
        fields.only_for_history.update(field.name for field in version.features)
        fields.only_for_history.difference_update(each.name for each in load_scorer(session, live.version).features)
    default_types: dict[str | None, ColumnType | None] = {version.validation.group: "category", time: None}
    for name, default_type in default_types.items():
        if name is None or name == DECIDED_AT:
            continue
        column = column_by_name.get(name, {})
        fields.types[name] = column.get("type", default_type) if name == time else default_type
        notation = notation_from_json(column.get("notation"))
        if notation is not None and name == time:
            fields.notations[name] = notation
    return fields


def prepare_for_training(table: Table, live: RevisionContent, roles: RoleFields) -> dict[str, Any]:
    """Fills in the time of `table` and adds to its warnings, in place. Returns the training settings that it brings."""
    version = describe_version(live.version)
    features = {feature.name for feature in version.features} - roles.only_for_history
    ignored = {*version.left_out, *(version.settings.ignore or ()), *live.settings.id_fields(), DECIDED_AT} - features
    group = _choose_group(table, version)
    time, unfit_time = _choose_time(table, version)
    ignored_columns = {find_column(name, table.columns) for name in ignored} | {unfit_time}

    settings = version.settings.model_dump(include={"target", "validation", "outcome_delay_days"})
    settings |= {"positive": version.positive, "time": time, "group": group, "weight": DECISION_WEIGHT}
    if time is None and live.settings.outcome_delay_days >= (version.settings.outcome_delay_days or 0):
        settings["outcome_delay_days"] = None  # it would need a time, and no younger decision is in the table
    if version.history is not None:
        settings["history"] = version.history.model_dump(include={"keys", "amounts"})
    # Decisions come at the real rate, and none was picked for labelling.
    settings |= {"prior": None, "chosen": None, "features": None, "ignore": None}
    if version.settings.features is None:
        settings["ignore"] = [name for name in table.columns if name in ignored_columns]
    else:
        settings["features"] = [name for name in table.columns if name in features - ignored_columns]
    return settings


def _time_of(version: Version) -> str | None:
    """Under random validation, a stated time still says which rows are too young."""
    return version.validation.time or version.settings.time


def _choose_group(table: Table, version: Version) -> str | None:
    """The group to state. One that no record has is taken out of `table`."""
    name = version.validation.group
    if name is None or any(feature.name == name for feature in version.features):
        return version.settings.group  # to state one that was found would take it out of the features
    if table.columns[name].null_count() < table.rows:
        return name
    del table.columns[name]
    table.warnings.append(
        Notice(
            "group_not_sent",
            f"No kept record has {quote(name)}, so training cannot tell which rows belong together, and may promise "
            "too much.",
            remedy="Have callers send it.",
            parts={"column": clip(name)},
        )
    )
    return None


def _choose_time(table: Table, version: Version) -> tuple[str | None, str | None]:
    """The time to state, and the version's time if nothing may be learned from it."""
    name = _time_of(version)
    if name is None:
        return None, None
    missing_rows = table.columns[name].null_count()
    is_required = any(feature.name == name and not feature.optional for feature in version.features)
    time = name if is_required else _fill_time(table, name)
    is_sent = time == name and missing_rows <= _MAX_FILLED_SHARE * table.rows
    min_times = _MIN_SENT_TIMES if is_sent else _MIN_DECISION_TIMES
    can_order = not table.columns[time].has_nulls() and table.columns[time].n_unique() >= min_times
    may_learn = is_required or (can_order and is_sent)
    return time if can_order else None, None if may_learn else name


def _fill_time(table: Table, name: str) -> str:
    """Gives the records that have no time that of their decision, in place. Returns the column to order rows by."""
    times = table.columns[name]
    if not times.has_nulls():
        return name
    table.warnings.append(
        Notice(
            "time_not_sent",
            f"{times.null_count():,} of {table.rows:,} kept records have no readable {quote(name)}, so the time of "
            "the decision stands in for it.",
            remedy="If the two differ, have callers send it.",
            parts={"column": clip(name), "count": times.null_count()},
        )
    )
    if times.is_null().all():
        table.columns[name] = table.columns[DECIDED_AT]
        table.notations.pop(name, None)
    elif table.type_of(name) == "datetime":
        table.columns[name] = times.fill_null(table.columns[DECIDED_AT])
    else:
        return DECIDED_AT  # a number of steps and a date do not mix
    return name
