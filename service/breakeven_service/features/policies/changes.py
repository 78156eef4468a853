"""What differs between two revisions' settings, and warnings of what a change lost without saying so."""

from typing import Any

from breakeven.errors import Notice, clip, quote
from breakeven.policy.setting_types import OPTIONAL_COST_CELLS
from breakeven_service.features.policies.schemas import Changes, PolicySettings


def find_changes(before: PolicySettings | None, after: PolicySettings) -> Changes:
    """The settings that differ. For a new policy, with no `before`, those that are not at their defaults."""
    old_values: dict[str, Any] = {}
    if before is None:
        new_values = after.model_dump(exclude_defaults=True)
    else:
        old_values = before.model_dump()
        new_values = after.model_dump()
    changes: Changes = {}
    for name, new_value in new_values.items():
        old_value = old_values.get(name)
        # They are compared as text, because the order of actions matters and equal dicts may differ in order.
        if str(old_value) != str(new_value):
            changes[name] = {"from": old_value, "to": new_value}
    return changes


def find_change_warnings(changes: Changes, named_fields: set[str]) -> list[Notice]:
    """Warns of what a change paused or reset without naming it. `named_fields` are the keys of its request."""
    warnings = []
    if "tracking" in changes and changes["tracking"]["to"] == "paused":
        warnings.append(
            Notice("tracking_paused", "This change paused tracking.", remedy="To resume, name track_prior again.")
        )
    for path, value in _find_dropped_values(changes, named_fields).items():
        if value:
            warnings.append(
                Notice(
                    "setting_dropped",
                    f"This change dropped {path}, which was {quote(value)}.",
                    remedy="To keep a setting, name it again.",
                    parts={"setting": clip(path)},
                )
            )
    return warnings


def _find_dropped_values(changes: Changes, named_fields: set[str]) -> dict[str, object]:
    """The old values, by dotted path, of unnamed settings that were reset and of keys that a new object lacks."""
    dropped = {}
    for name, change in changes.items():
        is_reset = not change["to"] or change["to"] == PolicySettings.model_fields[name].default
        if is_reset and name not in named_fields and name != "tracking":
            dropped[name] = change["from"]

    # Costs may change their spelling altogether, so only the cells that silently fall back to 0 count as dropped.
    if "costs" in changes and changes["costs"]["from"] is not None:
        old_costs = changes["costs"]["from"]
        for cell in sorted(OPTIONAL_COST_CELLS):
            if cell in old_costs and cell not in changes["costs"]["to"]:
                dropped[f"costs.{cell}"] = old_costs[cell]

    for name in ("prior", "constraints"):
        if name in changes:
            dropped |= _find_lost_keys(name, changes[name]["from"], changes[name]["to"])
    return dropped


def _find_lost_keys(path: str, before: object, after: object) -> dict[str, object]:
    """The keys, at any depth, that an object had and the one in its place lacks."""
    if not isinstance(before, dict) or not isinstance(after, dict):
        return {}
    lost: dict[str, object] = {}
    for key, value in before.items():
        if key in after:
            lost |= _find_lost_keys(f"{path}.{key}", value, after[key])
        else:
            lost[f"{path}.{key}"] = value
    return lost
