"""What a rollback makes of an earlier revision. It brings back how to decide, and leaves what is stored as it is."""

from dataclasses import replace
from typing import Any

from breakeven.errors import Notice, quote_all, read_warnings, warning_fields
from breakeven_service.features.policies.guards import find_feedback_warnings
from breakeven_service.features.policies.revision import RevisionContent

# They say which decisions and records are stored, and which outcomes the stored ones are taken to have.
_LOG_SETTINGS = ("id_field", "keep_records", "on_store_failure", "outcome_delay_days", "assume_outcome")
_KEPT_CODE = "settings_kept"


def build_rollback(earlier: RevisionContent, live: RevisionContent, *, include_log_settings: bool) -> RevisionContent:
    """A copy of `earlier`, which is not solved again. Any tracking is paused, and a warning names what was kept."""
    kept = {} if include_log_settings else _find_values_to_keep(earlier, live)
    settings = earlier.settings.model_copy(update=kept)
    if settings.tracking is not None:
        settings.tracking = "paused"

    outdated = {warning.detail for warning in find_feedback_warnings(earlier.settings)}
    warnings = [
        warning
        for warning in read_warnings(earlier.report.model_dump())
        if warning.code != _KEPT_CODE and warning.detail not in outdated
    ]
    warnings += find_feedback_warnings(settings)
    if kept:
        warnings.append(_warn_of_kept(list(kept)))
    return replace(earlier, settings=settings, report=earlier.report.model_copy(update=warning_fields(warnings)))


def _find_values_to_keep(earlier: RevisionContent, live: RevisionContent) -> dict[str, Any]:
    """The settings that stay as `live` has them, of those in which `earlier` differs."""
    values = live.settings.model_dump(include=set(_LOG_SETTINGS))
    values["assume_outcome"] = _limit_to_actions(live.settings.assume_outcome, earlier.compiled_policy.costs.actions)
    if live.settings.id_field is None:
        values["explore"] = None  # exploring needs stored decisions
    earlier_values = earlier.settings.model_dump()
    return {name: value for name, value in values.items() if value != earlier_values[name]}


def _limit_to_actions(assumption: dict[str, Any] | None, actions: tuple[str, ...]) -> dict[str, Any] | None:
    """An `assume_outcome` for only these actions. Stored decisions of the others keep theirs (see `DecisionLog`)."""
    if assumption is None:
        return None
    remaining = [action for action in assumption["actions"] if action in actions]
    return assumption | {"actions": remaining} if remaining else None


def _warn_of_kept(names: list[str]) -> Notice:
    return Notice(
        _KEPT_CODE,
        f"A rollback does not change what is stored, so it did not bring back the earlier {quote_all(names)}.",
        remedy='To do that too, repeat it with "include_log_settings": true.',
        parts={"settings": names, "option": "include_log_settings"},
    )
