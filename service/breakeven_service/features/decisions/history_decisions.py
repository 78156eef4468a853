"""Decides records by their past, inside the transaction that stores the decisions and adds them to that past.

So a record counts once, a crash loses nothing, and all workers agree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision.choice import ACTION
from breakeven.decision_log.entries import Entries, Exploration
from breakeven.history.aggregator import UNKNOWN, Reading, States, count_outcomes
from breakeven.model.form import History
from breakeven.scoring.pipeline import Decider
from breakeven_service.features.history_state.catalog import NO_ACTION, Catalog, View
from breakeven_service.features.history_state.ledger import Ledger, history_gone
from breakeven_service.features.history_state.matching import displaced_id
from breakeven_service.features.history_state.reading import TimeLimit
from breakeven_service.features.history_state.records import Records, read_records, write_records


@dataclass(frozen=True, kw_only=True, eq=False)
class HistoryPolicy:
    """A revision of a policy that keeps a history. `layout` is None if its own version reads none."""

    log_id: int
    revision: int
    decider: Decider
    exploration: Exploration | None
    catalog: Catalog  # as it was when the revision was loaded
    layout: History | None
    time_limit: TimeLimit


class Decided(NamedTuple):
    """Some records with their decisions. All but `decisions`, which is as `choose` gives it, have a row for each."""

    rows_with_history: Floats
    logits: Floats
    decisions: Floats
    entries: Floats  # the `numbers` of `Entries`
    is_late: Flags
    is_in_future: Flags
    has_doubts: bool  # if not, no record is marked in those two

    @classmethod
    def join(cls, parts: Sequence["Decided"]) -> "Decided":
        return cls(
            rows_with_history=np.concatenate([part.rows_with_history for part in parts]),
            logits=np.concatenate([part.logits for part in parts]),
            decisions=np.concatenate([part.decisions for part in parts], axis=1),
            entries=np.concatenate([part.entries for part in parts]),
            is_late=np.concatenate([part.is_late for part in parts]),
            is_in_future=np.concatenate([part.is_in_future for part in parts]),
            has_doubts=any(part.has_doubts for part in parts),
        )

    def take(self, selection: slice | Ints) -> "Decided":
        return Decided(
            rows_with_history=self.rows_with_history[selection],
            logits=self.logits[selection],
            decisions=np.ascontiguousarray(self.decisions[:, selection]),
            entries=self.entries[selection],
            is_late=self.is_late[selection],
            is_in_future=self.is_in_future[selection],
            has_doubts=self.has_doubts,
        )


def decide_with_no_past(policy: HistoryPolicy, rows: Floats) -> Decided:
    """Decides records as if their entities were new, and stores nothing."""
    assert policy.decider.history is not None
    features = policy.decider.history.features_with_no_past(len(rows))
    return _decide(policy, rows, Reading(features, np.zeros(len(rows))), np.zeros(len(rows), np.bool_))


def decide_and_remember(
    ledger: Ledger | None, policy: HistoryPolicy, ids: list[str], rows: Floats, *, may_be_known: bool
) -> Decided | None:
    """Decides records in time order, and adds them to the history. Their ids must differ, and have no decision.

    The history may have some as past records, which must not count again. Unless they `may_be_known`, that is not
    looked up; if it then turns out so, the answer is None, and the caller must roll back.
    """
    stage = policy.decider.history
    assert stage is not None
    if ledger is None or ledger.catalog.id != policy.catalog.id:
        if policy.layout is not None:
            raise history_gone()
        return decide_with_no_past(policy, rows)
    catalog = ledger.catalog
    values = stage.values_of(rows)
    if len(catalog.inputs) > values.shape[1]:  # another version is about to join
        values = np.pad(values, [(0, 0), (0, len(catalog.inputs) - values.shape[1])], constant_values=np.nan)
    records = Records.build(catalog, ids, values, np.full(len(ids), UNKNOWN))
    is_in_future = records.times > policy.time_limit.now()
    is_new = ~np.isnan(records.times) & ~is_in_future
    known = _set_known_apart(ledger, records, is_new) if may_be_known else None

    view = _find_view(catalog, policy.layout)
    if view is None:
        decided = decide_with_no_past(policy, rows)
    else:
        states = ledger.read_states(view, values)
        decided = _decide_in_time_order(policy, view, states, rows, records, is_new, is_in_future)
        ledger.write_states(view, states)

    records = replace(records, actions=_name_actions(policy, decided))
    new_records = records if is_new.all() else records.take(is_new)
    if write_records(ledger.connection, catalog, new_records, replace=False) < len(new_records):
        return None
    for other_view in catalog.views:
        if other_view is not view:
            ledger.apply(other_view, new_records)
    if known:
        action_by_id = dict(zip(ids, records.actions, strict=True))
        ledger.swap(known, replace(known, actions=[action_by_id[record_id] for record_id in known.ids]))
    return decided


def _find_view(catalog: Catalog, layout: History | None) -> View | None:
    """The view that a revision reads: the live one, unless the policy has just moved on."""
    if layout is None:
        return None
    for view in sorted(catalog.views, key=lambda view: view.needed_until is not None):
        if view.built_to is None and view.layout == layout:
            return view
    raise history_gone()


def _set_known_apart(ledger: Ledger, records: Records, is_new: Flags) -> Records:
    """Returns the stored records that are the same as some of these, and clears their marks in `is_new`.

    A stored record that only has the same id gives it up.
    """
    stored = read_records(ledger.connection, ledger.catalog, records.ids)
    index_by_id = {record_id: index for index, record_id in enumerate(records.ids)}
    indices = np.array([index_by_id[record_id] for record_id in stored.ids], np.int64)
    is_same = stored.times == records.times[indices]
    is_new[indices[is_same]] = False
    others = stored.take(~is_same)
    if others:
        ledger.swap(others, replace(others, ids=list(map(displaced_id, others.ids, others.times.tolist()))))
    return stored.take(is_same)


def _decide_in_time_order(
    policy: HistoryPolicy,
    view: View,
    states: States,
    rows: Floats,
    records: Records,
    is_new: Flags,
    is_in_future: Flags,
) -> Decided:
    """Decides the records, and adds those that are new to `states`, with the outcomes that their actions imply."""
    assert policy.decider.history is not None
    reader = policy.decider.history.aggregator
    assert reader is not None
    counts = is_new.astype(np.float64)
    if not view.assumed:
        return _decide(policy, rows, reader.read_and_add(states, records.values, counts), is_in_future)

    parts = []
    spans = list(_split_by_delay(records.values[:, reader.time_column], view.layout.outcome_delay or 0.0))
    for span in spans:
        values = records.values[span]
        decided = _decide(policy, rows[span], reader.read_and_add(states, values, counts[span]), is_in_future[span])
        outcomes = replace(records.take(span), actions=_name_actions(policy, decided)).outcomes_under(view.assumed)
        reader.add(states, values, np.zeros(len(span)), counts[span, None] * count_outcomes(outcomes))
        parts.append(decided)
    return Decided.join(parts).take(np.argsort(np.concatenate(spans)))


def _split_by_delay(times: Floats, delay: float) -> Iterator[Ints]:
    """The records' indices in time order, in spans so short that no outcome counts within its own."""
    order = np.argsort(times, kind="stable")
    ordered = times[order]
    start = 0
    while start < len(order):
        stop = max(ordered.searchsorted(ordered[start] + delay), ordered.searchsorted(ordered[start], side="right"))
        yield order[start:stop]
        start = int(stop)


def _decide(policy: HistoryPolicy, rows: Floats, reading: Reading, is_in_future: Flags) -> Decided:
    decider = policy.decider
    assert decider.history is not None
    joined = decider.history.join(rows, reading.features)
    logits = decider.scorer.logits(joined)
    decisions = decider.chooser.choose(logits, joined)
    costs = decider.chooser.costs_of(joined)
    entries = Entries.from_decisions(decider.compiled_policy, decisions, logits, costs, policy.exploration)
    # Requests of one moment overtake each other, which makes no difference to speak of.
    tolerance = 0.0 if policy.layout is None else policy.layout.half_lives[0] / 10
    is_late = reading.lateness > tolerance
    return Decided(
        rows_with_history=joined,
        logits=logits,
        decisions=decisions,
        entries=entries.numbers,
        is_late=is_late,
        is_in_future=is_in_future,
        has_doubts=bool(is_late.any() or is_in_future.any()),
    )


def _name_actions(policy: HistoryPolicy, decided: Decided) -> list[str]:
    """A record whose costs have no value has no action. Its request is about to be refused."""
    action_by_index = policy.decider.action_by_index
    return [action_by_index.get(index, NO_ACTION) for index in decided.decisions[ACTION].tolist()]
