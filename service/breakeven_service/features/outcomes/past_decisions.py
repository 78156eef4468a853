"""Past decisions with their outcomes, weighted so that they stand for all of that time's traffic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.arrays import Floats, Ints
from breakeven.decision_log.accounts import Books, Design, outcome_weights, pooled, sums_of, unidentified
from breakeven.decision_log.kept_records import table_of_records
from breakeven.errors import Conflict, quote
from breakeven.evaluation.sample import Sample, on_common_rows
from breakeven.model.encode import rows_read_by
from breakeven.tables.labels import class_index
from breakeven_service.db.models import RevisionRow
from breakeven_service.features.decisions.log import Log, Piece, decided_between
from breakeven_service.features.decisions.schemas import Span
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.versions.validation_data import VersionValidationData

MAX_DECISIONS = 1_000_000


@dataclass(frozen=True)
class History:
    """Oldest first. `labels` and `logits` are in the live revision's order of classes."""

    labels: Ints
    weights: Floats
    logits: Floats
    decided_at: Ints
    records: list[bytes]


def history_of(session: Session, log: Log, span: Span, *, with_records: bool) -> History:
    """The newest mature decisions: of the revisions that kept records, or else of those on the live version."""
    revisions = session.execute(
        select(RevisionRow.number, RevisionRow.version_id, RevisionRow.settings).where(RevisionRow.policy == log.name)
    )
    usable = {
        number
        for number, version, settings in revisions
        if (settings["keep_records"] if with_records else version == log.live.version.id)
    }
    since, until = span.seconds()
    books: Books = {}
    parts, seen = [], 0
    for piece in log.pieces(
        decided_between(since, min(until, log.mature_until)), with_records=with_records, newest_first=True
    ):
        if piece.revision in usable and seen < MAX_DECISIONS:
            labels, seen = log.labels(piece), seen + len(piece.rows)
            books = pooled([books, {piece.design: sums_of(piece.entries, labels)}])
            parts.append(_Part.of(piece, labels, log.live.rule.classes))
        elif seen >= MAX_DECISIONS:
            break
    if not books:
        kind = "with a kept record (see keep_records)" if with_records else "of its present version"
        raise Conflict(
            "no_decisions",
            f"{quote(log.name)} has no stored decision {kind} in that span that is older than its outcome_delay_days.",
        )
    if reasons := unidentified(books):
        raise Conflict(
            "not_identified",
            f"The outcomes do not stand for all decisions, so any result would be biased. {' '.join(reasons)} "
            "Or narrow the span with since and until.",
        )
    by_design = outcome_weights(books)
    weights = np.concatenate([by_design[part.design][part.planned, part.explored] for part in parts])
    times, labels, logits = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("decided_at", "labels", "logits")
    )
    order = np.argsort(times, kind="stable")
    order, records = order[weights[order] > 0], [record for part in parts for record in part.records]
    return History(
        labels[order], weights[order], logits[order], times[order], [records[at] for at in order] if records else []
    )


def samples_of_decisions(session: Session, name: str, drafts: Sequence[Draft], span: Span) -> list[Sample]:
    """For each draft, the policy's past traffic as it would score it."""
    log = Log(session, name)
    others = [draft for draft in drafts if draft.version.id != log.live.version.id]
    types: dict[str, Any] = {name: kind for draft in drafts for name, kind in draft.report.fields.items()}
    history = history_of(session, log, span, with_records=bool(types or others))
    if history.records:
        types |= {each["name"]: each["type"] for draft in drafts for each in draft.version.details["features"]}
    required = {name for draft in drafts for name, (_, is_required) in draft.needs().items() if is_required}
    table, samples = table_of_records(history.records, types, required=required) if history.records else None, []
    for draft in drafts:
        basis = VersionValidationData(session, draft.version)
        labels = np.array([class_index(label, basis.classes, at="") for label in log.live.rule.classes])[history.labels]
        sample = Sample(np.arange(len(labels)), labels, history.weights, history.logits, table, is_real_mix=True)
        if table is not None:
            logits = basis.scorer().logits(rows_read_by(table, basis.scorer().readers))
            sample = basis.without_leaks(replace(sample, logits=logits), table)
        samples.append(sample)
    return on_common_rows(samples)


class _Part(NamedTuple):
    """The decisions of a piece that have an outcome."""

    design: Design
    planned: Ints
    explored: Ints
    labels: Ints
    logits: Floats
    decided_at: Ints
    records: list[bytes]

    @classmethod
    def of(cls, piece: Piece, labels: Ints, classes: tuple[str, ...]) -> "_Part":
        entries, has = piece.entries, np.flatnonzero(labels >= 0)
        places = np.array([class_index(label, classes, at="") for label in entries.rule.classes])
        rows = [piece.rows[at] for at in has.tolist()]
        return cls(
            piece.design,
            entries.planned[has],
            entries.explored[has].astype(np.int64),
            places[labels[has]],
            entries.logits[has][:, np.argsort(places)],
            np.array([row.decided_at for row in rows], np.int64),
            [row.record for row in rows if "record" in row._fields],
        )
