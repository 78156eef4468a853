"""Warns when a policy whose version reads past outcomes no longer gets any, or gets only the positives."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.decision_log.entries import Entries
from breakeven.errors import Notice
from breakeven.history.aggregator import UNKNOWN
from breakeven.history.past import reads_negatives, reads_outcomes
from breakeven.history.silence import (
    DecidedRecords,
    OutcomeCounts,
    Silence,
    find_lack_of_negatives,
    find_silence,
    find_time_range,
    grace_seconds,
)
from breakeven.tables.labels import class_index
from breakeven_service.db.models import MICROSECONDS, DecisionRow, HistoryRecordRow
from breakeven_service.features.decisions.log import DecisionLog
from breakeven_service.features.history_state.catalog import read_catalog
from breakeven_service.features.versions.history_features import load_history

# The latest decisions are all read: as many as one request may have, which share one time of deciding. If those do not
# reach back far enough, some are read from each of a series of ever older and longer spans.
_LATEST_DECISIONS = 100_000
_OLDER_SPANS = 100
_DECISIONS_PER_SPAN = 400
_GRACES_LOOKED_BACK = 10
# Where only exceptions are reported and none has been yet, this share of those that the model expects should come.
_TRUST_IN_PROBABILITIES = 0.5


def find_stopped_outcome_warnings(session: Session, log: DecisionLog) -> list[Notice]:
    """Goes by the records' own times, whatever span the monitor was asked about."""
    history = load_history(session, log.live.version)
    catalog = None if history is None else read_catalog(session.connection(), log.log_id)
    if history is None or catalog is None or not reads_outcomes(history):
        return []
    delay = max(history.outcome_delay or 0, SECONDS_PER_DAY * log.live.settings.outcome_delay_days)
    rows = _sample_decisions(session, log, catalog.id, seconds=delay + _GRACES_LOOKED_BACK * grace_seconds(delay))
    if not rows:
        return []
    _, revisions, entries, times, actions, outcomes = zip(*rows, strict=True)
    if reads_negatives(history) and catalog.live_view is not None:
        assumed = dict(catalog.live_view.assumed)
        counted = [assumed.get(row.action, UNKNOWN) if row.outcome <= UNKNOWN else row.outcome for row in rows]
        counts = find_lack_of_negatives(np.array(times), np.array(counted), delay)
        if counts is not None:
            return [_build_only_positives_warning(log.name, counts)]
    records = DecidedRecords(
        times=np.array(times),
        actions=np.unique(actions, return_inverse=True)[1],
        is_reported=np.array(outcomes) > UNKNOWN,
        chances=_guess_chances(log, revisions, entries),
    )
    silence = find_silence(records, delay)
    return [] if silence is None else [_build_stopped_warning(log.name, silence)]


def _build_only_positives_warning(policy: str, counts: OutcomeCounts) -> Notice:
    return Notice(
        "outcomes_only_positive",
        f"Negative outcomes are not arriving. Of {sum(counts):,} decisions that are old enough to have an outcome, "
        f"{counts.positives:,} are positive, {counts.negatives:,} are negative and the rest have none. The version "
        "reads past outcomes, so it takes the rate of positives to be near 100% wherever there was one.",
        remedy="Report the negatives too, or set assume_outcome.",
        parts={
            "policy": policy,
            "decisions": sum(counts),
            "positives": counts.positives,
            "negatives": counts.negatives,
        },
    )


def _build_stopped_warning(policy: str, silence: Silence) -> Notice:
    days = float(f"{silence.seconds / SECONDS_PER_DAY:.3g}")
    expected = round(silence.expected)
    return Notice(
        "outcomes_stopped",
        f"Outcomes are not arriving. Of {silence.records:,} decisions from the last {days:g} days that are old "
        f"enough to have one, {silence.reported:,} do, and about {expected:,} should. The version reads past "
        "outcomes, so it is missing more and more positives.",
        remedy=f"Send them to POST /v1/policies/{policy}/outcomes. Late ones count as soon as they come.",
        parts={
            "policy": policy,
            "days": days,
            "decisions": silence.records,
            "outcomes": silence.reported,
            "expected_outcomes": expected,
        },
    )


def _sample_decisions(session: Session, log: DecisionLog, history_id: int, *, seconds: float) -> list[Any]:
    """Decisions whose records' times reach back by `seconds`, if the log's do."""
    first, last = (
        session.scalar(select(extreme(DecisionRow.decided_at)).where(DecisionRow.log_id == log.log_id))
        for extreme in (func.min, func.max)
    )
    if first is None or last is None:
        return []
    rows = _read_decisions(session, log, history_id, first, last + 1, limit=_LATEST_DECISIONS)
    if not rows:
        return []
    first_time, present = find_time_range(np.array([row.time for row in rows]))
    oldest_read = min(row.decided_at for row in rows)
    if present - first_time >= seconds or oldest_read == first:
        return rows
    ages = np.geomspace(max(last - oldest_read, MICROSECONDS / 1000), last - first + MICROSECONDS, _OLDER_SPANS + 1)
    for until, since in pairwise(min(last - int(age), oldest_read) for age in ages):
        rows += _read_decisions(session, log, history_id, since, until, limit=_DECISIONS_PER_SPAN)
    return rows


def _read_decisions(
    session: Session, log: DecisionLog, history_id: int, since: int, until: int, *, limit: int
) -> list[Any]:
    """The last decisions from `since` and before `until`, in microseconds, with what the history has of each."""
    latest = (
        select(DecisionRow.id, DecisionRow.decided_at, DecisionRow.revision, DecisionRow.entry)
        .where(DecisionRow.log_id == log.log_id, DecisionRow.decided_at.between(since, until - 1))
        .order_by(DecisionRow.decided_at.desc())
        .limit(limit)
        .subquery()
    )
    columns = (HistoryRecordRow.time, HistoryRecordRow.action, HistoryRecordRow.outcome)
    is_its_record = (HistoryRecordRow.history_id == history_id) & (HistoryRecordRow.id == latest.c.id)
    # An outer join, so that the database starts from the decisions, and never scans the history.
    query = select(latest.c.decided_at, latest.c.revision, latest.c.entry, *columns)
    rows = session.execute(query.select_from(latest.outerjoin(HistoryRecordRow, is_its_record)))
    return [row for row in rows if row.time is not None]


def _guess_chances(log: DecisionLog, revisions: Sequence[int], entries: Sequence[bytes]) -> Floats:
    """Each decision's chance of a report. A flagged record may never have one, since it may have been declined."""
    assumption = log.live.settings.assume_outcome
    chances = np.zeros(len(revisions))
    revision_numbers = np.array(revisions)
    for revision in set(revisions):
        policy = log.load_revision(revision).compiled_policy
        rows = np.flatnonzero(revision_numbers == revision)
        decided = Entries.unpack(policy, [entries[row] for row in rows.tolist()])
        chances[rows] = ~np.array(policy.catch_mask())[decided.actions]
        if assumption is not None:
            is_assumed = np.isin(policy.costs.actions, assumption["actions"])[decided.actions]
            probabilities = decided.numbers[is_assumed, decided.layout.class_probabilities]
            otherwise = 1 - probabilities[:, class_index(assumption["label"], policy.classes, at="")]
            chances[rows[is_assumed]] = _TRUST_IN_PROBABILITIES * otherwise
    return chances
