"""Past decisions with their outcomes, weighted so that they stand for all of that time's traffic."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven.decision_log.totals import (
    AS_PLANNED,
    EXPLORED,
    NO_OUTCOME,
    Design,
    TotalsByDesign,
    pool_totals,
    sum_decisions,
)
from breakeven.decision_log.weights import explain_unidentified, outcome_weights
from breakeven.errors import Conflict, TooLarge, quote
from breakeven.tables.labels import class_index
from breakeven.tables.notation import Notation, notation_from_json
from breakeven.tables.options import ColumnType
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.db.models import MICROSECONDS, RevisionRow
from breakeven_service.features.decisions.log import DecisionChunk, DecisionLog, decided_between
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.policies.revision import RevisionContent

MAX_DECISIONS = 1_000_000
MAX_RECORDS_BYTES = 2**30  # of the kept records that one request holds: as much as an upload, by default


@dataclass(frozen=True)
class LabelledDecisions:
    """Decisions that have an outcome, oldest first, and how many decisions each stands for.

    `labels` and `logits` are in the live revision's order of classes. `records` and `ids` are empty unless records
    were asked for. With `is_part_of_traffic`, some mature decisions of the span are not among them.
    """

    labels: Ints
    weights: Floats
    logits: Floats
    is_of_live_version: Flags
    decided_at: Ints  # in microseconds since 1970
    records: list[bytes]
    ids: list[str]
    is_part_of_traffic: bool


class OtherDecisions(NamedTuple):
    """Decisions with kept records, in no order. `labels` index the live revision's classes, or are `NO_OUTCOME`."""

    ids: list[str]
    labels: Ints
    decided_at: Ints
    records: list[bytes]


class _LabelledChunk(NamedTuple):
    """The decisions of one chunk that have an outcome. Their weights are known only once every chunk is read."""

    design: Design
    planned_actions: Ints
    arms: Ints
    labels: Ints
    logits: Floats
    is_of_live_version: Flags
    decided_at: Ints
    records: list[bytes]
    ids: list[str]


def read_labelled_decisions(
    session: Session, log: DecisionLog, span: Span, *, with_records: bool, of_any_version: bool = False
) -> LabelledDecisions:
    """Reads the newest mature decisions of `span`, up to about `MAX_DECISIONS`, and weighs those with an outcome.

    They are those on the live version, unless `of_any_version`. `with_records`, they are those that kept records.
    """
    revisions = _find_usable_revisions(session, log, with_records=with_records, of_any_version=of_any_version)
    since, until = span.seconds()
    is_mature_in_span = decided_between(since, min(until, log.mature_until))
    totals: TotalsByDesign = {}
    labelled_chunks = []
    decisions_read = 0
    records_bytes = 0
    for chunk in log.read_chunks(is_mature_in_span, with_records=with_records, newest_first=True):
        if decisions_read >= MAX_DECISIONS:
            break
        if chunk.revision not in revisions:
            continue
        decisions_read += len(chunk.rows)
        labels = log.read_labels(chunk)
        totals = pool_totals([totals, {chunk.design: sum_decisions(chunk.entries, labels)}])
        labelled_chunks.append(_keep_labelled(chunk, labels, log.live, with_records=with_records))
        records_bytes += sum(map(len, labelled_chunks[-1].records))
        _check_records_size(records_bytes)
    _check_identified(totals, log.name, with_records=with_records, of_any_version=of_any_version)
    return _weigh_and_join(labelled_chunks, outcome_weights(totals), decisions_read)


def read_other_decisions(log: DecisionLog, span: Span, *, besides: Container[str]) -> OtherDecisions:
    """The newest decisions of `span` that kept their records, up to about `MAX_DECISIONS`, of any age and version.

    Those whose ids are `besides` are left out. An outcome is assumed only of those that are mature.
    """
    rows: list[Any] = []
    labels = [np.empty(0, np.int64)]
    records_bytes = 0
    for chunk in log.read_chunks(decided_between(*span.seconds()), with_records=True, newest_first=True):
        if len(rows) >= MAX_DECISIONS:
            break
        kept = [index for index, row in enumerate(chunk.rows) if row.record is not None and row.id not in besides]
        is_known = np.array([row.outcome is not None for row in chunk.rows])
        is_known |= chunk.decided_at < log.mature_until * MICROSECONDS
        live_indices = class_indices(chunk.draft.compiled_policy.classes, among=log.live.compiled_policy.classes)
        own_labels = log.read_labels(chunk)
        labels.append(np.where(is_known & (own_labels != NO_OUTCOME), live_indices[own_labels], NO_OUTCOME)[kept])
        rows += [chunk.rows[index] for index in kept]
        records_bytes += sum(len(chunk.rows[index].record) for index in kept)
        _check_records_size(records_bytes)
    decided_at = np.array([row.decided_at for row in rows], np.int64)
    return OtherDecisions([row.id for row in rows], np.concatenate(labels), decided_at, [row.record for row in rows])


def _check_records_size(records_bytes: int) -> None:
    if records_bytes > MAX_RECORDS_BYTES:
        raise TooLarge(
            "records_too_large",
            f"The kept records of that span are over {MAX_RECORDS_BYTES // MEGABYTE:,} MB.",
            remedy="Narrow the span with since and until.",
            parts={"limit_mb": MAX_RECORDS_BYTES // MEGABYTE},
        )


def feature_types(draft: RevisionContent) -> dict[str, ColumnType]:
    """The type of each feature of a draft's model."""
    return {feature["name"]: feature["type"] for feature in draft.version.details["features"]}


def policy_field_types(draft: RevisionContent) -> dict[str, ColumnType]:
    """The type of each field that a draft's formulas and segments read. A feature from history is no field."""
    from_history = history_feature_names(draft)
    types = cast(dict[str, ColumnType], draft.report.fields)
    return {name: field_type for name, field_type in types.items() if name not in from_history}


def history_feature_names(draft: RevisionContent) -> list[str]:
    """The features that a draft's model works out from earlier records."""
    history = draft.version.details.get("history")
    return [] if history is None else [feature["name"] for feature in history["features"]]


def field_notations(drafts: Sequence[RevisionContent]) -> dict[str, Notation]:
    """The notation of each field that `drafts` read, as the last of them has it, for a table of kept records.

    There is no limit on a fraction, because a table's percentages were kept as fractions.
    """
    notations = {}
    for draft in drafts:
        of_features = {feature["name"]: feature.get("notation") for feature in draft.version.details["features"]}
        for name, shown in (draft.report.field_notations | of_features).items():
            notation = notation_from_json(shown)
            if notation is not None:
                notations[name] = msgspec.structs.replace(notation, max_fraction=None)
    return notations


def required_fields(drafts: Sequence[RevisionContent]) -> set[str]:
    """The fields that a record must have, to be scored by all of `drafts`."""
    names = set()
    for draft in drafts:
        for name, (_, is_required) in draft.input_fields().items():
            if is_required:
                names.add(name)
    return names.difference(*map(history_feature_names, drafts))


def _find_usable_revisions(session: Session, log: DecisionLog, *, with_records: bool, of_any_version: bool) -> set[int]:
    query = select(RevisionRow.number, RevisionRow.version_id, RevisionRow.settings)
    revisions = session.execute(query.where(RevisionRow.policy == log.name)).all()
    if with_records:
        revisions = [revision for revision in revisions if revision.settings["keep_records"]]
    return {revision.number for revision in revisions if of_any_version or revision.version_id == log.live.version.id}


def _check_identified(totals: TotalsByDesign, policy: str, *, with_records: bool, of_any_version: bool) -> None:
    """Raises unless there are decisions, and their outcomes can stand for all of them."""
    if not totals:
        version = "" if of_any_version else " of its present version"
        record = " with a kept record (see keep_records)" if with_records else ""
        raise Conflict(
            "no_decisions",
            f"{quote(policy)} has no stored decision{version}{record} in that span that is older than its "
            "outcome_delay_days.",
            parts={"policy": policy},
        )
    reasons = explain_unidentified(totals)
    if reasons:
        raise Conflict(
            "not_identified",
            f"The outcomes do not stand for all decisions, so any result would be biased. {' '.join(reasons)}",
            remedy="Or narrow the span with since and until.",
        )


def class_indices(classes: Sequence[str], *, among: Sequence[str]) -> Ints:
    """The index of each of `classes` in another order or spelling of the same classes."""
    return np.array([class_index(label, among, at="") for label in classes])


def _keep_labelled(chunk: DecisionChunk, labels: Ints, live: RevisionContent, *, with_records: bool) -> _LabelledChunk:
    """The decisions of `chunk` that have an outcome, with their classes in the live revision's order."""
    has_outcome = labels != NO_OUTCOME
    entries = chunk.entries
    live_indices = class_indices(chunk.draft.compiled_policy.classes, among=live.compiled_policy.classes)
    rows = [chunk.rows[index] for index in np.flatnonzero(has_outcome).tolist()] if with_records else []
    return _LabelledChunk(
        design=chunk.design,
        planned_actions=entries.planned_actions[has_outcome],
        arms=np.where(entries.explored[has_outcome], EXPLORED, AS_PLANNED),
        labels=live_indices[labels[has_outcome]],
        logits=entries.logits[has_outcome][:, np.argsort(live_indices)],
        is_of_live_version=np.full(has_outcome.sum(), chunk.draft.version.id == live.version.id),
        decided_at=chunk.decided_at[has_outcome],
        records=[row.record for row in rows],
        ids=[row.id for row in rows],
    )


def _weigh_and_join(
    chunks: list[_LabelledChunk], weights_by_design: dict[Design, Floats], decisions_read: int
) -> LabelledDecisions:
    """Joins the chunks in order of time, without the decisions whose weight is 0."""
    weights = np.concatenate([weights_by_design[chunk.design][chunk.planned_actions, chunk.arms] for chunk in chunks])
    labels = np.concatenate([chunk.labels for chunk in chunks])
    logits = np.concatenate([chunk.logits for chunk in chunks])
    decided_at = np.concatenate([chunk.decided_at for chunk in chunks])
    records = [record for chunk in chunks for record in chunk.records]
    ids = [decision_id for chunk in chunks for decision_id in chunk.ids]

    by_time = np.argsort(decided_at, kind="stable")
    kept = by_time[weights[by_time] > 0]
    return LabelledDecisions(
        labels=labels[kept],
        weights=weights[kept],
        logits=logits[kept],
        is_of_live_version=np.concatenate([chunk.is_of_live_version for chunk in chunks])[kept],
        decided_at=decided_at[kept],
        records=[records[index] for index in kept] if records else [],
        ids=[ids[index] for index in kept] if ids else [],
        is_part_of_traffic=len(kept) < decisions_read,
    )
