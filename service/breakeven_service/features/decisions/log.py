"""Reads a policy's stored decisions, in chunks of one revision each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, case, func, select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Ints
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.decision_log.entries import Entries
from breakeven.decision_log.totals import NO_OUTCOME, Design
from breakeven.tables.labels import class_index
from breakeven_service.core.hang_up import stop_if_abandoned
from breakeven_service.db.database import Database
from breakeven_service.db.log_time import read_clock, wait_until_complete
from breakeven_service.db.models import MICROSECONDS, DecisionRow, RevisionRow
from breakeven_service.db.revision_ids import RevisionId
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.policies.operations import find_policy, find_revision
from breakeven_service.features.policies.revision import RevisionContent

_ROWS_PER_FETCH = 5000
_SHORT_RECORD_BYTES = 2**12  # a longer record is fetched apart from its row, so that a fetch is bounded in bytes too
_CHUNK_BYTES = 2**23


@dataclass(frozen=True)
class DecisionChunk:
    """Some stored decisions of one revision. `rows` have the columns of `DecisionRow`, in the order of `entries`."""

    revision: int
    draft: RevisionContent
    rows: Sequence[Any]
    entries: Entries

    @property
    def design(self) -> Design:
        return Design(self.draft.compiled_policy.costs.actions, self.draft.exploration())

    @property
    def decided_at(self) -> Ints:
        """The time of each decision, in microseconds since 1970."""
        return np.array([row.decided_at for row in self.rows], np.int64)


class DecisionLog:
    """One policy's stored decisions, and the revisions that made them.

    A decision is mature once its outcome has had time to arrive, which is so of those before `mature_until`, in seconds
    since 1970. The live revision says how long outcomes take, for decisions of any revision.
    """

    def __init__(self, session: Session, name: str) -> None:
        self._session = session
        self._drafts: dict[int, RevisionContent] = {}
        self._assumed_labels: dict[str, str | None] = {}
        self.name = name
        self.log_id = find_policy(session, name).log_id
        self.live_id = RevisionId.of(find_revision(session, name))
        self.live = self.load_revision(self.live_id.number)
        self.mature_until = read_clock(session) - SECONDS_PER_DAY * self.live.settings.outcome_delay_days

    def load_revision(self, revision: int) -> RevisionContent:
        """The revision with this number, which is read from the database only once."""
        if revision not in self._drafts:
            row = self._session.get_one(RevisionRow, (self.name, revision))
            self._drafts[revision] = RevisionContent.from_row(self._session, row)
        return self._drafts[revision]

    def read_chunks(
        self, condition: ColumnElement[bool], *, with_records: bool, newest_first: bool = False
    ) -> Iterator[DecisionChunk]:
        """Streams the decisions that meet `condition` by time. Those fetched together are then grouped by revision."""
        columns: list[Any] = [column for column in DecisionRow.__table__.columns if column.name != "record"]
        if with_records:
            record_bytes = func.coalesce(func.length(DecisionRow.record), 0)
            short_record = case((record_bytes <= _SHORT_RECORD_BYTES, DecisionRow.record))
            columns += [short_record.label("record"), record_bytes.label("record_bytes")]
        order = DecisionRow.decided_at.desc() if newest_first else DecisionRow.decided_at.asc()
        query = select(*columns).where(DecisionRow.log_id == self.log_id, condition).order_by(order)
        with self._session.execute(query.execution_options(yield_per=_ROWS_PER_FETCH)) as result:
            for fetched in result.partitions():
                stop_if_abandoned()
                for rows in self._with_long_records(fetched) if with_records else [fetched]:
                    yield from self._group_by_revision(rows)

    def _with_long_records(self, fetched: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """The rows in order, with the long records that they were fetched without, about `_CHUNK_BYTES` at a time."""
        *_, sizes = zip(*fetched, strict=True)
        if max(sizes) <= _SHORT_RECORD_BYTES:
            yield fetched
            return
        chunk_numbers = np.cumsum(sizes) // _CHUNK_BYTES
        for number in np.unique(chunk_numbers):
            rows = [fetched[index] for index in np.flatnonzero(chunk_numbers == number).tolist()]
            ids = [row.id for row in rows if row.record_bytes > _SHORT_RECORD_BYTES]
            query = select(DecisionRow.__table__).where(DecisionRow.log_id == self.log_id, DecisionRow.id.in_(ids))
            whole_rows = {row.id: row for row in self._session.execute(query)}
            yield [whole_rows.get(row.id, row) for row in rows]

    def _group_by_revision(self, fetched: Sequence[Any]) -> Iterator[DecisionChunk]:
        rows_by_revision = defaultdict(list)
        for row in fetched:
            rows_by_revision[row.revision].append(row)
        for revision, rows in rows_by_revision.items():
            draft = self.load_revision(revision)
            entries = Entries.unpack(draft.compiled_policy, [row.entry for row in rows])
            yield DecisionChunk(revision, draft, rows, entries)

    def read_labels(self, chunk: DecisionChunk) -> Ints:
        """The class that was reported, or else is assumed, for each of a chunk of mature decisions.

        Labels index the classes of the chunk's own revision, and are `NO_OUTCOME` where there is neither.
        """
        classes = chunk.draft.compiled_policy.classes
        outcomes = [row.outcome for row in chunk.rows]
        index_by_outcome = {outcome: _label_index(outcome, classes) for outcome in set(outcomes)}
        reported = np.array([index_by_outcome[outcome] for outcome in outcomes])

        actions = chunk.draft.compiled_policy.costs.actions
        assumed_by_action = np.array([_label_index(self._assumed_label(action), classes) for action in actions])
        return np.where(reported == NO_OUTCOME, assumed_by_action[chunk.entries.actions], reported)

    def _assumed_label(self, action: str) -> str | None:
        """The label that silence means after this action, as the newest revision that has the action says."""
        if action not in self._assumed_labels:
            assumption = self._newest_revision_with(action).settings.assume_outcome
            if assumption is not None and action in assumption["actions"]:
                self._assumed_labels[action] = assumption["label"]
            else:
                self._assumed_labels[action] = None
        return self._assumed_labels[action]

    def _newest_revision_with(self, action: str) -> RevisionContent:
        query = select(RevisionRow.number).where(RevisionRow.policy == self.name).order_by(RevisionRow.number.desc())
        drafts = (self.load_revision(number) for number in self._session.scalars(query).all())
        return next(draft for draft in drafts if action in draft.compiled_policy.costs.actions)


def wait_for_span(database: Database, span: Span, *, lag_seconds: float = 0.0) -> None:
    """Waits until a span that has ended has all of its decisions. Call it before the transaction that reads them."""
    if span.until is not None:
        wait_until_complete(database, span.until.timestamp(), lag_seconds=lag_seconds)


def decided_between(since: float, until: float) -> ColumnElement[bool]:
    """The condition that a decision was made from `since` and before `until`, both in seconds since 1970."""
    return DecisionRow.decided_at.between(round(since * MICROSECONDS), round(until * MICROSECONDS) - 1)


def from_microseconds(microseconds: int) -> datetime:
    """A time as the log stores it, as a datetime."""
    return datetime.fromtimestamp(microseconds / MICROSECONDS, UTC)


def _label_index(label: str | None, classes: tuple[str, ...]) -> int:
    if label is None:
        return NO_OUTCOME
    return class_index(label, classes, at="")
