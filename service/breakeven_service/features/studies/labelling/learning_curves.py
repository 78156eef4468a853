"""The job that measures how cost falls with more labelled rows, and says which rows a budget should buy."""

from dataclasses import asdict, replace
from typing import Any

from sqlalchemy.orm import Session

from breakeven._base.deadline import Deadline
from breakeven.decision.costs import build_cost_matrix
from breakeven.errors import Notice, warning_fields
from breakeven.policy.spec import PolicySpec
from breakeven.studies.labelling.prices import label_prices
from breakeven_service.features.datasets.job_dataset import load_job_dataset
from breakeven_service.features.studies.labelling.checks import find_live_policy
from breakeven_service.features.studies.labelling.schemas import Curves, CurvesRequest, StudyRequest
from breakeven_service.features.versions.operations import describe_version
from breakeven_service.features.versions.schemas import TrainingSettings, Version
from breakeven_service.features.versions.training import check_settings
from breakeven_service.jobs.context import JobContext
from breakeven_service.jobs.kind import JobKind, JsonBody
from breakeven_service.jobs.operations import NewJob

# The training settings that the policy's version gives, unless the request states them.
_INHERITED_SETTINGS = {
    "dataset",
    "target",
    "positive",
    "prior",
    "features",
    "ignore",
    "group",
    "time",
    "validation",
    "outcome_delay_days",
    "labels_as_of",
    "weight",
    "chosen",
    "history",
}
_COLUMN_CHOICES = {"features", "ignore"}


def validate_learning_curves(session: Session, request: CurvesRequest) -> NewJob:
    """Completes the request from its policy, if it names one, so that later changes there do not reach the job.

    The stored request has the training settings under "settings", and under "terms" the fields of a `PolicySpec`, or
    null if there are no costs.
    """
    stored_request = request.model_dump(include={"policy", "budget", "label_cost", "budget_seconds"})
    settings_fields = request.model_dump(include=_INHERITED_SETTINGS | {"seed"}, exclude_none=True)
    spec_fields = request.model_dump(include={"costs", "prior"}, exclude_none=True)
    if request.policy is not None:
        live = find_live_policy(session, request.policy)
        settings_fields = _inherit_settings(settings_fields, describe_version(live.version))
        spec_fields = live.settings.model_dump(include={"costs", "prior", "cost_fields", "catches"}) | spec_fields
        stored_request["cost_unit"] = live.settings.cost_unit
        stored_request["has_constraints"] = bool(live.settings.constraints)
    has_costs = "costs" in spec_fields

    # Each of these raises if its part of the request does not suit the dataset.
    settings = TrainingSettings(**settings_fields)
    checked = check_settings(session, settings, needed_for="learning curves, unless a policy gives it")
    label_prices(request.label_cost, checked.classes)
    if has_costs:
        build_cost_matrix(spec_fields["costs"], checked.classes)

    stored_request["settings"] = settings.model_dump()
    stored_request["terms"] = spec_fields if has_costs else None
    return NewJob(stored_request, dataset=checked.dataset)


def run_learning_curves(context: JobContext) -> None:
    from breakeven.studies.labelling.curves import LabellingBudget, learning_curves

    context.report_progress(0.0, "reading the dataset")
    stored_request = context.job.request
    deadline = Deadline(StudyRequest.from_stored(stored_request).budget_seconds, context.report_progress)
    dataset = load_job_dataset(context)
    options = TrainingSettings(**stored_request["settings"]).to_options(dataset.uploaded_at)
    spec = None if stored_request["terms"] is None else PolicySpec(**stored_request["terms"])
    offer = LabellingBudget(label_cost=stored_request["label_cost"], budget=stored_request["budget"])

    with context.cores() as cores:
        curves = learning_curves(dataset.table, options, spec, offer, deadline, cores=cores)
    if stored_request.get("has_constraints"):
        caveat = Notice("constraints_ignored", "These costs are without the policy's constraints.")
        curves = replace(curves, **warning_fields([*curves.warning_details, caveat]))
    # These two fields are what `Curves` adds to the library's result.
    context.succeed(asdict(curves) | {"dataset": dataset.name, "cost_unit": stored_request.get("cost_unit")})


LEARNING_CURVES = JobKind(
    name="learning-curves",
    path="/v1/learning-curves",
    request=JsonBody(CurvesRequest),
    result=Curves,
    validate=validate_learning_curves,
    run=run_learning_curves,
    tag="labelling",
    operation="learning_curves",
    description="Is more data worth buying? Cost by the rows of each class, and the class mix for a labelling budget.",
)


def _inherit_settings(requested: dict[str, Any], version: Version) -> dict[str, Any]:
    """The version's training settings, changed by those that the request states."""
    names = _INHERITED_SETTINGS
    if not _COLUMN_CHOICES.isdisjoint(requested):
        names = names - _COLUMN_CHOICES  # these are two ways to choose the columns, so stating either replaces both
    if requested.get("dataset") not in (None, version.settings.dataset):
        names = names - {"labels_as_of"}
    inherited = version.settings.model_dump(include=names)
    inherited["positive"] = version.positive
    if version.history is not None:
        inherited["history"] = version.history.model_dump(include={"keys", "amounts"})
    return inherited | requested
