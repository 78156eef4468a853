"""Reads policies, and makes their revisions."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, delete, select
from sqlalchemy.orm import Session

from breakeven._base.serialisation import to_stored_json
from breakeven.errors import (
    Conflict,
    InvalidInput,
    NotFound,
    Notice,
    Unavailable,
    clip,
    quote,
    read_warnings,
    warning_fields,
    warnings_as_json,
)
from breakeven_service.core.clock import now
from breakeven_service.db.audit import keep_idempotency_key
from breakeven_service.db.counters import next_number
from breakeven_service.db.database import Database
from breakeven_service.db.lease import live_change
from breakeven_service.db.models import DecisionRow, PolicyRow, RevisionRow, VersionRow
from breakeven_service.db.pages import Page, PageQuery, read_page
from breakeven_service.db.retention import purge_log
from breakeven_service.db.revision_ids import IS_LIVE, RevisionId, find_existing
from breakeven_service.features.datasets.operations import find_dataset
from breakeven_service.features.history_state.catalog import LogIdentity
from breakeven_service.features.history_state.cleaning import delete_history, purge_orphans
from breakeven_service.features.history_state.views import make_live
from breakeven_service.features.policies import guards
from breakeven_service.features.policies.limited_keys import was_pooled
from breakeven_service.features.policies.past import check_has_ids, has_history, prepare_past
from breakeven_service.features.policies.revision import RevisionContent, apply_change
from breakeven_service.features.policies.rollback import build_rollback
from breakeven_service.features.policies.schemas import (
    CostTable,
    Policy,
    PolicyChange,
    PolicySettings,
    Rollback,
    WholePolicy,
)

_TRACKER_NAME = "(tracker)"  # the author of the revisions that prior tracking makes


@dataclass(frozen=True, kw_only=True)
class Author:
    """Who changes a policy, and on what conditions."""

    name: str
    is_limited: bool = False
    if_match: str | None = None
    if_none_match: str | None = None
    accept_new_fields: bool = False

    def check_conditions(self, revision: int | None) -> None:
        """Raises unless the conditions allow a change to `revision`, which is None if there is no such policy."""
        guards.check_conditions(revision, if_match=self.if_match, if_none_match=self.if_none_match)


class SavedPolicy(NamedTuple):
    """A policy after a change, and whether that change made it."""

    policy: Policy
    is_new: bool


class _ConcurrentChange(Exception):
    """The policy was changed, or the version deleted, while a revision was being worked out."""


def get_policy(database: Database, name: str, number: int | None = None) -> Policy:
    """That revision, or with no `number` the live one."""
    with database.read() as session:
        return _build_view(session, find_revision(session, name, number))


def get_cost_table(database: Database, name: str, number: int) -> CostTable:
    with database.read() as session:
        compiled_policy = RevisionContent.from_row(session, find_revision(session, name, number)).compiled_policy
    costs = compiled_policy.costs
    return CostTable(actions=costs.actions, classes=compiled_policy.classes, cells=costs.cells)


def list_policies(database: Database, query: PageQuery, allowed_names: Collection[str] | None) -> Page[Policy]:
    """The live revision of each policy, or only of those in `allowed_names` if that is given."""
    live_revisions = select(RevisionRow).join(PolicyRow, IS_LIVE)
    if allowed_names is not None:
        live_revisions = live_revisions.where(PolicyRow.name.in_(allowed_names))
    with database.read() as session:
        return read_page(session, live_revisions, RevisionRow.policy, query, partial(_build_view, session))


def list_revisions(database: Database, name: str, query: PageQuery) -> Page[Policy]:
    revisions = select(RevisionRow).where(RevisionRow.policy == name)
    with database.read() as session:
        find_revision(session, name)  # An unknown policy is an error, and not an empty page.
        return read_page(session, revisions, RevisionRow.number, query, partial(_build_view, session))


def delete_policy(database: Database, name: str, author: Author, *, purge: bool) -> None:
    """Deletes a policy and its revisions. One that has stored decisions needs `purge`, which deletes those too."""
    with live_change(database) as session:
        policy = find_policy(session, name)
        author.check_conditions(policy.revision)
        delete_history(session, policy.log_id)
        # Now, because this waits for a commit of the policy's first decisions, which the next line then sees.
        session.execute(delete(RevisionRow).where(RevisionRow.policy == name))
        if not purge and _has_decisions(session, policy):
            raise Conflict(
                "policy_has_decisions",
                f"{quote(name)} has stored decisions.",
                remedy="To delete them too, use an admin key and ?purge=true.",
                parts={"policy": name, "option": "purge"},
            )
        session.delete(policy)
    purge_log(database, policy.log_id)
    purge_orphans(database)


def change_policy(database: Database, name: str, change: PolicyChange, author: Author) -> SavedPolicy:
    """Makes the revision that `change` asks for. A `WholePolicy` resets what it leaves out, and may make the policy."""

    def build_draft(session: Session, live: RevisionContent | None) -> RevisionContent:
        if live is None and not isinstance(change, WholePolicy):
            raise policy_not_found(name)
        return apply_change(session, live, change, is_limited=author.is_limited)

    return _revise(database, name, build_draft, author, note=change.note, named_fields=change.model_fields_set)


def roll_back(database: Database, name: str, rollback: Rollback, author: Author) -> Policy:
    """Makes a revision that decides as an earlier one did."""

    def build_draft(session: Session, live: RevisionContent | None) -> RevisionContent:
        if live is None:
            raise policy_not_found(name)
        earlier = RevisionContent.from_row(session, find_revision(session, name, rollback.revision, at="/revision"))
        return build_rollback(earlier, live, include_log_settings=rollback.include_log_settings)

    note = rollback.note or f"Rolled back to revision {rollback.revision}."
    return _revise(database, name, build_draft, author, note=note, named_fields=set()).policy


def move_prior(database: Database, name: str, prior: float, *, reason: str, after: RevisionId) -> None:
    """Makes the tracker's revision. It raises `PreconditionFailed` if the policy has changed since `after`."""

    def build_draft(session: Session, live: RevisionContent | None) -> RevisionContent:
        check_revision_exists(session.connection(), after)
        is_limited = live is not None and was_pooled(live.report)  # or a limited key could ask through the tracker
        draft = apply_change(session, live, PolicyChange.model_validate({"prior": prior}), is_limited=is_limited)
        # That took the prior for one that a person stated, which pauses tracking.
        draft.settings.tracking = "on"
        draft.report.prior_source = "tracked"
        return draft

    tracker = Author(name=_TRACKER_NAME, if_match=str(after.number))
    _revise(database, name, build_draft, tracker, note=reason, named_fields={"prior"})


def find_policy(session: Session, name: str) -> PolicyRow:
    """The policy's row, or a `NotFound`."""
    policy = session.get(PolicyRow, name)
    if policy is None:
        raise policy_not_found(name)
    return policy


def find_revision(session: Session, name: str, number: int | None = None, *, at: str | None = None) -> RevisionRow:
    """That revision's row, or with no `number` the live one's.

    `at` points to where a request's body gave the number. With it, an unknown number is invalid input and not a 404.
    """
    policy = find_policy(session, name)
    row = session.get(RevisionRow, (name, policy.revision if number is None else number))
    if row is not None:
        return row
    cause = f"The policy {quote(name)} has no revision {number}. Its newest is {policy.revision}."
    parts = {"policy": name, "revision": number, "newest": policy.revision}
    if at is None:
        raise NotFound("revision_not_found", cause, parts=parts)
    raise InvalidInput("revision_not_found", cause, parts=parts, at=at)


def check_revision_exists(connection: Connection, revision: RevisionId, *, lock: bool = False) -> None:
    """Raises unless the database still has a revision that was read earlier. `lock` is that of `find_existing`."""
    if find_existing(connection, [revision], lock=lock):
        return
    if connection.scalar(select(PolicyRow.name).where(PolicyRow.name == revision.policy)) is None:
        raise policy_not_found(revision.policy)
    raise policy_replaced(revision.policy)


def as_unchanged(policy: Policy, warnings: list[Notice]) -> Policy:
    """A revision as the answer to a request that changed nothing, and earned these warnings."""
    return policy.model_copy(update={"changes": {}, **warning_fields(warnings)})


def policy_replaced(name: str) -> Unavailable:
    """The error for a request whose revision is gone, while a policy of that name exists."""
    return Unavailable(
        "policy_replaced",
        f"The policy {quote(name)} was made anew or restored while the request was under way.",
        remedy="Send it again.",
        parts={"policy": name},
    )


def policy_not_found(name: str) -> NotFound:
    """The error for a name that no policy has."""
    return NotFound(
        "policy_not_found",
        f"There is no policy {quote(name)}.",
        remedy=f"Make it with PUT /v1/policies/{name}.",
        parts={"policy": clip(name)},
    )


def _has_decisions(session: Session, policy: PolicyRow) -> bool:
    any_decision = select(DecisionRow.id).where(DecisionRow.log_id == policy.log_id).limit(1)
    return session.scalar(any_decision) is not None


def _revise(
    database: Database,
    name: str,
    build_draft: Callable[[Session, RevisionContent | None], RevisionContent],
    author: Author,
    *,
    note: str | None,
    named_fields: set[str],
) -> SavedPolicy:
    """Stores the revision that `build_draft` makes of the live one.

    Solving can be slow, so it is done without the write lock, and done again if another change got there first.
    A request that names fields, but changes neither them nor the note, makes no revision. A rollback names none.
    """
    while True:
        with database.read() as session:
            live_row = None
            live = None
            policy = session.get(PolicyRow, name)
            if policy is not None:
                live_row = find_revision(session, name)
                live = RevisionContent.from_row(session, live_row)
            author.check_conditions(None if live_row is None else live_row.number)
            draft = build_draft(session, live)
        check_has_ids(draft)
        if live is not None and not author.accept_new_fields:
            guards.check_no_new_fields(live.input_fields(), draft.input_fields())
        log = None if policy is None else LogIdentity(policy.log_id, policy.secret)
        past = None
        if has_history(draft):
            if log is None:
                with database.write() as session:
                    log = _new_log(session)
            past = prepare_past(database, name, log, draft)
        draft.describe_changes(live, named_fields)
        try:
            with live_change(database) as session:
                _check_still_live(session, name, live_row)
                if live_row is not None and named_fields and _changes_nothing(draft, note, live_row):
                    return SavedPolicy(_leave_unchanged(session, live_row, draft), is_new=False)
                row = _store_revision(session, name, draft, note=note, author=author, log=log)
                make_live(session, find_policy(session, name).log_id, None if past is None else past.view)
                saved = SavedPolicy(_build_view(session, row), is_new=live_row is None)
        except _ConcurrentChange:
            continue
        if past is not None:
            past.finish()
        return saved


def _new_log(session: Session) -> LogIdentity:
    return LogIdentity(next_number(session, "logs"), secrets.token_hex(32))


def _changes_nothing(draft: RevisionContent, note: str | None, live_row: RevisionRow) -> bool:
    return not draft.report.changes and note in (None, live_row.note)


def _check_still_live(session: Session, name: str, expected: RevisionRow | None) -> None:
    """Raises unless `expected` is the live revision, or is None and there is no such policy."""
    live = session.scalar(select(RevisionRow).join(PolicyRow, IS_LIVE).where(PolicyRow.name == name))
    live_id = None if live is None else RevisionId.of(live)
    expected_id = None if expected is None else RevisionId.of(expected)
    if live_id != expected_id:
        raise _ConcurrentChange


def _leave_unchanged(session: Session, live_row: RevisionRow, draft: RevisionContent) -> Policy:
    """The answer to a request that changes nothing, whose `Idempotency-Key` is used up all the same."""
    warnings = draft.report.warning_details
    details = {"revision": live_row.number, **warnings_as_json(warnings)}
    keep_idempotency_key(session, "policy.unchanged", f"policies/{live_row.policy}", details)
    return as_unchanged(_build_view(session, live_row), warnings)


def _store_revision(
    session: Session, name: str, draft: RevisionContent, *, note: str | None, author: Author, log: LogIdentity | None
) -> RevisionRow:
    """Makes `draft` the live revision. The session must hold the write lock. A new policy takes `log`, if given."""
    if session.get(VersionRow, draft.version.id) is None:
        raise _ConcurrentChange
    if draft.settings.evidence_dataset is not None:
        find_dataset(session, draft.settings.evidence_dataset, at="/evidence_dataset")  # It may have been deleted.

    policy = session.get(PolicyRow, name)
    if policy is None:
        log = log or _new_log(session)
        policy = PolicyRow(name=name, log_id=log.id, secret=log.secret)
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
        rule=to_stored_json(draft.compiled_policy),
        report=draft.report.model_dump(mode="json"),
        note=note,
        created_at=now(),
        created_by=author.name,
    )
    session.add(row)
    return row


def _build_view(session: Session, row: RevisionRow) -> Policy:
    """A stored revision as the API answers it. The report's `prior` takes the place of the settings'."""
    policy = Policy.model_validate(
        {
            "name": row.policy,
            "revision": row.number,
            **row.settings,
            **row.report,
            "note": row.note,
            "created_at": row.created_at,
            "created_by": row.created_by,
        }
    )
    if not policy.constraints:
        return policy
    # A revision that an earlier release stored was not told this.
    warnings = read_warnings(row.report)
    settings = PolicySettings.model_validate(row.settings)
    for warning in guards.find_fold_scale_warnings(settings, session.get_one(VersionRow, row.version_id)):
        if warning.detail not in policy.warnings:
            policy = policy.model_copy(update=warning_fields([*warnings, warning]))
    return policy
