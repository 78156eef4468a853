"""Asks for a study, checking all that can be checked without doing it; and makes a dataset of labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.lazy_imports import pl
from breakeven.decision.costs import cost_matrix
from breakeven.errors import InvalidInput, pointer, quote, quote_all
from breakeven.studies.labelling.answers import added_to, filled_in, source_of
from breakeven.studies.labelling.prices import label_prices
from breakeven.tables.labels import class_index
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table, column_named
from breakeven.training.options import CHOSEN_FROM, TrainingOptions, labels_of
from breakeven_service.db.database import Database
from breakeven_service.db.models import DatasetRow, PolicyRow
from breakeven_service.features.datasets.operations import column_names, find_dataset, load_table, store_dataset
from breakeven_service.features.datasets.parsing import ParsedUpload
from breakeven_service.features.datasets.schemas import Dataset
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.studies.labelling.schemas import (
    CurvesRequest,
    DiscoveryRequest,
    LabelsRequest,
    QueueRequest,
)
from breakeven_service.features.versions.operations import version_view
from breakeven_service.features.versions.schemas import TrainingSettings
from breakeven_service.features.versions.training import check_settings
from breakeven_service.jobs.operations import enqueue
from breakeven_service.jobs.schemas import Job

_FROM_THE_VERSION = {
    "dataset",
    "target",
    "positive",
    "prior",
    "features",
    "ignore",
    "group",
    "time",
    "weight",
    "chosen",
}
_SAME_PRIOR = 0.25  # in logs


def request_queue(database: Database, name: str, request: QueueRequest, *, by: str) -> Job:
    with database.write() as session:
        revision, pool = find_revision(session, name), find_dataset(session, request.dataset, at="/dataset")
        live, columns = Draft.of(session, revision), column_names(pool)
        needed = [*(each.name for each in version_view(live.version).features), *live.report.fields]
        if lacking := [each for each in dict.fromkeys(needed) if find_column(each, columns) is None]:
            detail = (
                f"The dataset lacks "
                f"{quote_all(lacking)}, which the policy reads. Add each, with empty cells if need be."
            )
            raise InvalidInput("absent_feature", detail, at="/dataset")
        _check_rows(request.skip, pool, "skip")
        asked = {"policy": name, "revision": revision.number, **request.model_dump()}
        return enqueue(session, "label-queue", asked, by=by, dataset=pool.name)


def request_discovery(database: Database, name: str, request: DiscoveryRequest, *, by: str) -> Job:
    with database.write() as session:
        dataset = find_dataset(session, name)
        columns_to_search(request, column_names(dataset))
        _check_rows((answer.row for answer in request.labelled or ()), dataset, "labelled")
        return enqueue(session, "discovery", {"dataset": name, **request.model_dump()}, by=by, dataset=name)


def columns_to_search(request: DiscoveryRequest, columns: list[str]) -> TrainingOptions:
    """Options to learn a target that is not there."""
    settings = TrainingSettings(target="", **request.model_dump(include={"features", "ignore", "seed"}))
    return settings.options().with_lists_as_in(columns)


def request_curves(database: Database, request: CurvesRequest, *, by: str) -> Job:
    """The job gets the training settings and the terms as they stand now."""
    stated = request.model_dump(include=_FROM_THE_VERSION | {"seed"}, exclude_none=True)
    terms: dict[str, Any] = request.model_dump(include={"costs", "prior"}, exclude_none=True)
    asked = request.model_dump(include={"policy", "budget", "label_cost", "budget_seconds"})
    with database.read() as session:
        if request.policy is not None:
            live = _policy(session, request.policy)
            version = version_view(live.version)
            kept = _FROM_THE_VERSION - ({"features", "ignore"} if stated.keys() & {"features", "ignore"} else set())
            stated = version.settings.model_dump(include=kept) | {"positive": version.positive} | stated
            terms = live.settings.model_dump(include={"costs", "prior", "cost_fields", "catches"}) | terms
            asked |= {"cost_unit": live.settings.cost_unit, "has_constraints": bool(live.settings.constraints)}
        settings = TrainingSettings(**stated)
        name = check_settings(session, settings, needed_for="learning curves, unless a policy gives it")
        dataset = find_dataset(session, name)
        options = settings.options().named_as_in(column_names(dataset))
        classes = labels_of(load_table(session, dataset, only=options.roles().values()), options).classes
    label_prices(request.label_cost, classes)
    if "costs" in terms:
        cost_matrix(terms["costs"], classes)
    with database.write() as session:
        find_dataset(session, name, at="/dataset")
        asked |= {"settings": settings.model_dump(), "terms": terms if "costs" in terms else None}
        return enqueue(session, "learning-curves", asked, by=by, dataset=name)


def make_dataset(database: Database, name: str, request: LabelsRequest, *, by: str) -> tuple[Dataset, bool]:
    labels = {answer.row: answer.label for answer in request.labels if answer.label is not None}
    if not labels:
        raise InvalidInput(
            "invalid_input", 'No row has a label. Give some, as in {"row": 7, "label": 1}.', at="/labels"
        )
    with database.read() as session:
        pool = find_dataset(session, name)
        _check_rows((answer.row for answer in request.labels), pool, "labels")
        live = None if request.policy is None else _policy(session, request.policy)
        base = find_dataset(session, request.add_to or (live and live.version.dataset) or name, at="/add_to")
        target = request.target or (live and version_view(live.version).settings.target)
        if not target or find_column(target, [CHOSEN_FROM]):
            raise InvalidInput("invalid_input", "Name the column for the labels in target, or a policy.", at="/target")
        if live is not None:
            labels = _as_classes(request, live.rule.classes)
        source, table = source_of(pool.digest) if request.chosen else None, load_table(session, pool)
        if live is not None:
            table = _with_weights(table, version_view(live.version).settings.weight)
        if base.digest == pool.digest:
            table = filled_in(table, labels, target=target, source=source)
        else:
            target = column_named(target, column_names(base), at="/target")
            table = added_to(load_table(session, base), table, labels, target=target, source=source)
    if live is not None and request.chosen:
        table.warnings.extend(_prior_warnings(live))
    return store_dataset(database, request.name, ParsedUpload.of(table), by=by)


def _policy(session: Session, name: str) -> Draft:
    if session.get(PolicyRow, name) is None:
        raise InvalidInput("policy_not_found", f"There is no policy {quote(name)}. Name another.", at="/policy")
    return Draft.of(session, find_revision(session, name))


def _check_rows(rows: Iterable[int], dataset: DatasetRow, field: str) -> None:
    for place, row in enumerate(rows):
        if row >= (count := dataset.details["rows"]):
            detail = f"{quote(dataset.name)} has no row {row:,}. Its rows count from 0 to {count - 1:,}."
            raise InvalidInput("unknown_row", detail, at=pointer(field, place))


def _as_classes(request: LabelsRequest, classes: tuple[str, ...]) -> dict[int, str]:
    return {
        answer.row: classes[class_index(answer.label, classes, at=pointer("labels", place, "label"))]
        for place, answer in enumerate(request.labels)
        if answer.label is not None
    }


def _with_weights(table: Table, weight: str | None) -> Table:
    """A new row with no weight stands for itself."""
    if weight is None:
        return table
    name = find_column(weight, table.columns) or weight
    weights = table.columns.get(name, pl.Series(np.ones(table.rows)))
    return Table(table.columns | {name: weights.fill_null(1.0) if weights.dtype == pl.Float64 else weights})


def _prior_warnings(live: Draft) -> list[str]:
    version, prior = version_view(live.version), live.rule.priors[-1]
    assumed = version.settings.prior or version.training_prior
    if isinstance(assumed, dict) or abs(np.log(prior / assumed)) < _SAME_PRIOR:
        return []
    return [
        f"The policy's prior is {prior:.3g}, and its version's {assumed:.3g}. If the new rows come from where the "
        f'policy is deployed, train with "prior": {prior:.3g}, so that they agree with the older rows.'
    ]
