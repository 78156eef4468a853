"""Prepares one request's decisions for the log. An id that has a decision already gets that decision again."""

from collections import defaultdict
from collections.abc import Mapping

from breakeven.decision_log.entries import FINGERPRINT_BYTES, Entries, fingerprint_rows
from breakeven.errors import MAX_FAULTS, Conflict, Fault, InvalidInput, TooLarge, pointer, quote, quote_all
from breakeven.scoring.batch import ID_REUSED_REMEDY, Batch, LogAnnotations, Replay
from breakeven_service.features.decisions.commits import Undecided
from breakeven_service.features.decisions.rows import NewDecision, StoredById, StoredDecision
from breakeven_service.features.scoring.loaded_revision import LoadedRevision

MAX_LOGGED_RECORDS = 100_000

_IDS_NAMED_IN_ERROR = 3
_NO_FINGERPRINT = b""  # equal to no stored one


class LogWriter:
    """Turns a batch into rows for the log, and keeps the batch's annotations. It does not touch the database.

    Constructing it explores, which changes some of the batch's actions. `pending` has the decisions still to be stored.
    If an id comes with two different records, `Conflict` is raised before any decision is stored, unless the batch
    reports errors by record.
    """

    def __init__(self, loaded: LoadedRevision, batch: Batch) -> None:
        self._rows = batch.rows()
        if len(self._rows) > MAX_LOGGED_RECORDS:
            raise TooLarge(
                "too_many_rows",
                "This policy stores decisions.",
                remedy=f"Send at most {MAX_LOGGED_RECORDS:,} at once.",
                parts={"limit": MAX_LOGGED_RECORDS},
            )
        self._loaded = loaded
        self._batch = batch
        ids, records = batch.identify()
        self._ids = ids
        self._fingerprints = _fingerprint(batch, loaded)
        batch.annotations = LogAnnotations(ids, explored=[False] * len(ids))

        log_id = loaded.log_id
        revision = loaded.revision
        self.pending = [
            NewDecision(log_id, decision_id, revision, entry, record)
            for decision_id, entry, record in zip(ids, self._make_entries(), records, strict=True)
        ]
        if len(ids) > 1 and len(set(ids)) < len(ids):
            self._replay_repeats_within_batch()

    def undecided(self) -> Undecided | None:
        """The records of the `pending` decisions, if the commit is to decide them."""
        return None

    def finish(self) -> None:
        """Call it once the pending decisions are stored, or could not be."""

    def _make_entries(self) -> list[bytes]:
        decider = self._loaded.decider
        batch = self._batch
        exploration = self._loaded.exploration
        costs = decider.chooser.costs_of(self._rows)
        entries = Entries.from_decisions(decider.compiled_policy, batch.decisions, batch.logits, costs, exploration)
        if exploration is not None:
            batch.annotations.explored = entries.explored.tolist()
        return entries.pack(self._fingerprints)

    def replay(self, earlier: StoredById, revisions: Mapping[int, LoadedRevision]) -> None:
        """Answers the records whose ids have `earlier` decisions with those. `revisions` made them."""
        indices = [index for index, decision_id in enumerate(self._ids) if decision_id in earlier]
        self._add_replays(indices, earlier, revisions)
        self.pending = [decision for decision in self.pending if decision.id not in earlier]

    def _replay_repeats_within_batch(self) -> None:
        """Leaves the first decision on each id pending, and makes replays of the later ones."""
        first_decisions: StoredById = {}
        pending = []
        repeats = []
        for index, decision in enumerate(self.pending):
            if decision.id in first_decisions:
                repeats.append(index)
            else:
                first_decisions[decision.id] = StoredDecision(decision.revision, decision.entry)
                pending.append(decision)
        self._add_replays(repeats, first_decisions, {self._loaded.revision: self._loaded})
        self.pending = pending

    def _add_replays(self, indices: list[int], earlier: StoredById, revisions: Mapping[int, LoadedRevision]) -> None:
        """Annotates the records at `indices` as replays. Refuses those that are not the record first decided."""
        indices_by_revision = defaultdict(list)
        for index in indices:
            indices_by_revision[earlier[self._ids[index]].revision].append(index)

        replays = self._batch.annotations.replays
        reused = self._batch.annotations.reused
        reused.difference_update(indices)  # a stored decision comes before one of this batch
        for number, revision_indices in indices_by_revision.items():
            first_revision = revisions[number]
            entries = [earlier[self._ids[index]].entry for index in revision_indices]
            new_fingerprints = self._fingerprints_under(first_revision, revision_indices)
            results = Entries.unpack(first_revision.decider.compiled_policy, entries).results()
            for index, entry, fingerprint, result in zip(
                revision_indices, entries, new_fingerprints, results, strict=True
            ):
                if fingerprint != entry[:FINGERPRINT_BYTES]:
                    reused.add(index)
                replays[index] = Replay(number, result)
        if reused and not self._batch.reports_errors:
            raise self._id_reused(sorted(reused)[:MAX_FAULTS])

    def _fingerprints_under(self, first_revision: LoadedRevision, indices: list[int]) -> list[bytes]:
        """The records' fingerprints as the revision that first decided their ids would take them.

        So two records are the same if that revision reads them the same, whatever a later one reads.
        """
        if first_revision.revision == self._loaded.revision:
            return [self._fingerprints[index] for index in indices]
        try:
            return _fingerprint(self._batch, first_revision, indices)
        except InvalidInput:  # a table with none of that revision's columns
            return [_NO_FINGERPRINT] * len(indices)

    def _id_reused(self, indices: list[int]) -> Conflict:
        ids = [self._ids[index] for index in indices]
        faults = []
        for index, decision_id in zip(indices, ids, strict=True):
            record = pointer("records", self._batch.record_number(index))
            detail = self._batch.locate(index, f"{quote(decision_id)} was decided with other values.")
            faults.append(Fault(record, detail))
        return Conflict(
            "id_reused",
            f"The id {quote_all(ids, most=_IDS_NAMED_IN_ERROR)} has a decision on other values.",
            remedy=f"{ID_REUSED_REMEDY} Nothing of this request was stored.",
            parts={"ids": ids[:_IDS_NAMED_IN_ERROR]},
            faults=faults,
        )


def _fingerprint(batch: Batch, revision: LoadedRevision, indices: list[int] | None = None) -> list[bytes]:
    decider = revision.decider
    rows = batch.rows_to_fingerprint(decider, indices)
    if decider.decisive_count < rows.shape[1]:
        rows = rows[:, : decider.decisive_count]
    return fingerprint_rows(rows, revision.fingerprint_secret)
