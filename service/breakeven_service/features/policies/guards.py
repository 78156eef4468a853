"""What is checked and said when one revision follows another."""

from typing import Any, Literal

from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.errors import Conflict, Fault, InvalidInput, PreconditionFailed, pointer, quote, quote_all
from breakeven.policy.solve import check_action
from breakeven.tables.labels import class_index
from breakeven.tables.spelling import key_of
from breakeven_service.features.policies.schemas import PolicySettings
from breakeven_service.features.versions.schemas import Version

OF_A_CHANGE = "This change"  # how the warnings start that a rollback does not copy

Changes = dict[str, dict[Literal["from", "to"], Any]]
Needs = dict[str, tuple[str | None, bool]]  # by field that a revision reads: its type, and whether callers must send it


def etag_of(revision: int) -> str:
    return f'"{revision}"'


def _matches(header: str, revision: int | None) -> bool:
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
    return revision is not None and bool(tags & {"*", str(revision)})


def check_conditions(revision: int | None, *, if_match: str | None, if_none_match: str | None) -> None:
    if if_match is not None and not _matches(if_match, revision):
        state = "does not exist" if revision is None else f"is at revision {revision}"
        raise PreconditionFailed(
            "stale_revision", f"If-Match has {quote(if_match)}, and the policy {state}. Read it again, then retry."
        )
    if if_none_match is not None and _matches(if_none_match, revision):
        raise PreconditionFailed("policy_exists", "A policy has that name. Choose another, or change that policy.")


def same_classes(one: Version, other: Version) -> bool:
    own, others = (set(map(key_of, each.classes)) for each in (one, other))
    return own == others and key_of(one.positive) == key_of(other.positive)


def check_same_classes(before: Version, after: Version) -> None:
    if not same_classes(before, after):
        raise InvalidInput(
            "classes_differ",
            f"Version {after.version} of {quote(after.model)} looks for {quote(after.positive)} among "
            f"{quote_all(after.classes)}, and this policy for {quote(before.positive)} among "
            f"{quote_all(before.classes)}. "
            "Its costs and prior would change their meaning: make a new policy.",
            at="/version",
        )


def check_no_new_fields(before: Needs, after: Needs) -> None:
    faults = []
    for name, (kind, is_required) in after.items():
        old_kind, was_required = before.get(name, (kind, False))
        if old_kind and kind and old_kind != kind:
            faults.append(Fault(pointer(name), f"{quote(name)} would be a {kind}, and is a {old_kind} today."))
        elif is_required and not was_required:
            faults.append(Fault(pointer(name), f"{quote(name)} would be required."))
    if faults:
        needs = " ".join(fault.detail for fault in faults[:10])
        raise Conflict(
            "new_fields",
            f"Callers must change first, or every request would fail. {needs} "
            "Once they send that, repeat this with ?accept_new_fields=true.",
            faults=faults,
        )


def check_feedback(settings: PolicySettings, rule: CompiledPolicy) -> None:
    actions = rule.costs.actions
    for field in ("keep_records", "assume_outcome", "explore"):
        if getattr(settings, field) and settings.id_field is None:
            raise InvalidInput("invalid_input", f"{field} needs stored decisions. Set id_field too.", at=pointer(field))
    if settings.explore is not None:
        for side in ("from", "to"):
            check_action(settings.explore[side], actions, at=pointer("explore", side))
        if settings.explore["from"] == settings.explore["to"]:
            raise InvalidInput("invalid_input", "Exploring must change the action. Name another.", at="/explore/to")
    if settings.assume_outcome is not None:
        class_index(settings.assume_outcome["label"], rule.classes, at="/assume_outcome/label")
        for place, action in enumerate(settings.assume_outcome["actions"]):
            check_action(action, actions, at=pointer("assume_outcome", "actions", place))
    if settings.track_prior is not None and isinstance(settings.prior, dict):
        detail = "Only one overall prior can be tracked. Make prior a number, or leave track_prior out."
        raise InvalidInput("invalid_input", detail, at="/track_prior")


def feedback_warnings(settings: PolicySettings) -> list[str]:
    if settings.assume_outcome is None or settings.outcome_delay_days:
        return []
    return ["With no outcome_delay_days, an outcome is assumed before it could be reported. Say how long reports take."]


def changes_between(before: PolicySettings | None, after: PolicySettings) -> Changes:
    old = {} if before is None else before.model_dump()
    new = after.model_dump(exclude_defaults=before is None)
    # Compared as text, because the order of actions matters.
    return {
        field: {"from": old.get(field), "to": new[field]} for field in new if str(old.get(field)) != str(new[field])
    }


def change_warnings(changes: Changes, named: set[str]) -> list[str]:
    """Of what a change reset or paused without naming it."""
    dropped = {
        field: change["from"]
        for field, change in changes.items()
        if field not in {*named, "tracking"} and not change["to"]
    }
    if (costs := changes.get("costs")) and costs["from"]:
        optional = costs["from"].keys() & {"true_positive", "true_negative"} - costs["to"].keys()
        dropped |= {f"costs.{cell}": costs["from"][cell] for cell in sorted(optional)}
    for field in changes.keys() & {"constraints", "prior"}:
        dropped |= _lost(field, changes[field]["from"], changes[field]["to"])
    paused = [f"{OF_A_CHANGE} paused tracking. To resume, name track_prior again."]
    return paused * ("tracking" in changes and changes["tracking"]["to"] == "paused") + [
        f"{OF_A_CHANGE} dropped {field}, which was {quote(value)}. To keep a setting, name it again."
        for field, value in dropped.items()
        if value
    ]


def _lost(path: str, before: object, after: object) -> dict[str, object]:
    """The keys, at any depth, that an object had and the one in its place lacks."""
    lost: dict[str, object] = {}
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            lost |= _lost(f"{path}.{key}", value, after[key]) if key in after else {f"{path}.{key}": value}
    return lost
