"""One request's decisions, on their way into the log. A repeated id gets its first decision again."""

import time
from collections import defaultdict
from collections.abc import Mapping

from breakeven.decision_log.entries import FINGERPRINT_BYTES, Entries, fingerprints
from breakeven.errors import MAX_FAULTS, Conflict, Fault, InvalidInput, TooLarge, pointer, quote, quote_all
from breakeven.scoring.batch import Batch, LogAnnotations
from breakeven_service.features.decisions.recorder import NewDecision, Stored
from breakeven_service.features.scoring.loaded_revision import LoadedRevision

MAX_LOGGED_RECORDS = 100_000


class LogWriter:
    """`new` has the decisions still to be stored. Raises Conflict, before any is, if an id has two records."""

    def __init__(self, compiled: LoadedRevision, batch: Batch) -> None:
        if len(batch.logits) > MAX_LOGGED_RECORDS:
            raise TooLarge(
                "too_many_rows", f"This policy stores decisions. Send at most {MAX_LOGGED_RECORDS:,} at once."
            )
        self._revision, self._batch = compiled.revision, batch
        (ids, records), rows, decider = batch.identified(), batch.rows(), compiled.decider
        entries = Entries.of(
            decider.rule, batch.fields, batch.logits, decider.chooser.costs_of(rows), compiled.exploration
        )
        self._fingerprints = fingerprints(batch.rows_to_compare(decider), compiled.secret)
        self.marks = LogAnnotations(ids, entries.explored.tolist() if compiled.exploration else [False] * len(ids))
        log_id, revision, now = compiled.log_id, compiled.revision, time.time_ns() // 1000
        self.new: list[NewDecision] = [
            (log_id, decision_id, revision, now, entry, record)
            for decision_id, entry, record in zip(ids, entries.packed(self._fingerprints), records, strict=True)
        ]
        if len(ids) > 1 and len(set(ids)) < len(ids):
            firsts = {decision[1]: decision for decision in reversed(self.new)}
            repeats = [place for place, each in enumerate(self.new) if firsts[each[1]] is not each]
            self._replay(repeats, {key: (revision, first[4]) for key, first in firsts.items()}, {revision: compiled})
            self.new = list(firsts.values())

    def replay(self, stored: Stored, revisions: Mapping[int, LoadedRevision]) -> None:
        """`revisions` are those that made the `stored` decisions."""
        self._replay([place for place, each in enumerate(self.marks.ids) if each in stored], stored, revisions)
        self.new = [decision for decision in self.new if decision[1] not in stored]

    def _replay(self, places: list[int], stored: Stored, revisions: Mapping[int, LoadedRevision]) -> None:
        differing = []
        by_revision = defaultdict(list)
        for place in places:
            by_revision[stored[self.marks.ids[place]][0]].append(place)
        for number, own in by_revision.items():
            first = revisions[number]
            entries, ours = [stored[self.marks.ids[place]][1] for place in own], self._fingerprints_under(first, own)
            differing += [
                place for place, entry, our in zip(own, entries, ours, strict=True) if our != entry[:FINGERPRINT_BYTES]
            ]
            for place, result in zip(own, Entries.unpacked(first.decider.rule, entries).results(), strict=True):
                self.marks.replays[place] = result | {"revision": number}
        if differing:
            raise self._conflict(sorted(differing)[:MAX_FAULTS])

    def _fingerprints_under(self, first: LoadedRevision, places: list[int]) -> list[bytes]:
        """A record is the same if the revision that first decided it would read it the same."""
        if first.revision == self._revision:
            return [self._fingerprints[place] for place in places]
        try:
            return fingerprints(self._batch.rows_to_compare(first.decider, places), first.secret)
        except InvalidInput:  # a table with none of that revision's columns
            return [b""] * len(places)

    def _conflict(self, places: list[int]) -> Conflict:
        ids = [self.marks.ids[place] for place in places]
        faults = [
            Fault(pointer("records", self._batch.number_of(place)), f"{quote(each)} was decided with other values.")
            for place, each in zip(places, ids, strict=True)
        ]
        detail = f"The id {quote_all(ids, most=3)} has a decision on other values. Give each decision an id of its own."
        return Conflict("id_reused", f"{detail} Nothing of this request was stored.", faults=faults)
