"""JSON records in, JSON results out."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from breakeven.answers.batch import Identity, Marks, Result
from breakeven.arrays import Floats
from breakeven.decider import Decider
from breakeven.decision.choice import BY_CLASS, EXPECTED_COST
from breakeven.errors import Fault, InvalidInput, pointer, shown
from breakeven.explain import Explainer
from breakeven.ledger.ids import EXPECTED, id_part, joined_id
from breakeven.scorer.records import MAX_FAULTS, PIECE_BYTES, RecordDecoder, Unseen, invalid_records, records_in

_RESULTS_AT_ONCE = 1024  # so that no call holds the interpreter for long


class JsonBatch:
    """A `Batch` from `{"records": [...]}`. Its answer is `opening`, the results, the warnings, then `closing`."""

    __slots__ = (
        "_decider",
        "_explainer",
        "_identity",
        "_pieces",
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
        if len(body) <= PIECE_BYTES:
            self._pieces, self._rows = [body], decider.decoder.rows(body, self._unseen)
        else:
            self._pieces, parts = [], []
            for piece, rows in decider.decoder.pieces(body, self._unseen):
                self._pieces += [piece] if identity else []
                parts.append(rows)
            self._rows = np.concatenate(parts)
        if explainer is not None:
            decider.check_explainable(len(self._rows))
        self.logits = decider.scorer.logits(self._rows)
        self.fields = decider.chooser.choose(self.logits, self._rows)
        if not decider.chooser.has_fixed_costs and math.isnan(sum(self.fields[EXPECTED_COST].tolist())):
            raise invalid_records(list(decider.cost_faults(self._rows, self.fields, first=0, most=MAX_FAULTS).values()))

    def rows(self) -> Floats:
        return self._rows

    def rows_as_read_by(self, other: Decider) -> Floats:
        decoder = RecordDecoder(other.readers, absent_is_missing=True)
        return np.concatenate([decoder.rows(piece, {}) for piece in self._pieces])

    def unseen_counts(self) -> dict[int, int]:
        return {
            place: count for place, (_, count) in self._unseen.items() if place < len(self._decider.scorer.features)
        }

    def identified(self) -> tuple[list[str], Sequence[bytes | None]]:
        assert self._identity is not None
        names, keeps = self._identity.names, self._identity.keeps_records
        ids: list[str] = []
        kept: list[bytes | None] = []
        for record in (record for piece in self._pieces for record in records_in(piece)):
            parts: list[Any] = [id_part(record.get(name)) for name in names]
            if None in parts:
                name = names[parts.index(None)]
                detail = f"{shown(name)} is {shown(record.get(name))}. It identifies the decision: send {EXPECTED}."
                raise invalid_records([Fault(pointer("records", len(ids), name), detail)])
            kept.append(_as_json(record, len(ids)) if keeps else None)
            ids.append(joined_id(parts))
        return ids, kept

    def number_of(self, place: int) -> int:
        return place

    def answer(self, marks: Marks | None = None) -> bytes:
        if len(self._rows) <= _RESULTS_AT_ONCE:
            results = self._results(slice(0, None), marks)
        else:
            starts = range(0, len(self._rows), _RESULTS_AT_ONCE)
            results = b"[%b]" % b",".join(self._results(slice(at, at + _RESULTS_AT_ONCE), marks)[1:-1] for at in starts)
        warnings = msgspec.json.encode(self._warnings()) if self._unseen else b"[]"
        return b"".join([self.opening, results, b',"warnings":', warnings, self.closing])

    def _results(self, some: slice, marks: Marks | None) -> bytes:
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


def _marked(result: dict[str, Any], place: int, marks: Marks) -> dict[str, Any]:
    result["explored"] = marks.explored[place]
    result = marks.replays.get(place, result)
    result["id"], result["replayed"], result["stored"] = marks.ids[place], place in marks.replays, marks.stored
    return result


def _as_json(record: object, number: int) -> bytes:
    try:
        return msgspec.json.encode(record)
    except (ValueError, RecursionError):
        detail = f"Record {number} cannot be kept: it has text that is not Unicode, or is nested too deeply."
        raise InvalidInput("invalid_record", detail, at=pointer("records", number)) from None
