"""A revision before it has a number: its settings, and what they come to on its version."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec
from sqlalchemy.orm import Session

from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.regions import bands_of, model_threshold_of, threshold_of
from breakeven.decision.summary import summary_of
from breakeven.decision_log.entries import Exploration
from breakeven.errors import InvalidInput, pointer
from breakeven.model.scorer import score_reaching
from breakeven.policy.solve import solve
from breakeven.shapes import ScoreHead
from breakeven_service.db.models import RevisionRow, VersionRow
from breakeven_service.features.policies import guards
from breakeven_service.features.policies.schemas import Band, PolicyChange, PolicyReport, PolicySettings, WholePolicy
from breakeven_service.features.versions.operations import find_version, version_view
from breakeven_service.features.versions.validation_data import VersionValidationData


@dataclass(frozen=True)
class Draft:
    version: VersionRow
    settings: PolicySettings
    rule: CompiledPolicy
    report: PolicyReport

    @classmethod
    def of(cls, session: Session, row: RevisionRow) -> Self:
        version = session.get_one(VersionRow, row.version_id)
        return cls(
            version,
            PolicySettings(**row.settings),
            msgspec.convert(row.rule, CompiledPolicy),
            PolicyReport(**row.report),
        )

    @classmethod
    def solved(cls, settings: PolicySettings, basis: VersionValidationData, *, is_tracked: bool) -> Self:
        solution, version = solve(settings.to_spec(), basis), basis.version
        guards.check_feedback(settings, solution.chooser.rule)
        source: Any = "tracked" if is_tracked else "stated"
        chooser, default = solution.chooser, version.settings.prior
        cut, bands = model_threshold_of(chooser), bands_of(chooser) if len(chooser.prices) > 2 else None
        has_own_scale = cut is not None and version.settings.score_column is not None
        report = PolicyReport(
            prior=settings.prior or default or version.training_prior,
            prior_source=source if settings.prior else "version" if default else "training_data",
            training_prior=version.training_prior,
            classes=version.classes,
            positive=version.positive,
            actions=list(chooser.rule.costs.actions),
            summary=summary_of(chooser),
            threshold=threshold_of(chooser),
            model_threshold=cut,
            score_threshold=score_reaching(basis.scorer(), cut) if cut and has_own_scale else None,
            bands=bands and [Band(**band._asdict()) for band in bands],
            constraint_results=solution.constraints,
            fields={field.name: field.type for field in chooser.rule.fields},
            warnings=solution.warnings + guards.feedback_warnings(settings),
        )
        return cls(basis.row, settings, chooser.rule, report)

    def head(self, name: str, revision: int) -> ScoreHead:
        """What each JSON answer says of the revision."""
        return {
            "policy": name,
            "revision": revision,
            "model": self.settings.model,
            "version": self.settings.version,
            "training_prior": self.report.training_prior,
            "prior": self.report.prior,
        }

    def needs(self) -> guards.Needs:
        is_required = not self.settings.absent_is_missing
        features = {each["name"]: (each["type"], is_required) for each in self.version.details["features"]}
        needs: guards.Needs = features | {name: (kind, True) for name, kind in self.report.fields.items()}
        return needs | {name: (needs.get(name, (None,))[0], True) for name in self.settings.id_fields()}

    def exploration(self) -> Exploration | None:
        explore, actions = self.settings.explore, self.rule.costs.actions
        return (
            None
            if explore is None
            else Exploration(actions.index(explore["from"]), actions.index(explore["to"]), explore["share"])
        )

    def describe_changes(self, live: "Draft | None", named: set[str]) -> None:
        """`named` are the fields that the request named."""
        self.report.changes = guards.changes_between(live.settings if live else None, self.settings)
        lasting = [warning for warning in self.report.warnings if not warning.startswith(guards.OF_A_CHANGE)]
        self.report.warnings = lasting + guards.change_warnings(self.report.changes, named)


def changed(session: Session, live: Draft | None, change: PolicyChange) -> Draft:
    """What `live` becomes. Only a new policy, another model or a stated version moves the pin."""
    named = change.model_fields_set
    kept = {} if live is None or isinstance(change, WholePolicy) else live.settings.model_dump(exclude=named)
    fields: dict[str, Any] = kept | change.model_dump(include=set(PolicySettings.model_fields), exclude_none=True)
    for field in ("model", "costs"):
        if field not in fields:
            raise InvalidInput("invalid_input", f"{field} has no default to reset to. Give a value.", at=pointer(field))
    number = None if change.version == "latest" else change.version
    if change.version is None and live is not None and live.settings.model == fields["model"]:
        number = live.settings.version
    version = find_version(session, fields["model"], number, in_body=True)
    if live is not None:
        guards.check_same_classes(version_view(live.version), version_view(version))
    settings = PolicySettings(**fields | {"version": version.number, "tracking": _tracking(fields, named)})
    # A tracked prior stays until one is stated, even through a PUT, as long as tracking does.
    is_tracked = live is not None and live.report.prior_source == "tracked" and "prior" not in named
    if live is not None and is_tracked and settings.track_prior is not None:
        settings = settings.model_copy(update={"prior": live.settings.prior})
    basis = VersionValidationData(session, version, settings.evidence_dataset, at="/evidence_dataset")
    if settings.evidence_dataset is not None:
        basis.sample()  # it must be usable, whether or not these settings need it
    return Draft.solved(settings, basis, is_tracked=is_tracked)


def _tracking(fields: dict[str, Any], named: set[str]) -> str | None:
    if fields.get("track_prior") is None:
        return None
    return "on" if "track_prior" in named else "paused" if "prior" in named else fields["tracking"]
