"""Evaluates policies, proposed changes and model versions on labelled rows. Nothing here writes."""

from dataclasses import replace

from pydantic import BaseModel
from sqlalchemy.orm import Session

from breakeven.decision.chooser import Chooser
from breakeven.errors import Conflict, Notice, warning_fields
from breakeven.evaluation.pooling import pool_samples
from breakeven.evaluation.reports import Evaluation, ScoredPolicy, compare, evaluate
from breakeven.evaluation.sample import Sample
from breakeven.evaluation.sensitivity import analyse_sensitivity, find_best_versions
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from breakeven_service.db.database import Database
from breakeven_service.db.models import VersionRow
from breakeven_service.features.decisions.log import wait_for_span
from breakeven_service.features.evaluation.decision_samples import build_decision_samples
from breakeven_service.features.evaluation.schemas import (
    MAX_HULL_VERSIONS,
    Hull,
    HullRequest,
    PolicyEvaluationRequest,
    PolicyRows,
    Preview,
    PreviewRequest,
    Sensitivity,
    SensitivityRequest,
    VersionEvaluationRequest,
)
from breakeven_service.features.policies import guards
from breakeven_service.features.policies.limited_keys import hiding_cells
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.policies.revision import RevisionContent, apply_change
from breakeven_service.features.versions.operations import describe_version, find_newest_versions, find_version
from breakeven_service.features.versions.validation_data import VersionValidationData, load_common_samples


def preview_change(database: Database, name: str, request: PreviewRequest, *, is_limited: bool) -> Preview:
    """Compares the live revision with the one that the request, as a PATCH, would make."""
    if request.decisions is not None:
        wait_for_span(database, request.decisions)
    with database.read() as session:
        live = RevisionContent.from_row(session, find_revision(session, name))
        proposed = apply_change(session, live, request, is_limited=is_limited)
        proposed_sample, live_sample = _load_samples(session, name, [proposed, live], request, is_limited=is_limited)
    proposed.describe_changes(live, request.model_fields_set)
    comparison = compare(
        ScoredPolicy(live_sample, Chooser(live.compiled_policy)),
        ScoredPolicy(proposed_sample, Chooser(proposed.compiled_policy)),
        renamed=request.current_actions_as,
        with_charts=request.charts,
    )
    warnings = [*proposed.report.warning_details, *comparison.warning_details]
    try:
        guards.check_no_new_fields(live.input_fields(), proposed.input_fields())
    except Conflict as refusal:
        warnings.append(Notice(refusal.code, refusal.cause, remedy=refusal.remedy, parts=refusal.parts))
    distinct_warnings = list(dict.fromkeys(warnings))
    return Preview(
        rows=comparison.rows,
        current=comparison.current,
        proposed=comparison.proposed,
        changed_share=comparison.changed_share,
        cost_change_per_record=comparison.cost_change_per_record,
        intervals=comparison.intervals,
        charts=comparison.charts,
        **warning_fields(distinct_warnings),
        policy=proposed.report,
    )


def evaluate_policy(database: Database, name: str, request: PolicyEvaluationRequest, *, is_limited: bool) -> Evaluation:
    """Evaluates a policy's live revision."""
    if request.decisions is not None:
        wait_for_span(database, request.decisions)
    with database.read() as session:
        live = RevisionContent.from_row(session, find_revision(session, name))
        [sample] = _load_samples(session, name, [live], request, is_limited=is_limited)
    return evaluate(sample, Chooser(live.compiled_policy), beta=request.beta)


def evaluate_version(database: Database, name: str, number: int, request: VersionEvaluationRequest) -> Evaluation:
    """Evaluates a model version under the request's own costs and prior."""
    with database.read() as session:
        version = find_version(session, name, number)
        validation_data = VersionValidationData(session, version, request.dataset, target=request.target)
        chooser = build_chooser_without_policy(request, validation_data)
        sample = validation_data.sample([field.name for field in chooser.compiled_policy.fields])
    return evaluate(sample, chooser, beta=request.beta)


def build_chooser_without_policy(request: BaseModel, validation_data: VersionValidationData) -> Chooser:
    """Solves the `costs` and `prior` of a request that names no policy. With no costs, it flags above the prior."""
    settings = request.model_dump(include={"costs", "prior"}, exclude_none=True)
    if "costs" in settings:
        return solve(PolicySpec(**settings), validation_data).chooser
    # Solving with any costs shows what the positive class's prior comes to, and that is then the threshold.
    spec = PolicySpec(costs={"ratio": 1.0}, prior=settings.get("prior"))
    positive_prior = solve(spec, validation_data).chooser.compiled_policy.priors[-1]
    return solve(replace(spec, costs={"threshold": positive_prior}), validation_data).chooser


def analyse_version_sensitivity(database: Database, name: str, number: int, request: SensitivityRequest) -> Sensitivity:
    """How a version does at each of the request's cost ratios and priors."""
    with database.read() as session:
        version = find_version(session, name, number)
        validation_data = VersionValidationData(session, version, request.dataset, target=request.target)
        sample = validation_data.sample()
    sample.check_classes(validation_data.classes)
    if request.priors is None:
        priors = [float(validation_data.default_priors[-1])]
    else:
        priors = list(dict.fromkeys(request.priors))  # each once, in order
    points, regrets = analyse_sensitivity(sample, validation_data.version.training_prior, request.ratios, priors)
    return Sensitivity(rows=len(sample.rows), points=points, regret=regrets, **warning_fields(sample.warnings))


def build_model_hull(database: Database, name: str, request: HullRequest) -> Hull:
    """The ROC convex hull over several versions of a model, on the rows that all of them have held out."""
    with database.read() as session:
        versions = _find_hull_versions(session, name, request.versions)
        newest = VersionValidationData(session, versions[0])
        samples = load_common_samples(session, versions, request.dataset, target=request.target)
    samples[0].check_classes(newest.classes)
    prior = float(newest.default_priors[-1]) if request.prior is None else request.prior
    samples_by_version = {version.number: sample for version, sample in zip(versions, samples, strict=True)}
    hull, ranges = find_best_versions(samples_by_version, prior)
    warnings = []
    for number, sample in samples_by_version.items():
        for warning in sample.warnings:
            cause = f"Version {number}: {warning.cause}"
            warnings.append(replace(warning, cause=cause, parts=warning.parts | {"version": number}))
    return Hull(
        rows=len(samples[0].rows),
        prior=prior,
        versions=sorted(samples_by_version),
        ranges=ranges,
        hull=hull,
        **warning_fields(warnings),
    )


def _find_hull_versions(session: Session, name: str, numbers: list[int] | None) -> list[VersionRow]:
    """The versions to compare, newest first. All have the classes of the newest.

    With no `numbers`, they are the model's newest versions, less any with other classes.
    """
    if numbers is None:
        newest = describe_version(find_version(session, name, None))
        candidates = find_newest_versions(session, name, MAX_HULL_VERSIONS)
        return [version for version in candidates if guards.have_same_classes(newest, describe_version(version))]
    versions = [find_version(session, name, number, in_body=True) for number in sorted(set(numbers), reverse=True)]
    newest = describe_version(versions[0])
    for version in versions:
        guards.check_same_classes(newest, describe_version(version))
    return versions


def _load_samples(
    session: Session, name: str, drafts: list[RevisionContent], request: PolicyRows, *, is_limited: bool
) -> list[Sample]:
    """The same labelled rows, as scored by the version of each draft.

    For a limited key a dataset's rows are pooled. Its policy's own decisions are not, because it may read those.
    """
    if request.decisions is not None:
        return build_decision_samples(session, name, drafts, request.decisions, finds_training_rows=not is_limited)
    field_names: set[str] = set()
    for draft in drafts:
        field_names.update(draft.report.fields)
    versions = [draft.version for draft in drafts]
    dataset = _choose_dataset(request, drafts)
    with hiding_cells(is_limited):
        samples = load_common_samples(session, versions, dataset, target=request.target, column_names=field_names)
        if is_limited:
            return pool_samples(samples, [Chooser(draft.compiled_policy) for draft in drafts])
    return samples


def _choose_dataset(request: PolicyRows, drafts: list[RevisionContent]) -> str | None:
    """The request's dataset, or else the first `evidence_dataset`. None stands for the versions' held-out rows."""
    if request.dataset is not None:
        return request.dataset
    for draft in drafts:
        if draft.settings.evidence_dataset is not None:
            return draft.settings.evidence_dataset
    return None
