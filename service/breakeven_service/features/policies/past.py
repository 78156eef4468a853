"""Gives a policy the past that a revision's version needs, before that revision goes live."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven.decision_log.bookkeeping import DECIDED_AT
from breakeven.errors import InvalidInput, Notice, quote, quote_all, read_warnings
from breakeven.history.aggregator import NEGATIVE, POSITIVE
from breakeven.history.inputs import InputReader
from breakeven.history.past import reads_outcomes
from breakeven.model.fitted import Validation
from breakeven.model.form import History
from breakeven.scoring.table_records import read_table_ids
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.spelling import key_of
from breakeven.training.history.outcomes import find_mature_until, read_outcomes
from breakeven_service.db.database import Database
from breakeven_service.db.decision_ids import is_in_log
from breakeven_service.db.models import DatasetRow, DecisionRow, HistoryRecordRow
from breakeven_service.features.datasets.operations import column_names, load_table
from breakeven_service.features.history_state.catalog import (
    NO_ACTION,
    AssumedOutcomes,
    Catalog,
    LogIdentity,
    View,
    layout_of,
    read_catalog,
)
from breakeven_service.features.history_state.loading import load_records
from breakeven_service.features.history_state.reading import TimeLimit, build_past_records, outcome_of
from breakeven_service.features.history_state.records import Records
from breakeven_service.features.history_state.views import build_view, note_source, register_view
from breakeven_service.features.policies.kept_decisions import KEPT_RECORDS, KeptDecisions
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.versions.cached import load_scorer
from breakeven_service.features.versions.dataset_settings import PAST_OF_HISTORY
from breakeven_service.features.versions.training_record import TrainingRecord

_EMPTY_CODE = "history_is_empty"
_GAP_CODE = "history_has_gap"
_LOOP_CODE = "history_feeds_itself"


class PreparedPast(NamedTuple):
    """The view of a draft. `kept` is None if the revision before it gave the history all that the view needs."""

    view: View
    kept: KeptDecisions | None

    def finish(self) -> None:
        """Adds what the revision before decided until the end."""
        if self.kept is not None:
            self.kept.finish()


def has_history(draft: RevisionContent) -> bool:
    """Whether the revision's version reads history."""
    return draft.version.details.get("history") is not None


def check_has_ids(draft: RevisionContent) -> None:
    """Refuses a draft with history whose `id_field` is not set, or is one of the history's keys."""
    if not has_history(draft):
        return
    version = draft.version
    id_fields = draft.settings.id_fields()
    keys = [[key] if isinstance(key, str) else key for key in version.details["history"]["keys"]]
    if not id_fields:
        cause = (
            f"Version {version.number} of {quote(version.model)} uses history, in which each record must count once, "
            "however often it is sent."
        )
    elif any(set(map(key_of, id_fields)) <= set(map(key_of, key)) for key in keys):
        cause = f"{quote_all(id_fields)} names an entity of the version's history, which has many records."
    else:
        return
    raise InvalidInput(
        "history_needs_ids",
        cause,
        remedy="Set id_field to the field that identifies a record.",
        parts={"model": version.model, "version": version.number, "setting": "id_field"},
        at="/id_field",
    )


def prepare_past(database: Database, name: str, log: LogIdentity, draft: RevisionContent) -> PreparedPast:
    """Builds the view for a draft that has history, from all the records that the service knows of.

    Those are the history's own, the policy's kept records, and the version's training file. It warns in the draft's
    report of those that are missing. Call `finish` once the draft is live.
    """
    with database.read() as session:
        history = load_scorer(session, draft.version).history
        assert history is not None
        dataset = TrainingRecord(session, draft.version).dataset
        before = read_catalog(session.connection(), log.id)
    assumed = _find_assumed_outcomes(draft, history, before)
    catalog, view = register_view(database, log, layout_of(history), assumed)
    limit = TimeLimit(draft.version, history)

    # A source is read again once there are more inputs to take from it, or if records that were dropped are needed.
    needs_dropped = before is not None and before.dropped_before is not None and view.reach > before.kept_seconds
    loaded = () if needs_dropped else catalog.sources
    kept = None
    if (KEPT_RECORDS, len(catalog.inputs)) not in loaded:
        kept = KeptDecisions(database, name, log.id, catalog, view, limit)
        kept.load_new()
    if dataset is not None and (dataset.digest, len(catalog.inputs)) not in loaded:
        with database.read() as session:
            records = _read_training_file(session, dataset, draft, history, catalog)
        load_records(database, log.id, catalog, records, for_view=view)
        note_source(database, log.id, catalog, dataset.digest)
    build_view(database, log.id, catalog, view)
    if kept is not None:
        kept.load_new()

    with database.read() as session:
        lacks_dropped = needs_dropped and (catalog.dropped_before or 0) > limit.last_trained
        lack = _find_lack(session, name, log.id, catalog, is_new=before is None, lacks_dropped=lacks_dropped)
    _replace_warnings(draft, [lack, _find_feedback_loop(history, assumed)])
    return PreparedPast(view, kept)


def _find_assumed_outcomes(draft: RevisionContent, history: History, catalog: Catalog | None) -> AssumedOutcomes:
    """What silence means after each action. An action that the draft lacks keeps what it had, as in the monitor.

    After a record that the policy did not decide, silence can only mean a negative.
    """
    if history.outcome_delay is None:
        return ()
    live_view = None if catalog is None else catalog.live_view
    replaced = (*draft.compiled_policy.costs.actions, NO_ACTION)
    assumed = {
        action: outcome for action, outcome in (live_view.assumed if live_view else ()) if action not in replaced
    }
    assumption = draft.settings.assume_outcome
    if assumption is not None:
        outcome = outcome_of(assumption["label"], draft.compiled_policy.classes)
        assumed |= dict.fromkeys(assumption["actions"], outcome)
        if outcome == NEGATIVE:
            assumed[NO_ACTION] = NEGATIVE
    return tuple(sorted(assumed.items()))


def _read_training_file(
    session: Session, dataset: DatasetRow, draft: RevisionContent, history: History, catalog: Catalog
) -> Records:
    details = TrainingRecord(session, draft.version).details
    target = details.settings.target or ""
    id_fields = draft.settings.id_fields()
    wanted = [target, DECIDED_AT, *id_fields, *(each.feature.name for each in catalog.inputs)]
    present = column_names(dataset)
    table = load_table(session, dataset, only={column for name in wanted if (column := find_column(name, present))})
    if dataset.details.get(PAST_OF_HISTORY) == catalog.id:
        # Its undecided rows were taken from this history, and may lack the ids and keys to be known again by.
        table = table.take(np.flatnonzero(table.columns[DECIDED_AT].is_not_null().to_numpy()))

    values = InputReader(catalog.inputs, catalog.secret).read_dataset(table)
    times = values[:, [each.identity for each in catalog.inputs].index(history.time.identity)]
    mature_until = find_mature_until(Validation(**details.validation.model_dump()), history.time)
    outcomes = read_outcomes(table, find_column(target, present) or target, details.classes, times, mature_until)
    ids = None
    if all(find_column(name, present) for name in id_fields):
        ids = read_table_ids(RawTable(columns=table.columns, rows=table.rows, typed=True), id_fields, {}, fault_limit=0)
    return build_past_records(catalog, values, outcomes, ids, TimeLimit(draft.version, history))


def _find_lack(
    session: Session, name: str, log_id: int, catalog: Catalog, *, is_new: bool, lacks_dropped: bool
) -> Notice | None:
    """The warning that the history has no records, or none of some that the policy has decided."""
    route = f"POST /v1/policies/{name}/history"
    any_record = select(HistoryRecordRow.id).where(HistoryRecordRow.history_id == catalog.id).limit(1)
    if session.scalar(any_record) is None:
        cause = "The version's training file is not on this instance, so the policy starts with no past."
        remedy = f"Before it decides, send past records to {route}."
        return Notice(_EMPTY_CODE, cause, remedy=remedy, parts={"policy": name})

    latest = select(DecisionRow.record.is_(None)).where(is_in_log(log_id)).order_by(DecisionRow.decided_at.desc())
    if not ((is_new or lacks_dropped) and session.scalar(latest.limit(1))):
        return None
    cause = "The policy has decided records without keeping them, so its history lacks those."
    if lacks_dropped:
        cause = "This version looks further back than the earlier ones, and the records that it needs were dropped."
    remedy = f"Send the records since the end of the training file to {route}."
    return Notice(_GAP_CODE, cause, remedy=remedy, parts={"policy": name})


def _find_feedback_loop(history: History, assumed: AssumedOutcomes) -> Notice | None:
    actions = [action for action, outcome in assumed if outcome == POSITIVE]
    if not actions or not reads_outcomes(history):
        return None
    return Notice(
        _LOOP_CODE,
        f"Records with the action {quote_all(actions)} are assumed positive, and the version reads past outcomes. So "
        "each raises its entities' risk, and an entity that once gets that action may get it ever more often.",
        remedy="Leave those records without an outcome.",
        parts={"actions": actions},
    )


def _replace_warnings(draft: RevisionContent, found: list[Notice | None]) -> None:
    report = draft.report
    own_codes = (_EMPTY_CODE, _GAP_CODE, _LOOP_CODE)
    others = [each for each in read_warnings(report.model_dump()) if each.code not in own_codes]
    report.warning_details = [*others, *filter(None, found)]
    report.warnings = [each.detail for each in report.warning_details]
