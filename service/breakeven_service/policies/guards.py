"""What is checked and said when one revision follows another."""

from typing import Any, Literal

from breakeven.errors import Conflict, Fault, InvalidInput, listed, pointer, shown
from breakeven.tables.spelling import key_of
from breakeven_service.errors import PreconditionFailed
from breakeven_service.policies.schemas import PolicySettings
from breakeven_service.versions.schemas import Version

Changes = dict[str, dict[Literal["from", "to"], Any]]


def etag_of(revision: int) -> str:
    return f'"{revision}"'


def check_etag(if_match: str | None, revision: int | None) -> None:
    if if_match is None:
        return
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
    if revision is None or not tags & {"*", str(revision)}:
        state = "does not exist" if revision is None else f"is at revision {revision}"
        raise PreconditionFailed(
            "stale_revision", f"If-Match has {shown(if_match)}, and the policy {state}. Read it again, then retry."
        )


def check_same_classes(before: Version, after: Version) -> None:
    def identity(version: Version) -> tuple[str, set[str]]:
        return key_of(version.positive), set(map(key_of, version.classes))

    if identity(before) != identity(after):
        raise InvalidInput(
            "classes_differ",
            f"Version {after.version} of {shown(after.model)} looks for {shown(after.positive)} among "
            f"{listed(after.classes)}, and this policy for {shown(before.positive)} among {listed(before.classes)}. "
            "Its costs and prior would change their meaning: make a new policy.",
            at="/version",
        )


def check_no_new_fields(
    before: tuple[PolicySettings, dict[str, str]], after: tuple[PolicySettings, dict[str, str]]
) -> None:
    """Each side is a revision's settings, and the type of each field that it reads."""
    (old_settings, old), (new_settings, new) = before, after
    faults = []
    for name, kind in new.items():
        if old.get(name, kind) != kind:
            faults.append(Fault(pointer(name), f"{shown(name)} would be a {kind}, and is a {old[name]} today."))
        elif not new_settings.absent_is_missing and (name not in old or old_settings.absent_is_missing):
            faults.append(Fault(pointer(name), f"{shown(name)} would be required."))
    if faults:
        needs = " ".join(fault.detail for fault in faults[:10])
        raise Conflict(
            "new_fields",
            f"Callers must change first, or every request would fail. {needs} "
            "Once they send that, repeat this with ?accept_new_fields=true.",
            faults=faults,
        )


def changes_between(before: PolicySettings | None, after: PolicySettings) -> Changes:
    old = {} if before is None else before.model_dump()
    new = after.model_dump(exclude_defaults=before is None)
    # Compared as text, because the order of actions matters.
    return {
        field: {"from": old.get(field), "to": new[field]} for field in new if str(old.get(field)) != str(new[field])
    }


def dropped_settings(changes: Changes, named: set[str]) -> list[str]:
    """Warnings of what a change reset without naming it."""
    dropped = {field: change["from"] for field, change in changes.items() if field not in named and not change["to"]}
    if (costs := changes.get("costs")) and costs["from"]:
        optional = costs["from"].keys() & {"true_positive", "true_negative"} - costs["to"].keys()
        dropped |= {f"costs.{cell}": costs["from"][cell] for cell in sorted(optional)}
    return [
        f"This change dropped {field}, which was {shown(value)}. To keep a setting, name it again."
        for field, value in dropped.items()
        if value
    ]
