"""Packs a revision as a file that decides with no server."""

from breakeven.errors import Conflict, Forbidden, Notice, quote, warning_fields
from breakeven.scoring.local import PolicyFile
from breakeven_service.auth.caller import Caller
from breakeven_service.db.database import Database
from breakeven_service.db.models import VersionRow
from breakeven_service.features.policies.limited_keys import check_names_no_rare_value
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.policies.schemas import PolicySettings
from breakeven_service.features.versions.operations import load_model
from breakeven_service.features.versions.validation_data import VersionValidationData

_SERVER_ONLY_SETTINGS = {
    "id_field": "On the server this policy stores its decisions. Those made from the file are not stored or replayed.",
    "explore": "On the server this policy explores. The file always takes the cheapest action.",
    "track_prior": "On the server this policy tracks its prior. The file keeps the prior that it has now.",
}


def build_policy_file(database: Database, name: str, number: int | None, caller: Caller) -> PolicyFile:
    """That revision, or with no `number` the live one, together with its model.

    A model that holds training rows goes only to a caller who may read datasets, which a limited key may not.
    """
    with database.read() as session:
        row = find_revision(session, name, number)
        revision = RevisionContent.from_row(session, row)
        model = load_model(session, revision.version)
        if model.history is not None:
            raise _needs_server_error(name, revision.version)
        if caller.is_limited:
            if model.holds_training_rows:
                raise _holds_rows_error(caller, revision.version)
            validation_data = VersionValidationData(session, revision.version, revision.settings.evidence_dataset)
            check_names_no_rare_value(session, model, revision.compiled_policy, revision.settings, validation_data)
        return PolicyFile(
            head=revision.score_head(name, row.number),
            summary=revision.report.summary,
            **warning_fields(_find_server_only_warnings(revision.settings)),
            digest=revision.version.digest,
            model=model,
            rule=revision.compiled_policy,
            typical=revision.version.details["typical"],
        )


def _needs_server_error(name: str, version: VersionRow) -> Conflict:
    return Conflict(
        "history_needs_server",
        f"The policy {quote(name)} decides each record by the records before it, which only the server holds. A file "
        "would take every entity for a new one.",
        remedy=f"Send records or a table to POST /v1/policies/{name}/score.",
        parts={"policy": name, "model": version.model, "version": version.number},
    )


def _holds_rows_error(caller: Caller, version: VersionRow) -> Forbidden:
    return Forbidden(
        "model_holds_rows",
        f"Version {version.number} of the model {quote(version.model)} holds training rows, and the key "
        f"{quote(caller.name)} may not read datasets, since it is limited to some policies.",
        remedy="Download it with a key that is not limited. Or train the model again with the default strategy, "
        "which keeps no rows, and move the policy to that version.",
        parts={"key": caller.name, "model": version.model, "version": version.number},
    )


def _find_server_only_warnings(settings: PolicySettings) -> list[Notice]:
    """Warns of each setting that the file cannot honour."""
    return [
        Notice("server_only", cause, parts={"setting": setting})
        for setting, cause in _SERVER_ONLY_SETTINGS.items()
        if getattr(settings, setting) is not None
    ]
