"""A policy by period and revision: what it scored, against its plan, and what that cost."""

import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

import numpy as np
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats
from breakeven._base.durations import SECONDS_PER_DAY
from breakeven.decision.chooser import Chooser
from breakeven.decision_log.accounts import Account, build_account
from breakeven.decision_log.batch_means import design_effect, sum_residuals
from breakeven.decision_log.totals import TotalsByDesign, pool_totals, sum_decisions
from breakeven.errors import Forbidden, InvalidInput, Notice, warning_fields
from breakeven.evaluation.pooling import pool_samples
from breakeven.evaluation.sample import DecidedSample
from breakeven.traffic.drift import score_drift
from breakeven.traffic.estimate import estimate_prior
from breakeven.traffic.histogram import TALLY_EXPECTED_COST, TALLY_SCORES, Histogram, TallyLayout
from breakeven_service.db.database import Database
from breakeven_service.db.models import MICROSECONDS
from breakeven_service.features.decisions.log import DecisionLog, decided_between, wait_for_span
from breakeven_service.features.monitor.schemas import Monitor, MonitorQuery, MonitorRow
from breakeven_service.features.monitor.stopped_outcomes import find_stopped_outcome_warnings
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.traffic.references import policy_reference
from breakeven_service.features.traffic.tallies import MAX_TALLY_LAG_SECONDS, SECONDS_PER_HOUR, read_tallies
from breakeven_service.features.versions.validation_data import VersionValidationData

MAX_ROWS = 400

_DEFAULT_PERIODS = 30
_PERIOD_SECONDS = {"hour": SECONDS_PER_HOUR, "day": SECONDS_PER_DAY, "week": 7 * SECONDS_PER_DAY}
_FIRST_MONDAY = 4 * SECONDS_PER_DAY  # of 1970, which began on a Thursday; weeks are counted from there

_Seconds = TypeVar("_Seconds", float, Floats)


class _RowKey(NamedTuple):
    period_start: float  # in seconds since 1970
    revision: int


class _Activity:
    """What was done in some time: the tallies of one revision's traffic, and the sums of the mature decisions."""

    def __init__(self) -> None:
        self.tally: Floats | None = None
        self.totals: TotalsByDesign = {}
        self.residual_sums: list[Floats] = []  # oldest first

    def add_tally(self, tally: Floats) -> None:
        self.tally = tally if self.tally is None else self.tally + tally

    def add_decisions(self, totals: TotalsByDesign, residual_sums: list[Floats]) -> None:
        self.totals = pool_totals([self.totals, totals])
        self.residual_sums += residual_sums

    def account(self) -> Account | None:
        if not self.totals:
            return None
        return build_account(self.totals, design_effect=design_effect(self.residual_sums))


class _Plan(NamedTuple):
    """What a revision does on held-out rows. `action_rates` is None if those lack a field that it needs."""

    prior: float
    action_rates: dict[str, float] | None


def monitor_policy(database: Database, name: str, query: MonitorQuery, *, is_limited: bool) -> Monitor:
    """Reports on a policy's traffic and outcomes: in all, by revision, and by period and revision."""
    period_seconds = _PERIOD_SECONDS[query.period]
    since, until = query.seconds()
    wait_for_span(database, query, lag_seconds=MAX_TALLY_LAG_SECONDS)
    with database.read() as session:
        log = DecisionLog(session, name)
        if query.since is None:
            end = min(until, time.time(), log.mature_until)
            since = _period_start(max(end - (_DEFAULT_PERIODS - 1) * period_seconds, 0.0), period_seconds)

        activities = _sum_decisions_by_period(log, since, min(until, log.mature_until), period_seconds)
        all_decisions = _combine([activities[key] for key in sorted(activities)])
        volume = 0.0
        for tally in read_tallies(session, log.log_id, since, until):
            key = _RowKey(_period_start(tally.started_at, period_seconds), tally.revision)
            activities[key].add_tally(tally.counts)
            volume += tally.counts[TALLY_SCORES].sum()
        revision_rows, period_rows = _build_rows(session, log, activities, is_limited=is_limited)
        warnings = [*find_stopped_outcome_warnings(session, log), *_list_warnings(log.live, len(activities))]

    return Monitor(
        policy=name,
        since=_from_seconds(since) if query.since is None else query.since,
        mature_until=_from_seconds(log.mature_until),
        volume=round(volume),
        outcomes=all_decisions.account(),
        revisions=revision_rows,
        periods=period_rows,
        **warning_fields(warnings),
    )


def _sum_decisions_by_period(
    log: DecisionLog, since: float, until: float, period_seconds: int
) -> defaultdict[_RowKey, _Activity]:
    activities: defaultdict[_RowKey, _Activity] = defaultdict(_Activity)
    for chunk in log.read_chunks(decided_between(since, until), with_records=False):
        labels = log.read_labels(chunk)
        period_starts = _period_start(chunk.decided_at / MICROSECONDS, period_seconds)
        for period_start in np.unique(period_starts).tolist():
            in_period = period_starts == period_start
            entries = chunk.entries.select(in_period)
            totals = {chunk.design: sum_decisions(entries, labels[in_period])}
            residual_sums = sum_residuals(entries, labels[in_period])
            activities[_RowKey(period_start, chunk.revision)].add_decisions(totals, [residual_sums])
    return activities


def _build_rows(
    session: Session, log: DecisionLog, activities: dict[_RowKey, _Activity], *, is_limited: bool
) -> tuple[list[MonitorRow], list[MonitorRow]]:
    """The rows of the revisions and the rows of the periods.

    Only the last `MAX_ROWS` periods are listed, with their revisions. A revision's row covers the whole span even so.
    """
    keys = sorted(activities)
    listed_keys = keys[-MAX_ROWS:]
    builders = {}
    revision_rows = []
    for revision in sorted({key.revision for key in listed_keys}):
        builders[revision] = _RowBuilder(session, revision, log.load_revision(revision), is_limited=is_limited)
        whole_span = _combine([activities[key] for key in keys if key.revision == revision])
        revision_rows.append(builders[revision].build(whole_span, start=None))
    period_rows = [
        builders[key.revision].build(activities[key], start=_from_seconds(key.period_start)) for key in listed_keys
    ]
    return revision_rows, period_rows


def _combine(activities: list[_Activity]) -> _Activity:
    combined = _Activity()
    for activity in activities:
        if activity.tally is not None:
            combined.add_tally(activity.tally)
        combined.add_decisions(activity.totals, activity.residual_sums)
    return combined


class _RowBuilder:
    """Builds the rows of one revision, which share its plan and its held-out scores."""

    def __init__(self, session: Session, revision: int, draft: RevisionContent, *, is_limited: bool) -> None:
        self._revision = revision
        self._draft = draft
        validation_data = VersionValidationData(
            session, draft.version, draft.settings.evidence_dataset, has_prior=draft.settings.prior is not None
        )
        self._reference = policy_reference(session, draft, is_limited=is_limited)
        self._plan = _work_out_plan(draft, validation_data, is_limited=is_limited)

    def build(self, activity: _Activity, *, start: datetime | None) -> MonitorRow:
        row = MonitorRow(
            start=start,
            revision=self._revision,
            version=self._draft.settings.version,
            volume=0,
            action_rates={},
            planned_action_rates=self._plan.action_rates,
            prior=self._plan.prior,
            estimated_prior=None,
            score_drift=None,
            unseen_categories={},
            expected_cost=None,
            outcomes=activity.account(),
        )
        if activity.tally is not None and activity.tally[TALLY_SCORES].any():
            self._fill_in_traffic(row, activity.tally)
        return row

    def _fill_in_traffic(self, row: MonitorRow, tally: Floats) -> None:
        actions = self._draft.compiled_policy.costs.actions
        features = self._draft.version.details["features"]
        # The fields come first. The features after them, of a text or from history, have no categories.
        layout = TallyLayout(actions=len(actions), features=len(self._draft.version.details["typical"]))
        scores = Histogram.from_counts(tally[TALLY_SCORES])
        action_rates = tally[layout.action_counts] / scores.total

        row.volume = round(scores.total)
        row.action_rates = dict(zip(actions, action_rates.tolist(), strict=True))
        row.estimated_prior = estimate_prior(scores, self._reference, current_prior=self._plan.prior)
        row.score_drift = score_drift(scores, self._reference, self._plan.prior)
        row.expected_cost = float(tally[TALLY_EXPECTED_COST]) / scores.total
        for feature, count in zip(features, tally[layout.unseen_counts].tolist(), strict=False):
            if count != 0:
                row.unseen_categories[feature["name"]] = round(count)


def _work_out_plan(draft: RevisionContent, validation_data: VersionValidationData, *, is_limited: bool) -> _Plan:
    chooser = Chooser(draft.compiled_policy)
    try:
        sample = validation_data.sample(draft.report.fields)
        if is_limited:
            [sample] = pool_samples([sample], [chooser], may_be_rough=False)
        decided = DecidedSample.from_sample(sample, chooser)
    except (InvalidInput, Forbidden):  # the held-out rows lack a field, or are too few to pool
        return _Plan(prior=draft.compiled_policy.priors[-1], action_rates=None)
    actions = draft.compiled_policy.costs.actions
    rates = np.bincount(decided.actions, weights=decided.weights, minlength=len(actions))
    exploration = draft.exploration()
    if exploration is not None:
        explored_rate = rates[exploration.source] * exploration.share
        rates[exploration.source] -= explored_rate
        rates[exploration.target] += explored_rate
    return _Plan(
        prior=float(decided.weights @ decided.is_positive),  # the weight under the mask; the weights add up to 1
        action_rates=dict(zip(actions, rates.tolist(), strict=True)),
    )


def _period_start(seconds: _Seconds, period_seconds: int) -> _Seconds:
    """The start of the period in which a time, or each of an array of times, falls."""
    return (seconds - _FIRST_MONDAY) // period_seconds * period_seconds + _FIRST_MONDAY


def _from_seconds(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _list_warnings(live: RevisionContent, rows: int) -> list[Notice]:
    warnings = []
    if live.settings.id_field is None:
        warnings.append(
            Notice(
                "decisions_not_stored",
                "The policy stores no decisions, so it can have no outcomes.",
                remedy="Set id_field.",
            )
        )
    if rows > MAX_ROWS:
        warnings.append(
            Notice(
                "rows_not_listed",
                f"Only the last {MAX_ROWS} of {rows:,} rows are listed.",
                remedy="Give a longer period, or an earlier until.",
                parts={"rows": rows, "limit": MAX_ROWS},
            )
        )
    return warnings
