"""Checks what can be checked at once, and queues the jobs. Their work calls the same checks."""

from dataclasses import dataclass, replace

from sqlalchemy.orm import Session

from breakeven.decision.chooser import Chooser
from breakeven.errors import InvalidInput, NotFound, pointer, quote
from breakeven.model.rules.text import rule_text
from breakeven.tables.raw import find_column
from breakeven.tables.table import column_named
from breakeven.training.options import TrainingOptions
from breakeven_service.db.database import Database
from breakeven_service.db.models import DatasetRow
from breakeven_service.features.datasets.operations import column_names, find_dataset
from breakeven_service.features.evaluation.operations import chooser_without_policy
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.studies.rare.schemas import AssociationsRequest, RareCasesRequest, ReadableRule, Rules
from breakeven_service.features.versions.operations import find_version
from breakeven_service.features.versions.validation_data import VersionValidationData
from breakeven_service.jobs.operations import enqueue
from breakeven_service.jobs.schemas import Job


def list_rules(database: Database, name: str, number: int) -> Rules:
    with database.read() as session:
        scorer = VersionValidationData(session, find_version(session, name, number)).scorer()
    items = [
        ReadableRule(
            rule=rule_text(rule, scorer.features),
            features=list(dict.fromkeys(scorer.features[each.feature].name for each in rule.every_condition())),
            rows=rule.rows,
            positives=rule.positives,
            precision=rule.precision,
        )
        for rule in scorer.rules
    ]
    return Rules(items=items)


@dataclass(frozen=True)
class ReportPlan:
    """`options` say which of the dataset's columns rules may use, and `names` are all that the report reads."""

    basis: VersionValidationData
    dataset: str
    chooser: Chooser
    options: TrainingOptions
    names: list[str]


def plan_report(session: Session, name: str, number: int, request: RareCasesRequest) -> ReportPlan:
    basis = VersionValidationData(session, find_version(session, name, number), request.dataset, target=request.target)
    if basis.dataset is None:
        raise InvalidInput(
            "dataset_required",
            "The version is recalibrated, or was imported without its table, so it has no rows to describe. "
            'Name labelled rows that it was not fitted on in "dataset".',
            at="/dataset",
        )
    columns = column_names(basis.dataset)
    options, chooser = _describing(basis, columns, request), _chooser(session, basis, request)
    names = [*options.candidates(columns), *filter(None, [options.group]), *(each.name for each in chooser.rule.fields)]
    return ReportPlan(basis, basis.dataset.name, chooser, options, names)


def request_report(database: Database, name: str, number: int, request: RareCasesRequest, *, by: str) -> Job:
    with database.read() as session:
        dataset = plan_report(session, name, number, request).dataset
    stated = {"model": name, "version": number, "settings": request.model_dump(mode="json", exclude_unset=True)}
    with database.write() as session:
        find_dataset(session, dataset, at="/dataset")
        return enqueue(session, "rare-cases", stated, by=by, dataset=dataset)


def request_associations(database: Database, name: str, request: AssociationsRequest, *, by: str) -> Job:
    with database.write() as session:
        item_columns(find_dataset(session, name), request)
        stated = {"dataset": name, "settings": request.model_dump(mode="json", exclude_unset=True)}
        return enqueue(session, "associations", stated, by=by, dataset=name)


def item_columns(dataset: DatasetRow, request: AssociationsRequest) -> list[str]:
    """Those to read. With `item`, that comes first, and then `basket`."""
    columns = column_names(dataset)
    if request.item is not None:
        roles = {"/item": request.item, "/basket": request.basket}
        names = [column_named(name, columns, at=at) for at, name in roles.items() if name is not None]
        if len(set(names)) < len(names):
            raise InvalidInput("invalid_input", f"{quote(names[0])} is the item. Name another basket.", at="/basket")
        return names
    field = "ignore" if request.columns is None else "columns"
    stated = request.columns or request.ignore or []
    named = {column_named(name, columns, at=pointer(field, place)) for place, name in enumerate(stated)}
    if len(names := [name for name in columns if (name in named) == (field == "columns")]) < 2:
        detail = "Items must come from two columns or more. Use more, or name one of lists in item, with a separator."
        raise InvalidInput("invalid_input", detail, at=pointer(field))
    return names


def _describing(basis: VersionValidationData, columns: list[str], request: RareCasesRequest) -> TrainingOptions:
    """A calibrated score has no features to describe cases by, so the table's other columns serve."""
    settings = basis.version.settings

    def present(*names: str | None) -> tuple[str, ...]:
        return tuple(found for name in names if name and (found := find_column(name, columns)))

    options = TrainingOptions(target=basis.target or "", group=next(iter(present(settings.group)), None))
    options = options.named_as_in(columns)
    if request.features is not None:
        return replace(options, features=tuple(request.features)).named_as_in(columns)
    roles = settings.score_column, settings.time, settings.weight, settings.chosen
    others = replace(options, ignore=present(*roles, *settings.ignore or ()))
    if settings.score_column is not None and others.candidates(columns):
        return others
    features = [feature.name for feature in basis.version.features]
    if not basis.has_columns(features):
        basis.sample(features)  # which says what is lacking
    return replace(options, features=present(*features))


def _chooser(session: Session, basis: VersionValidationData, request: RareCasesRequest) -> Chooser:
    if request.policy is None:
        return chooser_without_policy(request, basis)
    try:
        live = Draft.of(session, find_revision(session, request.policy))
    except NotFound as error:
        raise InvalidInput(error.code, error.detail, at="/policy") from None
    if live.version.id != basis.row.id:
        raise InvalidInput(
            "invalid_input",
            f"The policy {quote(request.policy)} uses version {live.version.number} of {quote(live.version.model)}. "
            "Ask for that version's report, or give costs in place of the policy.",
            at="/policy",
        )
    return Chooser(live.rule)
