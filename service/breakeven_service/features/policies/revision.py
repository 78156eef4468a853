"""The content of a revision, and how a request's change turns the live revision into the next."""

from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy.orm import Session

from breakeven._base.serialisation import from_stored_json
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.regions import bands_of, model_threshold_of, threshold_of
from breakeven.decision.summary import summarise_policy
from breakeven.decision_log.entries import Exploration
from breakeven.errors import InvalidInput, pointer, read_warnings, warning_fields
from breakeven.model.scorer import find_score_for_probability
from breakeven.policy.solve import Solution, solve, with_baseline_actions
from breakeven.shapes import ScoreHead
from breakeven.tables.notation import notation_as_json
from breakeven_service.db.models import RevisionRow, VersionRow
from breakeven_service.features.policies import limited_keys
from breakeven_service.features.policies.changes import find_change_warnings, find_changes
from breakeven_service.features.policies.guards import (
    InputField,
    check_feedback_settings,
    check_same_classes,
    find_feedback_warnings,
    find_fold_scale_warnings,
)
from breakeven_service.features.policies.schemas import (
    Band,
    PolicyChange,
    PolicyReport,
    PolicySettings,
    PriorSource,
    Tracking,
    WholePolicy,
)
from breakeven_service.features.versions.operations import describe_version, find_version
from breakeven_service.features.versions.validation_data import VersionValidationData


@dataclass(frozen=True)
class RevisionContent:
    """A revision apart from its number and its author: its settings, and what they come to on its model version.

    It may be one that is stored, or one that is only proposed.
    """

    version: VersionRow
    settings: PolicySettings
    compiled_policy: CompiledPolicy
    report: PolicyReport

    @classmethod
    def from_row(cls, session: Session, row: RevisionRow) -> Self:
        """Reads a stored revision. Nothing is solved again, but one that was stored with no baseline is given it."""
        settings = PolicySettings.model_validate(row.settings)
        return cls(
            version=session.get_one(VersionRow, row.version_id),
            settings=settings,
            compiled_policy=with_baseline_actions(from_stored_json(row.rule, CompiledPolicy), settings.constraints),
            report=PolicyReport.model_validate(row.report),
        )

    def score_head(self, name: str, revision: int) -> ScoreHead:
        """What each JSON answer of the score route says of the revision."""
        return {
            "policy": name,
            "revision": revision,
            "model": self.settings.model,
            "version": self.settings.version,
            "training_prior": self.report.training_prior,
            "prior": self.report.prior,
        }

    def input_fields(self) -> dict[str, InputField]:
        """Each field of a record that the revision reads, by name.

        A feature may be absent if `absent_is_missing` allows it. What formulas, segments or the id read never may.
        """
        fields = {}
        for feature in self.version.details["features"]:
            may_be_absent = self.settings.absent_is_missing or feature.get("optional", False)
            fields[feature["name"]] = InputField(feature["type"], is_required=not may_be_absent)
        history = self.version.details.get("history")
        from_history = [] if history is None else [feature["name"] for feature in history["features"]]
        if history is not None:
            fields[history["time"]] = fields[history["time"]]._replace(is_required=True)
        for name, field_type in self.report.fields.items():
            if name not in from_history:
                fields[name] = InputField(field_type, is_required=True)
        for name in self.settings.id_fields():
            known_type = fields[name].type if name in fields else None
            fields[name] = InputField(known_type, is_required=True)
        return fields

    def exploration(self) -> Exploration | None:
        """The `explore` setting, with its actions as indices."""
        explore = self.settings.explore
        if explore is None:
            return None
        actions = self.compiled_policy.costs.actions
        return Exploration(actions.index(explore["from"]), actions.index(explore["to"]), explore["share"])

    def describe_changes(self, live: "RevisionContent | None", named_fields: set[str]) -> None:
        """Writes into the report how this differs from `live`. `named_fields` are the keys of the request."""
        report = self.report
        # A rollback copies an earlier revision, but not what that revision was told of its own change.
        outdated = {warning.detail for warning in find_change_warnings(report.changes, named_fields=set())}
        lasting = [warning for warning in read_warnings(report.model_dump()) if warning.detail not in outdated]
        report.changes = find_changes(None if live is None else live.settings, self.settings)
        report.warning_details = lasting + find_change_warnings(report.changes, named_fields)
        report.warnings = [warning.detail for warning in report.warning_details]


def apply_change(
    session: Session, live: RevisionContent | None, change: PolicyChange, *, is_limited: bool
) -> RevisionContent:
    """Works out what `live` becomes under `change`, and stores nothing. For a new policy, `live` is None.

    `is_limited` says that the result is for a key that is limited to some policies.
    """
    named_fields = change.model_fields_set
    values = _merge_settings(live, change)
    version = find_version(session, values["model"], _choose_version(live, change, values["model"]), in_body=True)
    if live is not None:
        check_same_classes(describe_version(live.version), describe_version(version))
    values["version"] = version.number
    values["tracking"] = _choose_tracking(values, named_fields)

    # A tracked prior stays until one is stated, even through a PUT, as long as tracking does.
    is_prior_tracked = False
    if live is not None and live.report.prior_source == "tracked" and "prior" not in named_fields:
        is_prior_tracked = True
        if values.get("track_prior") is not None:
            values["prior"] = live.settings.prior
    settings = PolicySettings.model_validate(values)

    validation_data = VersionValidationData(
        session, version, settings.evidence_dataset, at="/evidence_dataset", has_prior=settings.prior is not None
    )
    if is_limited:
        _check_reads_nothing_new(session, live, settings, validation_data)
    with limited_keys.hiding_cells(is_limited):
        if settings.evidence_dataset is not None:
            validation_data.sample()  # The dataset must be usable, whether or not these settings need it.
        solution = solve(
            settings.to_spec(), validation_data, pooled=is_limited and not _repeats_exactly(live, settings)
        )
    check_feedback_settings(settings, solution.chooser.compiled_policy)
    report = _build_report(settings, solution, validation_data, is_prior_tracked=is_prior_tracked)
    return RevisionContent(version, settings, solution.chooser.compiled_policy, report)


def _check_reads_nothing_new(
    session: Session, live: RevisionContent | None, settings: PolicySettings, validation_data: VersionValidationData
) -> None:
    live_settings = None
    live_columns = []
    if live is not None:
        live_settings = live.settings
        live_columns = VersionValidationData(session, live.version, live.settings.evidence_dataset).column_names
    limited_keys.check_reads_nothing_new(
        session, settings, validation_data, live=live_settings, live_columns=live_columns
    )


def _repeats_exactly(live: RevisionContent | None, settings: PolicySettings) -> bool:
    """Whether solving `settings` on rows that are not pooled would show only what the live revision shows."""
    if live is None or limited_keys.was_pooled(live.report):
        return False
    if not live.settings.constraints and Chooser(live.compiled_policy).has_fixed_costs:
        return False  # Its warnings may be from pooled rows, and nothing says so.
    return limited_keys.asks_nothing_new(live.settings, settings)


def _merge_settings(live: RevisionContent | None, change: PolicyChange) -> dict[str, Any]:
    """The change's values over those that it keeps from `live`. A setting that it resets is left out."""
    values = {}
    if live is not None and not isinstance(change, WholePolicy):
        values = live.settings.model_dump(exclude=change.model_fields_set)
    values |= change.model_dump(include=set(PolicySettings.model_fields), exclude_none=True)
    for name in ("model", "costs"):
        if name not in values:
            raise InvalidInput(
                "invalid_input",
                f"{name} has no default to reset to.",
                remedy="Give a value.",
                parts={"setting": name},
                at=pointer(name),
            )
    return values


def _choose_version(live: RevisionContent | None, change: PolicyChange, model: str) -> int | None:
    """The version to pin, or None for the latest. Only a new policy, another model or a stated version moves a pin."""
    if change.version == "latest":
        return None
    if change.version is not None:
        return change.version
    if live is not None and live.settings.model == model:
        return live.settings.version
    return None


def _choose_tracking(values: dict[str, Any], named_fields: set[str]) -> Tracking | None:
    """Naming `track_prior` turns tracking on. Stating a prior without it pauses tracking."""
    if values.get("track_prior") is None:
        return None
    if "track_prior" in named_fields:
        return "on"
    if "prior" in named_fields:
        return "paused"
    unchanged: Tracking | None = values["tracking"]
    return unchanged


def _build_report(
    settings: PolicySettings, solution: Solution, validation_data: VersionValidationData, *, is_prior_tracked: bool
) -> PolicyReport:
    version = validation_data.version
    chooser = solution.chooser

    prior_source: PriorSource
    if settings.prior:
        prior = settings.prior
        prior_source = "tracked" if is_prior_tracked else "stated"
    elif version.settings.prior:
        prior = version.settings.prior
        prior_source = "version"
    else:
        prior = version.training_prior
        prior_source = "training_data"

    model_threshold = model_threshold_of(chooser)
    score_threshold = None
    if model_threshold and version.settings.score_column is not None:
        score_threshold = find_score_for_probability(validation_data.scorer(), model_threshold)

    warnings = [
        *solution.warnings,
        *find_feedback_warnings(settings),
        *find_fold_scale_warnings(settings, validation_data.version_row),
    ]
    return PolicyReport(
        prior=prior,
        prior_source=prior_source,
        training_prior=version.training_prior,
        classes=version.classes,
        positive=version.positive,
        actions=list(chooser.compiled_policy.costs.actions),
        summary=summarise_policy(chooser),
        threshold=threshold_of(chooser),
        model_threshold=model_threshold,
        score_threshold=score_threshold,
        bands=_build_bands(chooser),
        constraint_results=solution.constraints,
        fields={field.name: field.type for field in chooser.compiled_policy.fields},
        field_notations={
            field.name: notation_as_json(field.notation)
            for field in chooser.compiled_policy.fields
            if field.notation is not None
        },
        **warning_fields(warnings),
    )


def _build_bands(chooser: Chooser) -> list[Band] | None:
    """None where costs vary by record, and for two actions, which the threshold describes."""
    if len(chooser.compiled_policy.costs.actions) <= 2:
        return None
    bands = bands_of(chooser)
    if bands is None:
        return None
    return [Band(action=band.action, low=band.low, high=band.high) for band in bands]
