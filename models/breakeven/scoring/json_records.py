"""JSON records in, JSON results out."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.choice import BY_CLASS, EXPECTED_COST
from breakeven.decision_log.entries import tell_apart
from breakeven.decision_log.ids import id_fault, id_of
from breakeven.errors import MAX_FAULTS, InvalidInput, invalid_records, pointer
from breakeven.model.explain import Explainer
from breakeven.model.records import PIECE_BYTES, Unseen, records_in, respelled
from breakeven.model.values import Reader
from breakeven.scoring.batch import Identity, LogAnnotations, Result
from breakeven.scoring.pipeline import Decider
from breakeven.shapes import ScoreHead

MAX_KEPT_DEPTH = 50

_RESULTS_AT_ONCE = 1024  # so that no call holds the interpreter for long


class JsonBatch:
    """A `Batch` from `{"records": [...]}`. Its answer is `opening`, the results, the warnings, then `closing`."""

    __slots__ = (
        "_decider",
        "_explainer",
        "_identity",
        "_pieces",
        "_records",
        "_rows",
        "_unseen",
        "closing",
        "fields",
        "logits",
        "opening",
    )

    def __init__(
        self, decider: Decider, body: bytes, explainer: Explainer | None = None, identity: Identity | None = None
    ) -> None:
        self._decider, self._explainer, self._identity = decider, explainer, identity
        self.opening, self.closing = b'{"results":', b"}"
        self._unseen: Unseen = {}
        self._rows = self._decode(body)
        if explainer is not None:
            decider.check_explainable(len(self._rows))
        self.logits = decider.scorer.logits(self._rows)
        self.fields = decider.chooser.choose(self.logits, self._rows)
        if not decider.chooser.has_fixed_costs and math.isnan(sum(self.fields[EXPECTED_COST].tolist())):
            raise invalid_records(list(decider.cost_faults(self._rows, self.fields, first=0, most=MAX_FAULTS).values()))

    def _decode(self, body: bytes) -> Floats:
        if len(body) <= PIECE_BYTES:
            self._pieces = [body]
            return self._decider.decoder.rows(body, self._unseen)
        self._pieces, parts = [], []
        for piece, rows in self._decider.decoder.pieces(body, self._unseen):
            self._pieces += [piece] if self._identity else []
            parts.append(rows)
        return np.concatenate(parts)

    def _listed(self) -> list[dict[str, Any]]:
        return [record for piece in self._pieces for record in records_in(piece)]

    def rows(self) -> Floats:
        return self._rows

    def rows_to_compare(self, decider: Decider, places: Sequence[int] | None = None) -> Floats:
        if places is None and decider is self._decider and not self._unseen:
            return self._rows
        records = self._records if places is None else [self._records[place] for place in places]
        if decider is self._decider:
            rows = self._rows if places is None else self._rows[places]
        else:
            rows = np.array([[_read(reader, record) for reader in decider.readers] for record in records])
        return tell_apart(rows, decider.readers, lambda row, name: records[row][name])

    def unseen_counts(self) -> dict[int, int]:
        return {
            place: count for place, (_, count) in self._unseen.items() if place < len(self._decider.scorer.features)
        }

    def identified(self) -> tuple[list[str], Sequence[bytes | None]]:
        assert self._identity is not None
        names, keeps = self._identity.names, self._identity.keeps_records
        ids: list[str] = []
        kept: list[bytes | None] = []
        read = self._decider.decoder.names.union(names)
        self._records = [respelled(record, read) for record in self._listed()]
        for record in self._records:
            if (found := id_of(values := [record.get(name) for name in names])) is None:
                raise invalid_records([id_fault(names, values, len(ids))])
            kept.append(_as_json(record, len(ids)) if keeps else None)
            ids.append(found)
        return ids, kept

    def number_of(self, place: int) -> int:
        return place

    def answer(self, marks: LogAnnotations | None = None) -> bytes:
        if len(self._rows) <= _RESULTS_AT_ONCE:
            results = self._results(slice(0, None), marks)
        else:
            starts = range(0, len(self._rows), _RESULTS_AT_ONCE)
            results = b"[%b]" % b",".join(self._results(slice(at, at + _RESULTS_AT_ONCE), marks)[1:-1] for at in starts)
        warnings = msgspec.json.encode(self._warnings()) if self._unseen else b"[]"
        return b"".join([self.opening, results, b',"warnings":', warnings, self.closing])

    def _results(self, some: slice, marks: LogAnnotations | None) -> bytes:
        actions, *numbers = self.fields[:BY_CLASS, some].tolist()
        results = list(map(Result, map(self._decider.action_at.__getitem__, actions), *numbers))
        if marks is None and self._explainer is None and len(self._decider.rule.classes) == 2:
            return msgspec.json.encode(results)
        fuller = list(map(msgspec.structs.asdict, results))
        for key, columns in self._decider.by_name(self.fields[:, some], explain=self._explainer is not None).items():
            for result, values in zip(fuller, np.array(list(columns.values())).T.tolist(), strict=True):
                result[key] = dict(zip(columns, values, strict=True))
        if self._explainer is not None:
            for result, reasons in zip(fuller, self._explainer.reasons(self._rows[some]), strict=True):
                result["reasons"] = reasons
        if marks is not None:
            fuller = [_marked(result, place, marks) for place, result in enumerate(fuller, start=some.start)]
        return msgspec.json.encode(fuller)

    def _warnings(self) -> list[str]:
        warnings = []
        for place, (first, count) in self._unseen.items():
            where = f" in record {first}" + (f" and {count - 1:,} more" if count > 1 else "")
            warnings.append(self._decider.unseen_warning(place, where))
        return list(filter(None, warnings))


def opening_of(head: ScoreHead) -> bytes:
    """An answer, up to its results."""
    return msgspec.json.encode(head)[:-1] + b',"results":'


def _marked(result: dict[str, Any], place: int, marks: LogAnnotations) -> dict[str, Any]:
    result["explored"] = marks.explored[place]
    result = marks.replays.get(place, result)
    result["id"], result["replayed"], result["stored"] = marks.ids[place], place in marks.replays, marks.stored
    return result


def _read(reader: Reader, record: dict[str, object]) -> float:
    try:
        return reader.read(record.get(reader.feature.name))
    except ValueError:
        return math.inf


def _as_json(record: dict[str, object], number: int) -> bytes:
    with suppress(ValueError, RecursionError):
        data = msgspec.json.encode(record)
        if data.count(b"[") + data.count(b"{") <= MAX_KEPT_DEPTH or _depth(record) <= MAX_KEPT_DEPTH:
            return data
    detail = f"Record {number} cannot be kept: it has text that is not Unicode, or over {MAX_KEPT_DEPTH} levels."
    raise InvalidInput("invalid_record", detail, at=pointer("records", number))


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)
