"""Reading policies, and making revisions."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass

import msgspec
from sqlalchemy import and_, delete, select, true
from sqlalchemy.orm import Session

from breakeven.errors import Conflict, InvalidInput, NotFound, quote
from breakeven_service.core.clock import now
from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database
from breakeven_service.db.lease import live_change
from breakeven_service.db.models import DecisionRow, PolicyRow, RevisionRow, VersionRow
from breakeven_service.db.pages import Page, PageQuery, page_of
from breakeven_service.db.retention import purge_log
from breakeven_service.features.datasets.operations import find_dataset
from breakeven_service.features.policies import guards
from breakeven_service.features.policies.draft import Draft, changed
from breakeven_service.features.policies.schemas import CostTable, Policy, PolicyChange, Rollback, WholePolicy


@dataclass(frozen=True, kw_only=True)
class Writer:
    """Who changes a policy, and on what conditions."""

    name: str
    if_match: str | None = None
    if_none_match: str | None = None
    accept_new_fields: bool = False

    def check_conditions(self, revision: int | None) -> None:
        guards.check_conditions(revision, if_match=self.if_match, if_none_match=self.if_none_match)


class _Overtaken(Exception):
    pass


def get_policy(database: Database, name: str, number: int | None = None) -> Policy:
    with database.read() as session:
        return _view(find_revision(session, name, number))


def get_cost_table(database: Database, name: str, number: int) -> CostTable:
    with database.read() as session:
        rule = Draft.of(session, find_revision(session, name, number)).rule
    return CostTable(actions=rule.costs.actions, classes=rule.classes, cells=rule.costs.cells)


def list_policies(database: Database, query: PageQuery, only: Collection[str] | None) -> Page[Policy]:
    is_live = and_(PolicyRow.name == RevisionRow.policy, PolicyRow.revision == RevisionRow.number)
    live = select(RevisionRow).join(PolicyRow, is_live).where(true() if only is None else PolicyRow.name.in_(only))
    with database.read() as session:
        return page_of(session, live, RevisionRow.policy, query, _view)


def list_revisions(database: Database, name: str, query: PageQuery) -> Page[Policy]:
    with database.read() as session:
        find_revision(session, name)
        return page_of(session, select(RevisionRow).where(RevisionRow.policy == name), RevisionRow.number, query, _view)


def delete_policy(database: Database, name: str, writer: Writer, *, purge: bool) -> None:
    with live_change(database) as session:
        policy = find_policy(session, name)
        writer.check_conditions(policy.revision)
        if not purge and session.scalar(select(DecisionRow.id).where(DecisionRow.log_id == policy.log_id).limit(1)):
            raise Conflict(
                "policy_has_decisions",
                f"{quote(name)} has stored decisions. To delete them too, use an admin key and ?purge=true.",
            )
        session.execute(delete(RevisionRow).where(RevisionRow.policy == name))
        session.delete(policy)
    purge_log(database, policy.log_id)


def change_policy(database: Database, name: str, change: PolicyChange, writer: Writer) -> tuple[Policy, bool]:
    """The policy, and whether it is new. A `WholePolicy` resets what it leaves out, and may make the policy."""

    def draft(session: Session, live: Draft | None) -> Draft:
        if live is None and not isinstance(change, WholePolicy):
            raise policy_not_found(name)
        return changed(session, live, change)

    return _revise(database, name, draft, writer, note=change.note, named=change.model_fields_set)


def roll_back(database: Database, name: str, rollback: Rollback, writer: Writer) -> Policy:
    def draft(session: Session, _: Draft | None) -> Draft:
        earlier = Draft.of(session, find_revision(session, name, rollback.revision, at="/revision"))
        earlier.settings.tracking = earlier.settings.tracking and "paused"
        return earlier

    note = rollback.note or f"Rolled back to revision {rollback.revision}."
    return _revise(database, name, draft, writer, note=note, named=set())[0]


def move_prior(database: Database, name: str, prior: float, *, reason: str, after: int) -> None:
    """The tracker's revision, if the policy is still at revision `after`."""

    def draft(session: Session, live: Draft | None) -> Draft:
        moved = changed(session, live, PolicyChange.model_validate({"prior": prior}))
        moved.settings.tracking, moved.report.prior_source = "on", "tracked"
        return moved

    _revise(database, name, draft, Writer(name="(tracker)", if_match=str(after)), note=reason, named={"prior"})


def find_policy(session: Session, name: str) -> PolicyRow:
    if (policy := session.get(PolicyRow, name)) is None:
        raise policy_not_found(name)
    return policy


def find_revision(session: Session, name: str, number: int | None = None, *, at: str | None = None) -> RevisionRow:
    """With no `number`, the live one. `at` points to where a body gave the number."""
    policy = find_policy(session, name)
    if (row := session.get(RevisionRow, (name, number or policy.revision))) is None:
        detail = f"The policy {quote(name)} has no revision {number}. Its newest is {policy.revision}."
        raise (
            NotFound("revision_not_found", detail) if at is None else InvalidInput("revision_not_found", detail, at=at)
        )
    return row


def policy_not_found(name: str) -> NotFound:
    return NotFound("policy_not_found", f"There is no policy {quote(name)}. Make it with PUT /v1/policies/{name}.")


def _revise(
    database: Database,
    name: str,
    make: Callable[[Session, Draft | None], Draft],
    writer: Writer,
    *,
    note: str | None,
    named: set[str],
) -> tuple[Policy, bool]:
    """Works the revision out without the write lock, and starts again if another got there first."""
    while True:
        with database.read() as session:
            row = find_revision(session, name) if session.get(PolicyRow, name) else None
            writer.check_conditions(row.number if row else None)
            live = Draft.of(session, row) if row else None
            draft = make(session, live)
        if live is not None and not writer.accept_new_fields:
            guards.check_no_new_fields(live.needs(), draft.needs())
        draft.describe_changes(live, named)
        try:
            with live_change(database) as session:
                if row is not None and not draft.report.changes and note in (None, row.note) and named:
                    return _view(row).model_copy(update={"changes": {}, "warnings": draft.report.warnings}), False
                return _view(_store(session, name, draft, after=row, note=note, by=writer.name)), row is None
        except _Overtaken:
            continue


def _store(
    session: Session, name: str, draft: Draft, *, after: RevisionRow | None, note: str | None, by: str
) -> RevisionRow:
    policy = session.get(PolicyRow, name)
    if (policy and policy.revision) != (after and after.number) or session.get(VersionRow, draft.version.id) is None:
        raise _Overtaken
    if draft.settings.evidence_dataset is not None:
        find_dataset(session, draft.settings.evidence_dataset, at="/evidence_dataset")
    policy = policy or PolicyRow(name=name, log_id=next_number(session, "logs"), secret=secrets.token_hex(32))
    policy.tracks = draft.settings.tracking == "on"
    policy.revision = next_number(session, f"policies/{name}")
    session.add(policy)
    session.flush()
    row = RevisionRow(
        policy=name,
        number=policy.revision,
        version_id=draft.version.id,
        dataset=draft.settings.evidence_dataset,
        settings=draft.settings.model_dump(),
        rule=msgspec.to_builtins(draft.rule),
        report=draft.report.model_dump(mode="json"),
        note=note,
        created_at=now(),
        created_by=by,
    )
    session.add(row)
    return row


def _view(row: RevisionRow) -> Policy:
    own = {"note": row.note, "created_at": row.created_at, "created_by": row.created_by}
    return Policy.model_validate({"name": row.policy, "revision": row.number, **row.settings, **row.report, **own})
