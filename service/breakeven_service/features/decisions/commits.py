"""Commits a group of requests' decisions in one transaction. For a policy with history, it makes them there too."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from sqlalchemy import Connection

from breakeven._base.arrays import Floats
from breakeven.decision.choice import EXPECTED_COST
from breakeven.decision_log.entries import FINGERPRINT_BYTES, Entries
from breakeven_service.features.decisions.commit_guard import CommitGuard, Origin
from breakeven_service.features.decisions.history_decisions import Decided, HistoryPolicy, decide_and_remember
from breakeven_service.features.decisions.rows import NewDecision, StoredById, find_earlier_decisions, insert_decisions
from breakeven_service.features.history_state.catalog import lock_catalog
from breakeven_service.features.history_state.ledger import Ledger


@dataclass(slots=True)
class Undecided:
    """A request's records that wait for their past, one for each of its decisions, whose entries are only fingerprints.

    The commit completes those entries, and sets `decided`. If that lacks a cost, nothing of the request was stored.
    """

    policy: HistoryPolicy
    rows: Floats
    decided: Decided | None = None


def commit_decisions(
    connection: Connection, guard: CommitGuard, requests: list[list[NewDecision]], origins: set[Origin]
) -> list[StoredById]:
    """Stores the requests whose ids are all new. Returns each request's earlier decisions.

    Nearly all ids are new, so they are inserted without being looked up. If one turns out to be taken, the
    insert is rolled back, and tried again without the requests that have such an id.

    Nearly always, too, the guard has confirmed the origins. The first insert then checks that the change mark
    still stands, because a statement of its own would cost a tenth of the rate. Any later try asks the guard.
    """
    answers: list[StoredById] = [{} for _ in requests]
    to_insert = list(chain.from_iterable(requests))
    change_mark = guard.mark_that_confirms(origins)
    while True:
        _begin(connection)
        if insert_decisions(connection, to_insert, change_mark):
            _commit(connection, guard, origins, change_mark)
            return answers
        change_mark = None
        connection.rollback()
        answers = find_earlier_decisions(connection, requests)
        connection.rollback()  # ends the transaction that the look-up began
        to_insert = []
        for decisions, earlier in zip(requests, answers, strict=True):
            if not earlier:
                to_insert += decisions


def decide_and_commit(
    connection: Connection,
    guard: CommitGuard,
    requests: list[list[NewDecision]],
    records: Sequence[Undecided],
    origins: set[Origin],
) -> list[StoredById]:
    """As `commit_decisions`, for requests of one revision that share no id. They are decided as one batch."""
    policy = records[0].policy
    answers: list[StoredById] = [{} for _ in requests]
    change_mark = guard.mark_that_confirms(origins)
    refused: set[int] = set()
    is_first_try = True
    while True:
        _begin(connection)
        catalog = lock_catalog(connection, policy.log_id)
        if not is_first_try:
            answers = find_earlier_decisions(connection, requests)
        indices = [index for index, earlier in enumerate(answers) if not earlier and index not in refused]
        if not indices:
            guard.commit(connection, origins)
            return answers

        decisions = [decision for index in indices for decision in requests[index]]
        decided = decide_and_remember(
            None if catalog is None else Ledger(connection, catalog),
            policy,
            [decision.id for decision in decisions],
            np.concatenate([records[index].rows for index in indices]),
            may_be_known=not is_first_try,
        )
        if decided is not None:
            _share_out(decided, decisions, [records[index] for index in indices])
            if lacks_a_cost(decided):
                refused.update(index for index in indices if lacks_a_cost(records[index].decided))
            elif insert_decisions(connection, decisions, change_mark):
                _commit(connection, guard, origins, change_mark)
                return answers
        connection.rollback()
        change_mark = None
        is_first_try = False


def lacks_a_cost(decided: Decided | None) -> bool:
    """Whether a formula has no value for some record, given its past."""
    return decided is not None and bool(np.isnan(decided.decisions[EXPECTED_COST]).any())


def complete_entries(policy: HistoryPolicy, decisions: list[NewDecision], decided: Decided) -> None:
    """Adds the numbers of `decided` to entries that have only their fingerprints."""
    fingerprints = [decision.entry[:FINGERPRINT_BYTES] for decision in decisions]
    entries = Entries(policy.decider.compiled_policy, decided.entries).pack(fingerprints)
    for decision, entry in zip(decisions, entries, strict=True):
        decision.entry = entry


def _share_out(decided: Decided, decisions: list[NewDecision], requests: Sequence[Undecided]) -> None:
    complete_entries(requests[0].policy, decisions, decided)
    start = 0
    for request in requests:
        request.decided = decided.take(slice(start, start + len(request.rows)))
        start += len(request.rows)


def _begin(connection: Connection) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")


def _commit(connection: Connection, guard: CommitGuard, origins: set[Origin], change_mark: int | None) -> None:
    if change_mark is None:
        guard.commit(connection, origins)
    else:
        connection.commit()
