"""The job that proposes rows from small, compact groups of a dataset, to find classes that no label has met yet."""

from dataclasses import asdict

from sqlalchemy.orm import Session

from breakeven._base.deadline import Deadline
from breakeven.errors import Notice, warning_fields
from breakeven.training.options import TrainingOptions
from breakeven_service.features.datasets.job_dataset import load_job_dataset
from breakeven_service.features.datasets.operations import column_names, find_dataset
from breakeven_service.features.studies.labelling.checks import check_rows_exist
from breakeven_service.features.studies.labelling.records import read_records
from breakeven_service.features.studies.labelling.schemas import Answer, Discovered, DiscoveryItem, DiscoveryRequest
from breakeven_service.features.versions.schemas import TrainingSettings
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob


def validate_discovery(session: Session, request: DiscoveryRequest, *, name: str) -> NewJob:
    dataset = find_dataset(session, name)
    _choose_columns(request, column_names(dataset))  # raises for an unknown column
    check_rows_exist([answer.row for answer in request.labelled or []], dataset, field="labelled")
    return NewJob({"dataset": name, **request.model_dump()}, dataset=dataset)


def run_discovery(context: JobContext) -> None:
    from breakeven.studies.labelling.discovery import Discovery

    context.report_progress(0.0, "reading the dataset")
    request = DiscoveryRequest.from_stored(context.job.request)
    deadline = Deadline(request.budget_seconds, context.report_progress)
    dataset = load_job_dataset(context)

    discovery = Discovery(dataset.table, _choose_columns(request, list(dataset.table.columns)), deadline)
    labels = _labels_by_row(request.labelled or [])
    proposals = discovery.propose(request.size, labels, ordinary=request.ordinary)

    warnings = list(discovery.warnings)
    confident = any(proposal.confident for proposal in proposals)
    if not confident:
        no_group = "No further group" if labels else "No group"
        warnings.append(Notice("no_clear_group", f"{no_group} stands out from chance, so these rows are only guesses."))

    features = [feature.name for feature in discovery.features]
    records = read_records(dataset.table, [proposal.row for proposal in proposals], preferred=features)
    items = [
        DiscoveryItem(**asdict(proposal), record=record) for proposal, record in zip(proposals, records, strict=True)
    ]
    result = Discovered(
        dataset=dataset.name, features=features, confident=confident, items=items, **warning_fields(warnings)
    )
    context.succeed(result.model_dump(mode="json"))


DISCOVERY = JobKind(
    name="discovery",
    path="/v1/datasets/{name}/discover",
    request=JsonBody(DiscoveryRequest, required=False),
    result=Discovered,
    validate=validate_discovery,
    run=run_discovery,
    tag="labelling",
    operation="discover",
    description=(
        "Rows that are likely to belong to small, compact groups that no answer has met yet. It needs no model."
    ),
)


def _choose_columns(request: DiscoveryRequest, columns: list[str]) -> TrainingOptions:
    """The columns to search, as the training options that features are chosen by. They name no target."""
    settings = TrainingSettings(target="", features=request.features, ignore=request.ignore, seed=request.seed)
    return settings.to_options().resolve_column_lists(columns)


def _labels_by_row(answers: list[Answer]) -> dict[int, str | None]:
    """Each answered row's label. A row that was answered both with and without one keeps the label."""
    labels: dict[int, str | None] = {answer.row: None for answer in answers if answer.label is None}
    for answer in answers:
        if answer.label is not None:
            labels[answer.row] = answer.label
    return labels
