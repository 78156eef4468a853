"""Outcomes arrive late, by id. Sending one twice changes nothing, and another label corrects it."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from sqlalchemy import select, update

from breakeven._base.serialisation import GZIP_MARK, gunzip
from breakeven.decision_log.ids import EXPECTED, id_of
from breakeven.errors import Fault, InvalidInput, invalid_records, pointer, quote, quote_all, suggestion
from breakeven.scoring.table_records import table_ids
from breakeven.tables.cells import Cells
from breakeven.tables.labels import class_index
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import find_column
from breakeven.tables.read import read_file
from breakeven_service.db.audit import record
from breakeven_service.db.database import Database
from breakeven_service.db.models import DecisionRow
from breakeven_service.features.decisions.log import Log
from breakeven_service.features.outcomes.schemas import OutcomesReport
from breakeven_service.features.policies.draft import Draft

_AT_ONCE = 2000
_LISTED_IDS = 1000
# Any other JSON is a table, unless it is empty or has its list under a mistyped key.
_REQUEST = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*(?:\}|"(?!records"|data")[^"]*"\s*:\s*\[\s*[{\]]|"outcomes")')
_SHAPE = 'Send {"outcomes": [{"id": ID, "label": LABEL}, ...]}, or a table with those two columns.'


class _Outcome(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str | int | float | list[str | int | float]
    label: str | int | float | bool | None


class _Outcomes(msgspec.Struct, forbid_unknown_fields=True):
    outcomes: list[_Outcome]


def report_outcomes(database: Database, name: str, body: bytes, options: ReadOptions) -> OutcomesReport:
    """Nothing is stored unless all can be read. Where an id comes twice, the later one counts."""
    with database.read() as session:
        log = Log(session, name)
    body = gunzip(body, options.max_bytes) if body.startswith(GZIP_MARK) else body
    is_json = _REQUEST.match(body[:1000])
    outcomes = _from_json(body, log.live) if is_json else _from_table(body, log.live, options)
    report, ids = OutcomesReport(), list(outcomes)
    for start in range(0, len(ids), _AT_ONCE):
        _store(database, log, {each: outcomes[each] for each in ids[start : start + _AT_ONCE]}, report)
    return report


def _store(database: Database, log: Log, outcomes: dict[str, str | None], report: OutcomesReport) -> None:
    in_log, changes = DecisionRow.log_id == log.log_id, defaultdict(list)
    with database.write() as session:
        stored = dict(
            session.execute(
                select(DecisionRow.id, DecisionRow.outcome).where(in_log, DecisionRow.id.in_(outcomes))
            ).all()
        )
        for decision_id, label in outcomes.items():
            if decision_id not in stored:
                report.unknown += 1
                report.unknown_ids += [decision_id] if len(report.unknown_ids) < _LISTED_IDS else []
            elif stored[decision_id] == label:
                report.unchanged += 1
            else:
                report.recorded += stored[decision_id] is None
                report.corrected += stored[decision_id] is not None
                changes[label].append(decision_id)
        for label, ids in changes.items():
            change = update(DecisionRow).where(in_log, DecisionRow.id.in_(ids))
            session.connection().execute(change.values(outcome=label, outcome_at=label and time.time_ns() // 1000))
        if changes:
            record(session, "outcomes.reported", f"policies/{log.name}", {"changed": sum(map(len, changes.values()))})


def _from_json(body: bytes, live: Draft) -> dict[str, str | None]:
    try:
        outcomes = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=_Outcomes).outcomes
    except (ValueError, RecursionError) as error:
        at = pointer(*re.findall(r"\w+", str(error).partition(" - at `$")[2]))
        unknown = re.search("unknown field `(.*?)`", str(error))
        remedy = suggestion(unknown[1], ["id", "label"] if at else ["outcomes"]) if unknown else _SHAPE
        raise InvalidInput("invalid_input", f"{str(error)[:200]}. {remedy}", at=at) from None
    ids = []
    for place, outcome in enumerate(outcomes):
        if (found := id_of(outcome.id if isinstance(outcome.id, list) else [outcome.id])) is None:
            detail = f"{quote(outcome.id)} is no id. Send {EXPECTED}."
            raise InvalidInput("invalid_input", detail, at=pointer("outcomes", place, "id"))
        ids.append(found)
    return dict(zip(ids, _classes((outcome.label for outcome in outcomes), live), strict=True))


def _from_table(body: bytes, live: Draft, options: ReadOptions) -> dict[str, str | None]:
    """A row with no label says nothing, and takes nothing back."""
    table, names, target = (
        read_file(body, options),
        live.settings.id_fields(),
        live.version.details["settings"]["target"],
    )
    label = find_column("label", table.columns) or find_column(target or "label", table.columns)
    names = names if names and all(find_column(name, table.columns) for name in names) else ("id",)
    if label is None or find_column(names[0], table.columns) is None:
        raise InvalidInput("invalid_input", f"The body has the fields {quote_all(table.columns)}. {_SHAPE}")
    faults: dict[int, Fault] = {}
    ids = table_ids(table, names, faults, most=table.rows)
    labels = _classes(Cells(table, options).categories(label), live)
    if bad := [fault for row, fault in sorted(faults.items()) if labels[row] is not None]:
        raise invalid_records(bad[:20])
    return {decision_id: label for decision_id, label in zip(ids, labels, strict=True) if label is not None}


def _classes(labels: Iterable[object], live: Draft) -> list[str | None]:
    classes = live.rule.classes
    found: dict[Any, str | None] = {None: None}
    spelled = []
    for place, label in enumerate(labels):
        if label not in found:
            found[label] = classes[class_index(label, classes, at=pointer("outcomes", place, "label"))]
        spelled.append(found[label])
    return spelled
