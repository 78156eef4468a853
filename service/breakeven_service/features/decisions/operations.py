"""Looking up, erasing and exporting stored decisions."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

import msgspec
from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven._base.lazy_imports import pl
from breakeven.decision import choice
from breakeven.errors import NotFound, quote
from breakeven.tables.dates import utc_time
from breakeven.tables.spelling import key_of
from breakeven.tables.write import write_frames
from breakeven_service.db.audit import record
from breakeven_service.db.database import Database
from breakeven_service.db.models import DecisionRow
from breakeven_service.db.pages import Page, page_of
from breakeven_service.features.decisions.log import Log, Piece, decided_between, time_of
from breakeven_service.features.decisions.schemas import Decision, DecisionPageQuery, Span
from breakeven_service.features.policies.operations import find_policy

_NUMBERS = {
    "probability": choice.PROBABILITY,
    "model_probability": choice.MODEL_PROBABILITY,
    "threshold": choice.THRESHOLD,
    "expected_cost": choice.EXPECTED_COST,
    "action_probability": -1,
}


def get_decision(database: Database, name: str, decision_id: str) -> Decision:
    with database.read() as session:
        return _view(Log(session, name), _find(session, name, decision_id))


def list_decisions(database: Database, name: str, query: DecisionPageQuery) -> Page[Decision]:
    with database.read() as session:
        log = Log(session, name)
        own = select(DecisionRow).where(DecisionRow.log_id == log.log_id)
        return page_of(session, own, DecisionRow.id, query, lambda row: _view(log, row))


def erase_decision(database: Database, name: str, decision_id: str) -> None:
    with database.write() as session:
        session.delete(_find(session, name, decision_id))
        record(session, "decision.erased", f"policies/{name}", {})  # without the id, which may name a person


def export_decisions(database: Database, name: str, span: Span, kind: Literal["csv", "parquet"]) -> Iterator[bytes]:
    """The file is made on disk first, so that a slow reader holds no transaction and a failure is no short file."""
    file = tempfile.TemporaryFile(prefix="breakeven-export-")  # noqa: SIM115 - the chunks close it
    with database.read() as session:
        log = Log(session, name)
        pieces = log.pieces(decided_between(*span.seconds()), with_records=True)
        frames = (_frame(piece, log.live.rule.classes) for piece in pieces)
        write_frames(chain([_no_decisions(log.live.rule.classes)], frames), kind, file)

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")

    return chunks()


def _find(session: Session, name: str, decision_id: str) -> DecisionRow:
    log_id = find_policy(session, name).log_id
    if not decision_id.isprintable() or (row := session.get(DecisionRow, (log_id, decision_id))) is None:
        raise NotFound("decision_not_found", f"{quote(name)} has no stored decision with the id {quote(decision_id)}.")
    return row


def _view(log: Log, row: DecisionRow) -> Decision:
    return Decision(
        id=row.id,
        revision=row.revision,
        decided_at=time_of(row.decided_at),
        record=row.record and msgspec.json.decode(row.record),
        outcome=row.outcome,
        outcome_at=None if row.outcome_at is None else time_of(row.outcome_at),
        **log.piece([row]).entries.details()[0],
    )


def _no_decisions(classes: tuple[str, ...]) -> pl.DataFrame:
    schema: dict[str, Any] = {"id": pl.String, "revision": pl.Int64, "decided_at": utc_time()}
    schema |= {"action": pl.String, "planned_action": pl.String, "explored": pl.Boolean}
    by_class = [f"{kind}.{label}" for kind in ("probabilities", "costs") for label in classes]
    schema |= dict.fromkeys([*_NUMBERS, *by_class], pl.Float64)
    return pl.DataFrame(schema=schema | {"outcome": pl.String, "outcome_at": utc_time(), "record": pl.String})


def _frame(piece: Piece, classes: tuple[str, ...]) -> pl.DataFrame:
    """`costs` are those of the action taken."""
    entries, actions = piece.entries, pl.Series(piece.draft.rule.costs.actions)
    stored = dict(zip(piece.rows[0]._fields, zip(*piece.rows, strict=True), strict=True))
    columns: dict[str, Any] = stored | {name: entries.numbers[:, place] for name, place in _NUMBERS.items()}
    columns |= {
        "action": actions[entries.actions],
        "planned_action": actions[entries.planned],
        "explored": entries.explored,
    }
    columns["record"] = [record and record.decode() for record in stored["record"]]
    paid, own = (
        entries.costs[range(len(piece.rows)), entries.actions],
        [key_of(each) for each in piece.draft.rule.classes],
    )
    for label in classes:
        columns[f"probabilities.{label}"] = entries.numbers[:, choice.BY_CLASS + own.index(key_of(label))]
        columns[f"costs.{label}"] = paid[:, own.index(key_of(label))]
    schema = _no_decisions(classes).schema
    return pl.DataFrame({name: pl.Series(columns[name], nan_to_null=True).cast(kind) for name, kind in schema.items()})
