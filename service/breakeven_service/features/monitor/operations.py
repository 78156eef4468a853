"""A policy by period and revision: what it scored, against its plan, and what that cost."""

import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven.decision.chooser import Chooser
from breakeven.decision_log.accounts import Books, account_of, pooled, sums_of
from breakeven.decision_log.entries import Entries
from breakeven.errors import InvalidInput
from breakeven.evaluation.sample import DecidedSample
from breakeven.traffic.drift import score_drift
from breakeven.traffic.estimate import estimate_prior
from breakeven.traffic.histogram import BINS, Histogram
from breakeven_service.db.database import Database
from breakeven_service.db.models import MICROSECONDS
from breakeven_service.features.decisions.log import Log, decided_between
from breakeven_service.features.monitor.schemas import Monitor, MonitorQuery, MonitorRow
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.traffic.tallies import read_tallies
from breakeven_service.features.versions.validation_data import VersionValidationData

MAX_ROWS = 400

_SECONDS = {"hour": 3600, "day": 86400, "week": 7 * 86400}
_FIRST_MONDAY = 4 * 86400

Key = tuple[float, int]  # a period's start, and a revision


def monitor(database: Database, name: str, query: MonitorQuery) -> Monitor:
    length, (since, until) = _SECONDS[query.period], query.seconds()
    with database.read() as session:
        log = Log(session, name)
        if query.since is None:
            since = _start_of(max(min(until, time.time(), log.mature_until) - 29 * length, 0), length)
        counts: dict[Key, Any] = defaultdict(float)
        for tally in read_tallies(session, log.log_id, since, until):
            counts[_start_of(tally.started_at, length), tally.revision] += tally.counts
        books = _books(log, since, min(until, log.mature_until), length)
        keys = sorted(counts.keys() | books.keys())
        revisions, periods = [], []
        for number in sorted({revision for _, revision in keys[-MAX_ROWS:]}):
            view, own = _RevisionView(session, number, log.draft(number)), [key for key in keys if key[1] == number]
            revisions.append(view.row(None, sum(counts[key] for key in own), pooled(books.get(key, {}) for key in own)))
            periods += [view.row(key[0], counts[key], books.get(key, {})) for key in own if key >= keys[-MAX_ROWS:][0]]
    return Monitor(
        policy=name,
        since=query.since or _time(since),
        mature_until=_time(log.mature_until),
        volume=round(sum(each[:BINS].sum() for each in counts.values() if np.ndim(each))),
        outcomes=account_of(pooled(books.values())) if books else None,
        revisions=revisions,
        periods=sorted(periods, key=lambda row: (row.start, row.revision)),
        warnings=_warnings(log.live, len(keys)),
    )


class _RevisionView:
    def __init__(self, session: Session, number: int, draft: Draft) -> None:
        self._number, self._draft = number, draft
        basis = VersionValidationData(session, draft.version, draft.settings.evidence_dataset)
        self._reference, self._plan, self._prior = basis.reference(), None, draft.rule.priors[-1]
        with suppress(InvalidInput):  # the held-out rows lack a field
            decided = DecidedSample.of(basis.sample(draft.report.fields), Chooser(draft.rule))
            rates = np.bincount(decided.actions, decided.weights, len(draft.rule.costs.actions))
            if (exploration := draft.exploration()) is not None:
                rates[[exploration.source, exploration.target]] += (
                    rates[exploration.source] * exploration.share * np.array([-1, 1])
                )
            self._plan = dict(zip(draft.rule.costs.actions, rates.tolist(), strict=True))
            self._prior = float(decided.weights @ decided.is_positive)

    def row(self, start: float | None, counts: Floats | float, books: Books) -> MonitorRow:
        actions, features = self._draft.rule.costs.actions, self._draft.version.details["features"]
        tally = counts + np.zeros(BINS + 1 + len(actions) + len(features))
        scores = Histogram.of_counts(tally)
        volume, unseen = scores.total, zip(features, tally[-len(features) :], strict=True)
        return MonitorRow(
            start=None if start is None else _time(start),
            revision=self._number,
            version=self._draft.settings.version,
            volume=round(volume),
            action_rates=dict(zip(actions, tally[BINS + 1 :] / volume, strict=False)) if volume else {},
            planned_action_rates=self._plan,
            prior=self._prior,
            estimated_prior=estimate_prior(scores, self._reference, today=self._prior) if volume else None,
            score_drift=score_drift(scores, self._reference, self._prior) if volume else None,
            unseen_categories={feature["name"]: round(count) for feature, count in unseen if count},
            expected_cost=tally[BINS] / volume if volume else None,
            outcomes=account_of(books) if books else None,
        )


def _books(log: Log, since: float, until: float, length: int) -> dict[Key, Books]:
    books: dict[Key, Books] = {}
    for piece in log.pieces(decided_between(since, until), with_records=False):
        labels = log.labels(piece)
        starts = _start_of(np.array([row.decided_at for row in piece.rows]) / MICROSECONDS, length)
        for start in np.unique(starts).tolist():
            inside = starts == start
            sums = sums_of(Entries(piece.entries.rule, piece.entries.numbers[inside]), labels[inside])
            books[start, piece.revision] = pooled([books.get((start, piece.revision), {}), {piece.design: sums}])
    return books


def _start_of(seconds: Any, length: int) -> Any:
    return (seconds - _FIRST_MONDAY) // length * length + _FIRST_MONDAY


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _warnings(live: Draft, rows: int) -> list[str]:
    warnings = []
    if live.settings.id_field is None:
        warnings.append("The policy stores no decisions, so it can have no outcomes. Set id_field.")
    if rows > MAX_ROWS:
        warnings.append(
            f"Only the last {MAX_ROWS} of {rows:,} rows are listed. Give a longer period, or an earlier until."
        )
    return warnings
