"""Reads a policy's stored decisions, in pieces of one revision each."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Ints
from breakeven.decision_log.accounts import Design
from breakeven.decision_log.entries import Entries
from breakeven.tables.labels import class_index
from breakeven_service.db.models import MICROSECONDS, DecisionRow, RevisionRow
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.policies.operations import find_policy, find_revision

_AT_ONCE = 5000


@dataclass(frozen=True)
class Piece:
    """`rows` have the columns of `DecisionRow`, in the order of `entries`."""

    revision: int
    draft: Draft
    rows: Sequence[Any]
    entries: Entries

    @property
    def design(self) -> Design:
        return Design(self.draft.rule.costs.actions, self.draft.exploration())


class Log:
    """The live revision says how long outcomes take, for decisions of any revision."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self.name = session, name
        self.log_id = find_policy(session, name).log_id
        self._drafts: dict[int, Draft] = {}
        self._assumed: dict[str, str | None] = {}
        self.live = self.draft(find_revision(session, name).number)
        self.mature_until = time.time() - 86400 * self.live.settings.outcome_delay_days

    def draft(self, revision: int) -> Draft:
        if revision not in self._drafts:
            self._drafts[revision] = Draft.of(self._session, self._session.get_one(RevisionRow, (self.name, revision)))
        return self._drafts[revision]

    def pieces(
        self, *conditions: ColumnElement[bool], with_records: bool, newest_first: bool = False
    ) -> Iterator[Piece]:
        columns = [column for column in DecisionRow.__table__.columns if with_records or column.name != "record"]
        order = DecisionRow.decided_at.desc() if newest_first else DecisionRow.decided_at.asc()
        found = select(*columns).where(DecisionRow.log_id == self.log_id, *conditions).order_by(order)
        with self._session.execute(found.execution_options(yield_per=_AT_ONCE)) as result:
            for rows in result.partitions():
                by_revision = defaultdict(list)
                for row in rows:
                    by_revision[row.revision].append(row)
                yield from (self.piece(own) for own in by_revision.values())

    def piece(self, rows: Sequence[Any]) -> Piece:
        draft = self.draft(rows[0].revision)
        return Piece(rows[0].revision, draft, rows, Entries.unpacked(draft.rule, [row.entry for row in rows]))

    def labels(self, piece: Piece) -> Ints:
        """For mature decisions: the class reported or assumed, in the piece's own order of classes; else -1."""
        rule, outcomes = piece.draft.rule, [row.outcome for row in piece.rows]
        places = {label: -1 if label is None else class_index(label, rule.classes, at="") for label in set(outcomes)}
        labels = np.array([places[outcome] for outcome in outcomes])
        assumed = [self._assumed_label(action) for action in rule.costs.actions]
        by_action = np.array([-1 if label is None else class_index(label, rule.classes, at="") for label in assumed])
        return np.where(labels < 0, by_action[piece.entries.actions], labels)

    def _assumed_label(self, action: str) -> str | None:
        """As the newest revision that has this action says."""
        if action not in self._assumed:
            numbers = (
                select(RevisionRow.number).where(RevisionRow.policy == self.name).order_by(RevisionRow.number.desc())
            )
            drafts = map(self.draft, self._session.scalars(numbers).all())
            stated = next(each for each in drafts if action in each.rule.costs.actions).settings.assume_outcome
            self._assumed[action] = stated["label"] if stated and action in stated["actions"] else None
        return self._assumed[action]


def decided_between(since: float, until: float) -> ColumnElement[bool]:
    return DecisionRow.decided_at.between(round(since * MICROSECONDS), round(until * MICROSECONDS) - 1)


def time_of(microseconds: int) -> datetime:
    return datetime.fromtimestamp(microseconds / MICROSECONDS, UTC)
