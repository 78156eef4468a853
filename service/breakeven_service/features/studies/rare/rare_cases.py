"""The job that finds the subgroups of the positive class, and how much of each a version catches."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from sqlalchemy.orm import Session

from breakeven._base.deadline import Deadline
from breakeven.decision.chooser import Chooser
from breakeven.errors import InvalidInput, NotFound, quote
from breakeven.studies.rare.shapes import RareCaseReport
from breakeven.tables.raw import find_column
from breakeven.training.options import TrainingOptions
from breakeven_service.db.models import DatasetRow, VersionRow
from breakeven_service.features.datasets.operations import column_names
from breakeven_service.features.evaluation.operations import build_chooser_without_policy
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.studies.rare.schemas import RareCasesRequest
from breakeven_service.features.versions.errors import as_invalid_field
from breakeven_service.features.versions.operations import find_version
from breakeven_service.features.versions.validation_data import VersionValidationData
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob


@dataclass(frozen=True)
class _ReportPlan:
    """What a report is made from.

    `chooser` decides which rows count as caught, `options` say which of the dataset's columns the rules may use, and
    `columns` are all that the report reads.
    """

    validation_data: VersionValidationData
    dataset: DatasetRow
    chooser: Chooser
    options: TrainingOptions
    columns: list[str]


def validate_rare_cases(session: Session, request: RareCasesRequest, *, name: str, version: int) -> NewJob:
    plan = _plan_report(session, name, version, request)
    settings = request.model_dump(mode="json", exclude_unset=True)
    return NewJob({"model": name, "version": version, "settings": settings}, dataset=plan.dataset)


def run_rare_cases(context: JobContext) -> None:
    from breakeven.studies.rare.report import rare_case_report
    from breakeven.training.preprocessing.feature_selection import choose_features

    stored_request = context.job.request
    request = RareCasesRequest.model_validate(stored_request["settings"])
    deadline = Deadline(request.budget_seconds, context.report_progress)
    context.report_progress(0.0, "reading the rows")
    with context.database.read() as session:
        plan = _plan_report(session, stored_request["model"], stored_request["version"], request)
        sample = plan.validation_data.sample(plan.columns)
    assert sample.table is not None
    features, _left_out = choose_features(sample.table, sample.rows, plan.options)
    report = rare_case_report(
        sample,
        plan.chooser,
        features,
        group=plan.options.group,
        max_cases=request.max_cases,
        seed=request.seed,
        deadline=deadline,
    )
    context.succeed(asdict(report))


RARE_CASES = JobKind(
    name="rare-cases",
    path="/v1/models/{name}/versions/{version}/rare-cases",
    request=JsonBody(RareCasesRequest, required=False),
    result=RareCaseReport,
    validate=validate_rare_cases,
    run=run_rare_cases,
    tag="rare cases",
    operation="report_rare_cases",
    description="The subgroups of the positive class, and how much of each the version catches on held-out rows.",
)


def _plan_report(session: Session, model: str, number: int, request: RareCasesRequest) -> _ReportPlan:
    """Resolves a request against what is stored, and raises if no report can be made."""
    version = find_version(session, model, number)
    live = None if request.policy is None else _find_live_revision(session, request.policy, version)
    has_prior = (request.prior if live is None else live.settings.prior) is not None
    validation_data = VersionValidationData(
        session, version, request.dataset, target=request.target, has_prior=has_prior
    )
    dataset = validation_data.dataset
    if dataset is None:
        raise InvalidInput(
            "dataset_required",
            "The version is recalibrated, or was imported without its table, so it has no rows to describe.",
            remedy='Name labelled rows that it was not fitted on in "dataset".',
            parts={"option": "dataset"},
            at="/dataset",
        )
    dataset_columns = [*column_names(dataset), *validation_data.history_names]
    options = _choose_rule_columns(validation_data, dataset_columns, request)
    chooser = build_chooser_without_policy(request, validation_data) if live is None else Chooser(live.compiled_policy)

    columns = list(options.candidate_columns(dataset_columns))
    if options.group:
        columns.append(options.group)
    columns.extend(field.name for field in chooser.compiled_policy.fields)
    return _ReportPlan(validation_data, dataset, chooser, options, columns)


def _choose_rule_columns(
    validation_data: VersionValidationData, columns: list[str], request: RareCasesRequest
) -> TrainingOptions:
    """Options whose candidates are the columns that rules may use: the request's features, or else the version's."""
    settings = validation_data.version.settings
    entities = validation_data.version.validation.group or settings.group
    group = find_column(entities, columns) if entities else None
    options = TrainingOptions(target=validation_data.target or "", group=group).resolve_columns(columns)
    if request.features is not None:
        return replace(options, features=tuple(request.features)).resolve_columns(columns)

    features = [feature.name for feature in validation_data.scorer().features if feature.type != "text"]
    if settings.score_column is not None or not features:
        # Neither a calibrated score nor a text describes cases, so the table's other columns serve, if it has any.
        excluded = [settings.score_column, settings.time, settings.weight, settings.chosen, *(settings.ignore or [])]
        with_other_columns = replace(options, ignore=_find_present(excluded, columns))
        if with_other_columns.candidate_columns(columns):
            return with_other_columns

    fields = [field.name for field in validation_data.version.features]
    if not validation_data.has_columns(fields):
        validation_data.sample(fields)  # raises the error that names the missing columns
    return replace(options, features=_find_present(features, columns))


def _find_present(names: Iterable[str | None], columns: list[str]) -> tuple[str, ...]:
    """Those of `names` that are among `columns`, spelled as there."""
    matches = [find_column(name, columns) for name in names if name]
    return tuple(match for match in matches if match)


def _find_live_revision(session: Session, policy: str, version: VersionRow) -> RevisionContent:
    """The live revision of the request's policy, which must use this version."""
    try:
        live = RevisionContent.from_row(session, find_revision(session, policy))
    except NotFound as error:
        raise as_invalid_field(error, "policy") from None
    if live.version.id != version.id:
        raise InvalidInput(
            "invalid_input",
            f"The policy {quote(policy)} uses version {live.version.number} of {quote(live.version.model)}.",
            remedy="Ask for that version's report, or give costs in place of the policy.",
            parts={"policy": policy, "model": live.version.model, "version": live.version.number},
            at="/policy",
        )
    return live
