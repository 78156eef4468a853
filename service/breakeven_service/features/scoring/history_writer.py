"""Prepares one request's records for a policy that keeps a history, which decides them as it stores them."""

import numpy as np

from breakeven._base.arrays import Flags, Ints
from breakeven.decision_log.entries import Entries
from breakeven.errors import MAX_FAULTS, InvalidInput, invalid_records, pointer
from breakeven.scoring.batch import Batch
from breakeven.scoring.history_doubts import HistoryDoubt
from breakeven_service.features.decisions.commits import Undecided, complete_entries, lacks_a_cost
from breakeven_service.features.decisions.history_decisions import Decided, decide_with_no_past
from breakeven_service.features.decisions.rows import StoredDecision
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.scoring.log_writer import LogWriter


class HistoryWriter(LogWriter):
    """A `LogWriter` whose entries are only fingerprints until the commit. `finish` gives the batch its decisions."""

    def __init__(self, loaded: LoadedRevision, batch: Batch) -> None:
        assert loaded.history_policy is not None
        self._policy = loaded.history_policy
        self._undecided: Undecided | None = None
        super().__init__(loaded, batch)

    def undecided(self) -> Undecided:
        rows = self._rows if len(self.pending) == len(self._rows) else self._rows[self._pending_indices()]
        self._undecided = Undecided(self._policy, rows)
        return self._undecided

    def finish(self) -> None:
        batch = self._batch
        decided = self._undecided.decided if self._undecided and self.pending and batch.annotations.stored else None
        knows_no_past = decided is None
        if decided is None:
            decided = decide_with_no_past(self._policy, self.undecided().rows)
            complete_entries(self._policy, self.pending, decided)
        if not self._policy.decider.chooser.has_fixed_costs and lacks_a_cost(decided):
            raise self._cost_error(decided)
        if len(self.pending) < len(self._rows):
            self._replay_later_repeats()
            decided = self._with_replays(decided)

        batch.rows_with_history = decided.rows_with_history
        batch.logits = decided.logits
        batch.decisions = decided.decisions
        if self._policy.exploration is not None:
            batch.annotations.explored = Entries(batch.decider.compiled_policy, decided.entries).explored.tolist()
        if decided.has_doubts or knows_no_past:
            batch.history_doubts = self._find_doubts(decided, knows_no_past=knows_no_past)

    def _make_entries(self) -> list[bytes]:
        return self._fingerprints

    def _replay_repeats_within_batch(self) -> None:
        """Leaves the first record of each id pending. The later ones can be replayed only once that is decided."""
        first_indices = self._first_indices()
        self.pending = [self.pending[index] for index in sorted(first_indices.values())]
        fingerprints = self._fingerprints
        reused = [
            index for index, each in enumerate(self._ids) if fingerprints[index] != fingerprints[first_indices[each]]
        ]
        if reused and not self._batch.reports_errors:
            raise self._id_reused(reused[:MAX_FAULTS])

    def _replay_later_repeats(self) -> None:
        firsts = {decision.id: StoredDecision(decision.revision, decision.entry) for decision in self.pending}
        first_indices = self._first_indices()
        repeats = [index for index, each in enumerate(self._ids) if each in firsts and first_indices[each] != index]
        self._add_replays(repeats, firsts, {self._loaded.revision: self._loaded})

    def _with_replays(self, decided: Decided) -> Decided:
        """The decisions with a stand-in for each record that is replayed, whose result takes the place of that."""
        indices = self._pending_indices()
        others = np.setdiff1d(np.arange(len(self._rows)), indices)
        stand_ins = decide_with_no_past(self._policy, self._rows[others])
        return Decided.join([decided, stand_ins]).take(np.argsort(np.concatenate([indices, others])))

    def _first_indices(self) -> dict[str, int]:
        return {decision_id: index for index, decision_id in reversed(list(enumerate(self._ids)))}

    def _pending_indices(self) -> Ints:
        first_indices = self._first_indices()
        return np.array([first_indices[decision.id] for decision in self.pending], np.int64)

    def _find_doubts(self, decided: Decided, *, knows_no_past: bool) -> dict[HistoryDoubt, Flags]:
        doubts: dict[HistoryDoubt, Flags] = {"late_record": decided.is_late, "time_in_future": decided.is_in_future}
        if knows_no_past and self.pending:
            doubts["history_unavailable"] = np.ones(len(self._rows), np.bool_)
        return {code: mask for code, mask in doubts.items() if mask.any() and self._policy.layout is not None}

    def _cost_error(self, decided: Decided) -> InvalidInput:
        rows = decided.rows_with_history
        faults = self._policy.decider.find_cost_faults(rows, decided.decisions, first_record=0, limit=MAX_FAULTS)
        indices = self._pending_indices()
        numbers = [self._batch.record_number(int(indices[position])) for position in faults]
        return invalid_records(
            [
                fault._replace(pointer=pointer("records", number))
                for fault, number in zip(faults.values(), numbers, strict=True)
            ]
        )
