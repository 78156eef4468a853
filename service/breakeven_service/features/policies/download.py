"""A revision as a file that decides with no server."""

from breakeven.scoring.local import PolicyFile
from breakeven_service.db.database import Database
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.versions.operations import load_model

_SERVER_ONLY = {
    "id_field": "On the server this policy stores its decisions. Those made from the file are not stored or replayed.",
    "explore": "On the server this policy explores. The file always takes the cheapest action.",
    "track_prior": "On the server this policy tracks its prior. The file keeps the prior that it has now.",
}


def policy_file(database: Database, name: str, number: int | None) -> PolicyFile:
    with database.read() as session:
        row = find_revision(session, name, number)
        draft = Draft.of(session, row)
        return PolicyFile(
            head=draft.head(name, row.number),
            summary=draft.report.summary,
            warnings=[warning for field, warning in _SERVER_ONLY.items() if getattr(draft.settings, field)],
            digest=draft.version.digest,
            model=load_model(session, draft.version),
            rule=draft.rule,
            typical=draft.version.details["typical"],
        )
