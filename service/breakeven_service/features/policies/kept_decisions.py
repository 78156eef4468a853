"""Adds to a history the decisions that have a kept record."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import or_, select

from breakeven.decision_log.entries import Entries
from breakeven.history.inputs import InputReader
from breakeven_service.db.database import Database
from breakeven_service.db.decision_ids import is_in_log
from breakeven_service.db.log_time import read_clock, wait_until_complete
from breakeven_service.db.models import MICROSECONDS, DecisionRow, RevisionRow
from breakeven_service.features.history_state.catalog import Catalog, View
from breakeven_service.features.history_state.loading import load_records
from breakeven_service.features.history_state.reading import TimeLimit, build_past_records, outcome_of, read_kept_inputs
from breakeven_service.features.history_state.records import RECORDS_PER_TRANSACTION, Records
from breakeven_service.features.history_state.views import note_source
from breakeven_service.features.policies.revision import RevisionContent

KEPT_RECORDS = "kept records"  # their name among a catalog's sources


class KeptDecisions:
    """Loads them for a view, in rounds, because the live revision goes on deciding without the view's inputs."""

    def __init__(
        self, database: Database, name: str, log_id: int, catalog: Catalog, view: View, limit: TimeLimit
    ) -> None:
        self._database = database
        self._name = name
        self._log_id = log_id
        self._catalog = catalog
        self._view = view
        self._limit = limit
        self._drafts: dict[int, RevisionContent] = {}
        self._loaded_until = 0  # in microseconds since 1970

    def load_new(self) -> None:
        """Loads those that were decided since the last round."""
        with self._database.read() as session:
            now = read_clock(session)
        wait_until_complete(self._database, now)
        until = round(now * MICROSECONDS)
        for rows in self._read_rows(self._loaded_until, until):
            load_records(self._database, self._log_id, self._catalog, self._as_records(rows), for_view=self._view)
        self._loaded_until = until

    def finish(self) -> None:
        """The last round, once the view's revision is live."""
        self.load_new()
        note_source(self._database, self._log_id, self._catalog, KEPT_RECORDS)

    def _read_rows(self, since: int, until: int) -> Iterator[Sequence[Any]]:
        """A chunk at a time, each in a transaction of its own."""
        time = DecisionRow.decided_at
        query = select(DecisionRow.__table__).where(is_in_log(self._log_id), DecisionRow.record.is_not(None))
        query = query.order_by(time, DecisionRow.id).limit(RECORDS_PER_TRANSACTION)
        after_id = ""
        while True:
            is_next = time.between(since, until - 1) & or_(time > since, DecisionRow.id > after_id)
            with self._database.read() as session:
                rows = session.execute(query.where(is_next)).all()
                for number in {row.revision for row in rows} - self._drafts.keys():
                    revision = session.get_one(RevisionRow, (self._name, number))
                    self._drafts[number] = RevisionContent.from_row(session, revision)
            if not rows:
                return
            since, after_id = rows[-1].decided_at, rows[-1].id
            yield rows

    def _as_records(self, rows: Sequence[Any]) -> Records:
        actions = []
        outcomes = []
        for row in rows:
            policy = self._drafts[row.revision].compiled_policy
            actions.append(policy.costs.actions[Entries.unpack(policy, [row.entry]).actions[0]])
            outcomes.append(outcome_of(row.outcome, policy.classes))
        reader = InputReader(self._catalog.inputs, self._catalog.secret)
        values = reader.read_dataset(read_kept_inputs([row.record for row in rows], self._catalog.inputs))
        ids = [row.id for row in rows]
        return build_past_records(self._catalog, values, np.array(outcomes), ids, self._limit, actions)
