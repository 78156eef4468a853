from dataclasses import replace

from pydantic import BaseModel
from sqlalchemy.orm import Session

from breakeven.decision.chooser import Chooser
from breakeven.errors import Conflict
from breakeven.evaluation.reports import Evaluation, compare, evaluate
from breakeven.evaluation.sample import Sample
from breakeven.evaluation.sensitivity import best_versions, sensitivity
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from breakeven_service.db.database import Database
from breakeven_service.features.evaluation.schemas import (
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
from breakeven_service.features.outcomes.past_decisions import samples_of_decisions
from breakeven_service.features.policies import guards
from breakeven_service.features.policies.draft import Draft, changed
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.versions.operations import find_version, newest_versions, version_view
from breakeven_service.features.versions.validation_data import VersionValidationData, common_samples


def preview_change(database: Database, name: str, request: PreviewRequest) -> Preview:
    with database.read() as session:
        live = Draft.of(session, find_revision(session, name))
        draft = changed(session, live, request)
        proposed, current = _samples(session, name, [draft, live], request)
    draft.describe_changes(live, request.model_fields_set)
    comparison = compare(
        (current, Chooser(live.rule)),
        (proposed, Chooser(draft.rule)),
        renamed=request.current_actions_as,
        with_charts=request.charts,
    )
    warnings = [*draft.report.warnings, *comparison.warnings]
    try:
        guards.check_no_new_fields(live.needs(), draft.needs())
    except Conflict as refusal:
        warnings.append(refusal.detail)
    return Preview(**vars(replace(comparison, warnings=list(dict.fromkeys(warnings)))), policy=draft.report)


def evaluate_policy(database: Database, name: str, request: PolicyEvaluationRequest) -> Evaluation:
    with database.read() as session:
        live = Draft.of(session, find_revision(session, name))
        [sample] = _samples(session, name, [live], request)
    return evaluate(sample, Chooser(live.rule), beta=request.beta)


def evaluate_version(database: Database, name: str, number: int, request: VersionEvaluationRequest) -> Evaluation:
    with database.read() as session:
        basis = VersionValidationData(
            session, find_version(session, name, number), request.dataset, target=request.target
        )
        chooser = chooser_without_policy(request, basis)
        sample = basis.sample([field.name for field in chooser.rule.fields])
    return evaluate(sample, chooser, beta=request.beta)


def chooser_without_policy(request: BaseModel, basis: VersionValidationData) -> Chooser:
    """By the request's `costs` and `prior`. With no costs, it flags above the prior."""
    stated = request.model_dump(include={"costs", "prior"}, exclude_none=True)
    terms = PolicySpec(costs=stated.get("costs", {"ratio": 1.0}), prior=stated.get("prior"))
    chooser = solve(terms, basis).chooser
    if "costs" in stated:
        return chooser
    return solve(replace(terms, costs={"threshold": chooser.rule.priors[-1]}), basis).chooser


def version_sensitivity(database: Database, name: str, number: int, request: SensitivityRequest) -> Sensitivity:
    with database.read() as session:
        basis = VersionValidationData(
            session, find_version(session, name, number), request.dataset, target=request.target
        )
        sample = basis.sample()
    sample.check_classes(basis.classes)
    priors = dict.fromkeys(request.priors or [float(basis.default_priors[-1])])
    points, regret = sensitivity(sample, basis.version.training_prior, request.ratios, list(priors))
    return Sensitivity(rows=len(sample.rows), points=points, regret=regret, warnings=list(sample.warnings))


def model_hull(database: Database, name: str, request: HullRequest) -> Hull:
    with database.read() as session:
        numbers = sorted(set(request.versions or ()), reverse=True)
        rows = [find_version(session, name, number, in_body=True) for number in numbers]
        newest = VersionValidationData(session, rows[0] if rows else find_version(session, name, None))
        for row in rows:
            guards.check_same_classes(newest.version, version_view(row))
        alike = (
            row for row in newest_versions(session, name, 10) if guards.same_classes(newest.version, version_view(row))
        )
        rows = rows or list(alike)
        samples = common_samples(session, rows, request.dataset, target=request.target)
    samples[0].check_classes(newest.classes)
    prior = request.prior or float(newest.default_priors[-1])
    hull, ranges = best_versions({row.number: sample for row, sample in zip(rows, samples, strict=True)}, prior)
    return Hull(
        rows=len(samples[0].rows),
        prior=prior,
        versions=sorted(row.number for row in rows),
        ranges=ranges,
        hull=hull,
        warnings=[
            f"Version {row.number}: {each}"
            for row, sample in zip(rows, samples, strict=True)
            for each in sample.warnings
        ],
    )


def _samples(session: Session, name: str, drafts: list[Draft], request: PolicyRows) -> list[Sample]:
    if request.decisions is not None:
        return samples_of_decisions(session, name, drafts, request.decisions)
    dataset = request.dataset or next(filter(None, (draft.settings.evidence_dataset for draft in drafts)), None)
    names = {field for draft in drafts for field in draft.report.fields}
    return common_samples(session, [draft.version for draft in drafts], dataset, target=request.target, names=names)
