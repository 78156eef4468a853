"""The checks that a revision must pass before it follows another."""

from typing import NamedTuple

from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.errors import Conflict, Fault, InvalidInput, Notice, PreconditionFailed, clip, pointer, quote, quote_all
from breakeven.policy.solve import check_action
from breakeven.tables.labels import class_index
from breakeven.tables.options import STRING_TYPES
from breakeven.tables.spelling import key_of
from breakeven_service.db.models import VersionRow
from breakeven_service.features.policies.schemas import PolicySettings
from breakeven_service.features.versions.schemas import StoredDetails, Version

_FAULTS_IN_MESSAGE = 10


class InputField(NamedTuple):
    """A field of a record that a revision reads. `type` is None for one that is only part of the id."""

    type: str | None
    is_required: bool


def format_etag(revision: int) -> str:
    """The ETag of a policy that is at this revision."""
    return f'"{revision}"'


def check_conditions(revision: int | None, *, if_match: str | None, if_none_match: str | None) -> None:
    """Holds a request's conditional headers against the live `revision`, which is None if there is no such policy."""
    if if_match is not None and not _matches_revision(if_match, revision):
        state = "does not exist" if revision is None else f"is at revision {revision}"
        raise PreconditionFailed(
            "stale_revision",
            f"If-Match has {quote(if_match)}, and the policy {state}.",
            remedy="Read it again, then retry.",
            parts={"value": clip(if_match), "revision": revision},
        )
    if if_none_match is not None and _matches_revision(if_none_match, revision):
        raise PreconditionFailed(
            "policy_exists", "A policy has that name.", remedy="Choose another, or change that policy."
        )


def _matches_revision(header: str, revision: int | None) -> bool:
    """Whether a list of ETags names the revision. Weak tags count, and so do tags with no quotes."""
    if revision is None:
        return False
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
    return "*" in tags or str(revision) in tags


def have_same_classes(first: Version, second: Version) -> bool:
    """Whether two versions have the same classes and the same positive one, however those are spelled."""
    first_keys = {key_of(label) for label in first.classes}
    second_keys = {key_of(label) for label in second.classes}
    return first_keys == second_keys and key_of(first.positive) == key_of(second.positive)


def check_same_classes(before: Version, after: Version) -> None:
    """Refuses to move a policy to a version with other classes."""
    if have_same_classes(before, after):
        return
    raise InvalidInput(
        "classes_differ",
        f"Version {after.version} of {quote(after.model)} looks for {quote(after.positive)} among "
        f"{quote_all(after.classes)}, and this policy for {quote(before.positive)} among {quote_all(before.classes)}.",
        remedy="Its costs and prior would change their meaning: make a new policy.",
        parts={"model": after.model, "version": after.version},
        at="/version",
    )


def check_no_new_fields(before: dict[str, InputField], after: dict[str, InputField]) -> None:
    """Refuses a change that would fail today's callers: a field that becomes required, or changes its type."""
    faults = []
    names = []
    for name, field in after.items():
        problem = _describe_new_demand(name, before.get(name), field)
        if problem is not None:
            faults.append(Fault(pointer(name), problem))
            names.append(clip(name))
    if faults:
        problems = " ".join(fault.detail for fault in faults[:_FAULTS_IN_MESSAGE])
        raise Conflict(
            "new_fields",
            f"Callers must change first, or every request would fail. {problems}",
            remedy="Once they send that, repeat this with ?accept_new_fields=true.",
            parts={"columns": names[:_FAULTS_IN_MESSAGE], "option": "accept_new_fields"},
            faults=faults,
        )


def _describe_new_demand(name: str, before: InputField | None, after: InputField) -> str | None:
    """What callers would have to change about one field, if anything."""
    if before is not None and before.type is not None and after.type not in (None, before.type):
        are_both_strings = before.type in STRING_TYPES and after.type in STRING_TYPES
        if not are_both_strings:
            return f"{quote(name)} would be a {after.type}, and is a {before.type} today."
    was_required = before is not None and before.is_required
    if after.is_required and not was_required:
        return f"{quote(name)} would be required."
    return None


def check_feedback_settings(settings: PolicySettings, compiled_policy: CompiledPolicy) -> None:
    """Checks the settings of the decision log and of tracking against each other, the actions and the classes."""
    if settings.id_field is None:
        _refuse_settings_that_need_ids(settings)
    actions = compiled_policy.costs.actions
    if settings.explore is not None:
        check_action(settings.explore["from"], actions, at="/explore/from")
        check_action(settings.explore["to"], actions, at="/explore/to")
        if settings.explore["from"] == settings.explore["to"]:
            raise InvalidInput(
                "invalid_input", "Exploring must change the action.", remedy="Name another.", at="/explore/to"
            )
    if settings.assume_outcome is not None:
        # This raises for a label that is none of the classes.
        class_index(settings.assume_outcome["label"], compiled_policy.classes, at="/assume_outcome/label")
        for index, action in enumerate(settings.assume_outcome["actions"]):
            check_action(action, actions, at=pointer("assume_outcome", "actions", index))
    if settings.track_prior is not None and isinstance(settings.prior, dict):
        raise InvalidInput(
            "invalid_input",
            "Only one overall prior can be tracked.",
            remedy="Make prior a number, or leave track_prior out.",
            at="/track_prior",
        )


def _refuse_settings_that_need_ids(settings: PolicySettings) -> None:
    is_used_by_name = {
        "keep_records": settings.keep_records,
        "assume_outcome": settings.assume_outcome is not None,
        "explore": settings.explore is not None,
    }
    for name, is_used in is_used_by_name.items():
        if is_used:
            raise InvalidInput(
                "invalid_input",
                f"{name} needs stored decisions.",
                remedy="Set id_field too.",
                parts={"setting": name},
                at=pointer(name),
            )


def find_feedback_warnings(settings: PolicySettings) -> list[Notice]:
    """Warns of outcomes that would be assumed at once."""
    if settings.assume_outcome is None or settings.outcome_delay_days > 0:
        return []
    return [
        Notice(
            "no_outcome_delay",
            "With no outcome_delay_days, an outcome is assumed before it could be reported.",
            remedy="Say how long reports take.",
        )
    ]


def find_fold_scale_warnings(settings: PolicySettings, version: VersionRow) -> list[Notice]:
    """Warns of constraints that are planned on the forward folds of a version from before format 3.

    Those folds' scores were not brought to the final model's scale, so a cut on them flags another share of records.
    """
    if not settings.constraints or settings.evidence_dataset is not None:
        return []
    details = StoredDetails.model_validate(version.details)
    if details.validation.scheme != "time" or details.validation.last_time is not None:
        return []
    return [
        Notice(
            "constraints_need_retraining",
            f"Version {version.number} was validated by time in an earlier release, whose held-out scores are on "
            "another scale than live ones. A constraint may miss its interval, and a cap tends to run above it.",
            remedy="Train a new version and pin it, or name later labelled rows in evidence_dataset.",
            parts={"model": version.model, "version": version.number},
        )
    ]
