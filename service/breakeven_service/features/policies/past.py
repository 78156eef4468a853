"""Gives a policy the past that a revision's version needs, before that revision goes live."""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven.decision_log.bookkeeping import DECIDED_AT
from breakeven.decision_log.entries import Entries
from breakeven.decision_log.kept_records import read_kept_records
from breakeven.errors import InvalidInput, Notice, quote, read_warnings
from breakeven.history.aggregator import NEGATIVE, POSITIVE, UNKNOWN
from breakeven.history.inputs import InputReader
from breakeven.model.fitted import Validation
from breakeven.model.form import History
from breakeven.scoring.table_records import read_table_ids
from breakeven.tables.labels import class_index
from breakeven.tables.raw import RawTable, find_column
from breakeven.training.history.outcomes import find_mature_until, read_outcomes
from breakeven_service.db.database import Database
from breakeven_service.db.decision_ids import is_in_log
from breakeven_service.db.models import DatasetRow, DecisionRow, HistoryRecordRow, RevisionRow
from breakeven_service.features.datasets.operations import column_names, load_table
from breakeven_service.features.history_state.catalog import (
    NO_ACTION,
    AssumedOutcomes,
    Catalog,
    View,
    layout_of,
    read_catalog,
)
from breakeven_service.features.history_state.loading import load_records
from breakeven_service.features.history_state.reading import TimeLimit, build_past_records
from breakeven_service.features.history_state.records import RECORDS_PER_TRANSACTION, Records
from breakeven_service.features.history_state.views import build_view, note_source, register_view
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.versions.cached import load_scorer
from breakeven_service.features.versions.dataset_settings import PAST_OF_HISTORY
from breakeven_service.features.versions.training_record import TrainingRecord

_COLD_CODE = "history_is_empty"


def has_history(draft: RevisionContent) -> bool:
    """Whether the revision's version reads history."""
    return draft.version.details.get("history") is not None


def check_has_ids(draft: RevisionContent) -> None:
    if has_history(draft) and draft.settings.id_field is None:
        raise InvalidInput(
            "history_needs_ids",
            f"Version {draft.version.number} of {quote(draft.version.model)} uses history, in which each record must "
            "count once, however often it is sent.",
            remedy="Set id_field to the field that identifies a record.",
            parts={"model": draft.version.model, "version": draft.version.number, "setting": "id_field"},
            at="/id_field",
        )


def outcome_of(label: str | None, classes: tuple[str, ...]) -> int:
    """A label as a history keeps it."""
    if label is None:
        return UNKNOWN
    return POSITIVE if class_index(label, classes, at="") == len(classes) - 1 else NEGATIVE


def prepare_past(database: Database, name: str, log_id: int, draft: RevisionContent) -> View:
    """Returns the view for a draft that has history, once that holds all the records that the service knows of.

    Those are the history's own, the policy's kept records, and the version's training file. It warns in the draft's
    report if there are none.
    """
    with database.read() as session:
        history = load_scorer(session, draft.version).history
        assert history is not None
        dataset = TrainingRecord(session, draft.version).dataset
        assumed = _find_assumed_outcomes(draft, history, read_catalog(session.connection(), log_id))
    catalog, view = register_view(database, log_id, layout_of(history), assumed)
    limit = TimeLimit(draft.version, history)

    # A source is read again once there are more inputs to take from it.
    source = ("kept records", len(catalog.inputs))
    if source not in catalog.sources:
        for records in _read_kept_decisions(database, name, log_id, catalog, limit):
            load_records(database, log_id, catalog, records, for_view=view)
        note_source(database, log_id, catalog, source)
    if dataset is not None and (source := (dataset.digest, len(catalog.inputs))) not in catalog.sources:
        with database.read() as session:
            records = _read_training_file(session, dataset, draft, history, catalog)
        load_records(database, log_id, catalog, records, for_view=view)
        note_source(database, log_id, catalog, source)
    build_view(database, log_id, catalog, view)
    _warn_if_empty(database, name, catalog, draft)
    return view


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


def _read_kept_decisions(
    database: Database, name: str, log_id: int, catalog: Catalog, limit: TimeLimit
) -> Iterator[Records]:
    """The decisions that have a kept record, a chunk at a time. What is absent or unreadable there is missing."""
    reader = InputReader(catalog.inputs, catalog.secret)
    features = {each.feature.name: each.feature for each in catalog.inputs}
    types = {field: feature.type for field, feature in features.items()}
    notations = {field: feature.notation for field, feature in features.items() if feature.notation is not None}
    query = select(DecisionRow.__table__).where(is_in_log(log_id), DecisionRow.record.is_not(None))
    drafts: dict[int, RevisionContent] = {}
    after_id = ""
    while True:
        with database.read() as session:
            next_rows = query.where(DecisionRow.id > after_id).order_by(DecisionRow.id).limit(RECORDS_PER_TRANSACTION)
            rows = session.execute(next_rows).all()
            for number in {row.revision for row in rows} - drafts.keys():
                drafts[number] = RevisionContent.from_row(session, session.get_one(RevisionRow, (name, number)))
        if not rows:
            return
        after_id = rows[-1].id
        actions = []
        outcomes = []
        for row in rows:
            policy = drafts[row.revision].compiled_policy
            actions.append(policy.costs.actions[Entries.unpack(policy, [row.entry]).actions[0]])
            outcomes.append(outcome_of(row.outcome, policy.classes))
        table = read_kept_records([row.record for row in rows], types, required=(), notations=notations, optional=types)
        ids = [row.id for row in rows]
        yield build_past_records(catalog, reader.read_dataset(table), np.array(outcomes), ids, limit, actions)


def _warn_if_empty(database: Database, name: str, catalog: Catalog, draft: RevisionContent) -> None:
    report = draft.report
    warnings = [warning for warning in read_warnings(report.model_dump()) if warning.code != _COLD_CODE]
    with database.read() as session:
        any_record = select(HistoryRecordRow.id).where(HistoryRecordRow.history_id == catalog.id).limit(1)
        if session.scalar(any_record) is None:
            cause = "The version's training file is not on this instance, so the policy starts with no past."
            remedy = f"Before it decides, send past records to POST /v1/policies/{name}/history."
            warnings.append(Notice(_COLD_CODE, cause, remedy=remedy, parts={"policy": name}))
    report.warning_details = warnings
    report.warnings = [warning.detail for warning in warnings]
