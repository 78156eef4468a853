"""Packs a revision as a file that decides with no server."""

from breakeven.errors import Notice, warning_fields
from breakeven.scoring.local import PolicyFile
from breakeven_service.db.database import Database
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.policies.schemas import PolicySettings
from breakeven_service.features.versions.operations import load_model


def build_policy_file(database: Database, name: str, number: int | None) -> PolicyFile:
    """That revision, or with no `number` the live one, together with its model."""
    with database.read() as session:
        row = find_revision(session, name, number)
        revision = RevisionContent.from_row(session, row)
        return PolicyFile(
            head=revision.score_head(name, row.number),
            summary=revision.report.summary,
            **warning_fields(_find_server_only_warnings(revision.settings)),
            digest=revision.version.digest,
            model=load_model(session, revision.version),
            rule=revision.compiled_policy,
            typical=revision.version.details["typical"],
        )


def _find_server_only_warnings(settings: PolicySettings) -> list[Notice]:
    """Warns of each setting that the file cannot honour."""
    warnings = []
    if settings.id_field is not None:
        warnings.append(
            Notice(
                "server_only",
                "On the server this policy stores its decisions. Those made from the file are not stored or replayed.",
                parts={"setting": "id_field"},
            )
        )
    if settings.explore is not None:
        warnings.append(
            Notice(
                "server_only",
                "On the server this policy explores. The file always takes the cheapest action.",
                parts={"setting": "explore"},
            )
        )
    if settings.track_prior is not None:
        warnings.append(
            Notice(
                "server_only",
                "On the server this policy tracks its prior. The file keeps the prior that it has now.",
                parts={"setting": "track_prior"},
            )
        )
    return warnings
