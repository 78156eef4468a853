"""Evaluates policies, proposed changes and model versions on labelled rows. Nothing here writes."""

from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy.orm import Session

from breakeven.decision.chooser import Chooser
from breakeven.errors import Conflict, Notice, warning_fields
from breakeven.evaluation.reports import ScoredPolicy, compare, evaluate
from breakeven.evaluation.sample import Sample
from breakeven.evaluation.sensitivity import analyse_sensitivity, find_best_versions
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from breakeven_service.db.database import Database
from breakeven_service.db.models import VersionRow
from breakeven_service.features.decisions.log import wait_for_span
from breakeven_service.features.evaluation.rows import EvaluationRows
from breakeven_service.features.evaluation.schemas import (
    MAX_HULL_VERSIONS,
    OBSERVED,
    Evaluation,
    Hull,
    HullRequest,
    PolicyEvaluationRequest,
    Preview,
    PreviewRequest,
    Sensitivity,
    SensitivityRequest,
    VersionEvaluationRequest,
)
from breakeven_service.features.policies import guards
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.policies.revision import RevisionContent, apply_change
from breakeven_service.features.versions.common_rows import load_common_rows
from breakeven_service.features.versions.operations import describe_version, find_newest_versions, find_version
from breakeven_service.features.versions.validation_data import VersionValidationData

_WithPrior = TypeVar("_WithPrior", PreviewRequest, VersionEvaluationRequest)


def preview_change(database: Database, name: str, request: PreviewRequest, *, is_limited: bool) -> Preview:
    """Compares the live revision with the one that the request, as a PATCH, would make."""
    if request.decisions is not None:
        wait_for_span(database, request.decisions)
    change = _without_observed_prior(request)
    with database.read() as session:
        live = RevisionContent.from_row(session, find_revision(session, name))
        proposed = apply_change(session, live, change, is_limited=is_limited)
        rows = EvaluationRows.of_policy(session, name, [proposed, live], request, is_limited=is_limited)
    if request.prior == OBSERVED:
        rows = rows.as_observed()
    proposed.describe_changes(live, change.model_fields_set)
    proposed_sample, live_sample = rows.samples
    chooser = Chooser(proposed.compiled_policy)
    comparison = compare(
        ScoredPolicy(live_sample, Chooser(live.compiled_policy)),
        ScoredPolicy(proposed_sample, chooser),
        renamed=request.current_actions_as,
        with_charts=request.charts,
        grouping=rows.grouping,
    )
    selection, prior_warnings = rows.describe(chooser, proposed.version, costed_prior=comparison.prior)
    warnings = [*proposed.report.warning_details, *comparison.warning_details, *prior_warnings]
    try:
        guards.check_no_new_fields(live.input_fields(), proposed.input_fields())
    except Conflict as refusal:
        warnings.append(Notice(refusal.code, refusal.cause, remedy=refusal.remedy, parts=refusal.parts))
    figures: dict[str, Any] = {**vars(comparison), **warning_fields(dict.fromkeys(warnings))}
    return Preview(**figures, selection=selection, by=rows.by, policy=proposed.report)


def evaluate_policy(database: Database, name: str, request: PolicyEvaluationRequest, *, is_limited: bool) -> Evaluation:
    """Evaluates a policy's live revision. The request's prior weights the rows, and changes no decision."""
    if request.decisions is not None:
        wait_for_span(database, request.decisions)
    with database.read() as session:
        live = RevisionContent.from_row(session, find_revision(session, name))
        rows = EvaluationRows.of_policy(session, name, [live], request, is_limited=is_limited)
    if isinstance(request.prior, str):
        rows = rows.as_observed()
    elif request.prior is not None:
        rows = rows.weighted_to(request.prior, live.compiled_policy.classes)
    return _evaluate_rows(rows, Chooser(live.compiled_policy), live.version, beta=request.beta)


def evaluate_version(database: Database, name: str, number: int, request: VersionEvaluationRequest) -> Evaluation:
    """Evaluates a model version under the request's own costs and prior."""
    with database.read() as session:
        version = find_version(session, name, number)
        validation_data = VersionValidationData(session, version, request.dataset, target=request.target)
        chooser = build_chooser_without_policy(_without_observed_prior(request), validation_data)
        fields = [field.name for field in chooser.compiled_policy.fields]
        has_prior = request.prior is not None or validation_data.version.settings.prior is not None
        rows = EvaluationRows.of_dataset(session, [version], request, fields=fields, has_prior=has_prior)
    if request.prior == OBSERVED:
        rows = rows.as_observed()
    return _evaluate_rows(rows, chooser, version, beta=request.beta)


def _evaluate_rows(rows: EvaluationRows, chooser: Chooser, version: VersionRow, *, beta: float) -> Evaluation:
    evaluation = evaluate(rows.samples[0], chooser, beta=beta, grouping=rows.grouping)
    selection, prior_warnings = rows.describe(chooser, version, costed_prior=evaluation.prior)
    figures: dict[str, Any] = {**vars(evaluation), **warning_fields([*evaluation.warning_details, *prior_warnings])}
    return Evaluation(**figures, selection=selection, by=rows.by)


def _without_observed_prior(request: _WithPrior) -> _WithPrior:
    """The request as if it did not name a prior, where that is `observed`, which no policy can hold."""
    if request.prior != OBSERVED:
        return request
    change = request.model_copy(update={"prior": None})
    change.model_fields_set.discard("prior")
    return change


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
        [sample], selection = validation_data.select_rows()
    calibrated_prior = validation_data.version.training_prior
    if request.priors is not None:
        priors = list(dict.fromkeys(request.priors))  # each once, in order
    elif request.dataset is None or validation_data.version.settings.prior is not None:
        priors = [float(validation_data.default_priors[-1])]
    else:
        # As in an evaluation, the rows are costed as they are, and the probabilities are not shifted.
        calibrated_prior = sample.observed_prior
        priors = [calibrated_prior]
    points, regrets = analyse_sensitivity(sample, calibrated_prior, request.ratios, priors)
    return Sensitivity(
        rows=len(sample.rows),
        observed_prior=sample.observed_prior,
        selection=selection,
        points=points,
        regret=regrets,
        **warning_fields(sample.warnings),
    )


def build_model_hull(database: Database, name: str, request: HullRequest) -> Hull:
    """The ROC convex hull over several versions of a model, on rows that are fair to all of them."""
    with database.read() as session:
        versions = _find_hull_versions(session, name, request.versions)
        common = load_common_rows(session, versions, request.dataset, target=request.target)
    samples, selection = common.selected
    newest = common.data
    samples[0].check_classes(newest.classes)
    prior = samples[0].observed_prior
    if isinstance(request.prior, float):
        prior = request.prior
    elif request.prior is None and (common.follows_prior or newest.version.settings.prior is not None):
        prior = float(newest.default_priors[-1])
    samples_by_version = {version.number: sample for version, sample in zip(versions, samples, strict=True)}
    hull, ranges = find_best_versions(samples_by_version, prior)
    return Hull(
        rows=len(samples[0].rows),
        prior=prior,
        observed_prior=samples[0].observed_prior,
        selection=selection,
        versions=sorted(samples_by_version),
        ranges=ranges,
        hull=hull,
        **warning_fields(_name_versions_in_warnings(samples_by_version)),
    )


def _name_versions_in_warnings(samples_by_version: dict[int, Sample]) -> list[Notice]:
    """Each sample's warnings. One that all of several versions share is given once, and names none."""
    warnings = []
    for number, sample in samples_by_version.items():
        for warning in sample.warnings:
            if len(samples_by_version) == 1 or any(
                warning not in each.warnings for each in samples_by_version.values()
            ):
                warning = replace(
                    warning, cause=f"Version {number}: {warning.cause}", parts=warning.parts | {"version": number}
                )
            warnings.append(warning)
    return list(dict.fromkeys(warnings))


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
