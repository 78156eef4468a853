"""An inference request as a batch of records: the same rules, results and decision log as JSON records have."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from breakeven._base.arrays import Floats
from breakeven.decision.choice import BY_CLASS
from breakeven.errors import InvalidInput, quote, quote_all, suggestion
from breakeven.model.records import note_unseen, respelled
from breakeven.model.values import Reader
from breakeven.scoring.batch import LogAnnotations
from breakeven.scoring.json_records import JsonBatch
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.scoring.open_inference.tensors import Column, Request, read_request, write_response

_NUMBERS = ("probability", "model_probability", "threshold", "expected_cost")  # in the order of `choose`'s rows
_MARKS = {"id": "BYTES", "explored": "BOOL", "replayed": "BOOL", "stored": "BOOL", "revision": "INT64"}
_FLOAT, _NUMERIC = frozenset([float]), frozenset([float, int])
_NO_VALUE = ("", "nan", "None", "NaT", "<NA>")  # KServe sends each element of a BYTES tensor as `str` gives it


def inputs_of(compiled: LoadedRevision) -> dict[str, str]:
    """Each field's datatype, in the order of the columns of a single [N, FIELDS] input."""
    features = (reader.feature for reader in compiled.decider.readers)
    fields = {each.name: "FP64" if each.type == "number" else "BYTES" for each in features}
    return fields | {
        name: "BYTES" for name in (compiled.identity.names if compiled.identity else ()) if name not in fields
    }


def outputs_of(compiled: LoadedRevision) -> dict[str, str]:
    rule = compiled.decider.rule
    outputs = {"action": "BYTES"} | dict.fromkeys(_NUMBERS, "FP64")
    if len(rule.classes) > 2 or len(rule.costs.actions) > 2:
        del outputs["threshold"]
    if len(rule.classes) > 2:
        outputs |= {f"probabilities.{label}": "FP64" for label in rule.classes}
    return outputs | (_MARKS if compiled.identity else {})


class TensorBatch(JsonBatch):
    """After `answer`, `json_length` is where the answer's JSON ends if bytes follow it, and else 0."""

    __slots__ = ("_columns", "_compiled", "_count", "_matrix", "_outputs", "_request", "_stale", "json_length")

    def __init__(
        self, compiled: LoadedRevision, body: bytes, head_length: bytes | None, stale: bool, request_id: str
    ) -> None:
        self._compiled, self._stale, self._outputs = compiled, stale, outputs_of(compiled)
        self._request, values = read_request(body, head_length)
        self._request.id = request_id if self._request.id is None else self._request.id
        _check_wanted(self._request, self._outputs)
        self._columns, self._count, self._matrix = _by_field(self._request, values, compiled)
        compiled.decider.decoder.check_count(self._count)
        super().__init__(compiled.decider, b"", None, compiled.identity)

    def _decode(self, body: bytes) -> Floats:
        readers, columns = self._decider.readers, self._columns
        if self._matrix is not None and _are_plain_numbers(readers, self._matrix):
            rows = np.array(self._matrix, np.float64).reshape(self._count, -1 if self._count else len(readers))
            if not np.isinf(rows).any():
                return np.ascontiguousarray(rows[:, : len(readers)])
        try:
            read = [_read(reader, columns[reader.feature.name]) for reader in readers]
        except (KeyError, ValueError, TypeError, OverflowError):  # the decoder of records says what is wrong, if any is
            return super()._decode(msgspec.json.encode({"records": self._listed()}))
        rows = np.array(read, np.float64).reshape(len(readers), self._count).T.copy()
        if np.isinf(rows).any():
            return super()._decode(msgspec.json.encode({"records": self._listed()}))
        for place, reader in enumerate(readers):
            if reader.feature.type == "category" and not reader.unseen_codes.isdisjoint(read[place]):
                note_unseen(self._unseen, place, read[place], 0)
        return rows

    def _listed(self) -> list[dict[str, Any]]:
        types = {reader.feature.name: reader.feature.type for reader in self._decider.readers}
        columns = [
            _plain(values, is_text=types.get(name) in (None, "category")) for name, values in self._columns.items()
        ]
        return [dict(zip(self._columns, row, strict=True)) for row in zip(*columns, strict=True)]

    def answer(self, marks: LogAnnotations | None = None) -> bytes:
        decider, compiled = self._decider, self._compiled
        actions, *numbers = self.fields[
            : BY_CLASS + len(decider.rule.classes) * (len(decider.rule.classes) > 2)
        ].tolist()
        names = [*_NUMBERS, *(f"probabilities.{label}" for label in decider.rule.classes)]
        values = {
            "action": list(map(decider.action_at.__getitem__, actions)),
            **dict(zip(names, numbers, strict=False)),
        }
        if marks is not None:
            values |= _marked(values, marks, compiled.revision)
        notes = {"warnings": " ".join(self._warnings()), "stale": self._stale} if self._unseen or self._stale else {}
        head = {
            "model_name": compiled.name,
            "model_version": str(compiled.revision),
            "id": self._request.id,
            "parameters": {"content_type": "pd"} | {name: note for name, note in notes.items() if note},
        }
        outputs = {name: (datatype, values[name]) for name, datatype in self._outputs.items()}
        body, self.json_length = write_response(head, outputs, self._request)
        return body


def _check_wanted(request: Request, outputs: dict[str, str]) -> None:
    """First, so that nothing is stored of a request that cannot be answered."""
    for name, count in Counter(each.name for each in request.outputs).items() if request.outputs else ():
        if name not in outputs or count > 1:
            remedy = "Ask for it once." if name in outputs else suggestion(name, outputs)
            raise InvalidInput("invalid_input", f"The output {quote(name)} cannot be given. {remedy}", at="/outputs")


def _by_field(
    request: Request, values: list[Column], compiled: LoadedRevision
) -> tuple[dict[str, Column], int, Column]:
    """The columns, their length, and the one input that holds them all, if one does."""
    inputs, names = request.inputs, compiled.decider.decoder.names
    columns = respelled({tensor.name: own for tensor, own in zip(inputs, values, strict=True)}, names)
    if len(inputs) == 1 and (names.isdisjoint(columns) or inputs[0].shape[1:] not in ([], [1])):
        fields, shape = inputs_of(compiled), inputs[0].shape
        if shape[-1] == len(fields) or (len(shape) == len(fields) == 1):
            return (
                {name: values[0][at :: len(fields)] for at, name in enumerate(fields)},
                len(values[0]) // len(fields),
                values[0],
            )
    elif inputs and len(columns) == len(inputs):
        count = inputs[0].shape[0]
        if all(tensor.shape[0] == count == len(own) for tensor, own in zip(inputs, values, strict=True)):
            return columns, count, None
    found = quote_all(f"{tensor.name[:40]} {tensor.shape}" for tensor in inputs[:12])
    detail = (
        f"Send one [N] or [N, 1] input for each of {quote_all(inputs_of(compiled))}, or one input with those columns."
    )
    raise InvalidInput("invalid_input", f"The inputs are {found or 'none'}. {detail}", at="/inputs")


def _are_plain_numbers(readers: Sequence[Reader], values: Column) -> bool:
    """Whole numbers go field by field, because one may be too large for a float."""
    is_numeric = isinstance(values, np.ndarray) or _FLOAT.issuperset(map(type, values))
    return is_numeric and all(reader.feature.type == "number" for reader in readers)


def _read(reader: Reader, values: Column) -> Column:
    if reader.feature.type == "number":
        if isinstance(values, np.ndarray):
            return values
        if _NUMERIC.issuperset(map(type, values)):
            return array("d", values)
    is_text = reader.feature.type == "category"
    plain = values if is_text and type(values) is list else _plain(values, is_text=is_text)
    return list(map(reader.read if bool in map(type, plain) else reader.__getitem__, plain))


def _plain(values: Column, *, is_text: bool) -> list[Any]:
    """As a JSON record would have them. Infinity becomes text, which no number field takes."""
    if isinstance(values, np.ndarray):
        return [each if math.isfinite(each) else None if math.isnan(each) else str(each) for each in values.tolist()]
    return list(values) if is_text else [None if each in _NO_VALUE else each for each in values]


def _marked(values: dict[str, list[Any]], marks: LogAnnotations, revision: int) -> dict[str, list[Any]]:
    """Puts a replayed decision's first results into `values`, and gives the outputs that remembering adds."""
    count = len(marks.ids)
    own: dict[str, list[Any]] = {"explored": list(marks.explored), "revision": [revision] * count}
    for place, first in marks.replays.items():
        by_class = {f"probabilities.{label}": each for label, each in first.get("probabilities", {}).items()}
        for name, column in (values | own).items():
            column[place] = first.get(name, by_class.get(name))
    replayed = [place in marks.replays for place in range(count)]
    return own | {"id": marks.ids, "replayed": replayed, "stored": [marks.stored] * count}
