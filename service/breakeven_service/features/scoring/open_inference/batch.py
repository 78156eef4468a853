"""An inference request as a batch of records, with the same rules, results and decision log as JSON records have."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.quick import before_long_work
from breakeven.errors import InvalidInput, quote, quote_all, suggestion
from breakeven.model.records import PIECE_BYTES, Misspelt, UnseenCounts, count_unseen, respell_keys
from breakeven.model.values import FeatureReader
from breakeven.scoring.json_records import Record, RecordBatch
from breakeven.scoring.pipeline import Decider
from breakeven.scoring.results.assembly import assemble_columns
from breakeven.scoring.results.sizes import check_repeated_text, json_bytes
from breakeven.tables.options import MAX_NAME_LENGTH, STRING_TYPES
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.scoring.open_inference.signature import input_datatypes, output_datatypes
from breakeven_service.features.scoring.open_inference.tensors import (
    InputTensor,
    OutputChoice,
    TensorResponse,
    Values,
    read_request,
    write_response,
)

_FLOAT_TYPES = frozenset([float])
_NUMBER_TYPES = frozenset([float, int])
_MISSING_TEXTS = ("", "nan", "None", "NaT", "<NA>")  # KServe sends each element of a BYTES tensor as `str` gives it
_INPUTS_NAMED_IN_ERROR = 12
_SMALL_NAME_BYTES = 2**19


class _InputColumns(msgspec.Struct, gc=False):
    """A request's inputs as a column for each field. `matrix` is the one input that held them all, if one did."""

    by_name: dict[str, Values]
    record_count: int
    matrix: Values | None


class TensorBatch(RecordBatch):
    """A batch from an inference request. `request_id` is the answer's id, unless the request states its own."""

    def __init__(
        self, loaded: LoadedRevision, body: bytes, json_length_header: bytes | None, request_id: str, is_stale: bool
    ) -> None:
        self._loaded = loaded
        self._is_stale = is_stale
        self._output_datatypes = output_datatypes(loaded)
        self._request, values_by_input = read_request(body, json_length_header)
        if self._request.id is None:
            self._request.id = request_id
        if self._request.outputs:  # checked first, so that nothing is logged of a request that cannot be answered
            _check_outputs(self._request.outputs, self._output_datatypes)

        decider = loaded.decider
        self._columns = _split_into_columns(self._request.inputs, values_by_input, loaded)
        record_count = self._columns.record_count
        decider.decoder.check_record_count(record_count)
        # The log turns the inputs into records, each of which has every input's name.
        name_bytes = 0 if record_count <= 1 else record_count * json_bytes(self._columns.by_name)
        is_much_work = record_count > loaded.max_small_records or name_bytes > _SMALL_NAME_BYTES
        if is_much_work:
            before_long_work()
        unseen: UnseenCounts = {}
        misspelt: Misspelt = {}
        rows = _encode_columns(self._columns, decider, unseen, misspelt)
        super().__init__(decider, rows, unseen, misspelt, None, loaded.log_settings)
        if is_much_work:
            keeps_records = loaded.log_settings is not None and loaded.log_settings.keeps_records
            check_repeated_text(
                self,
                records=record_count,
                columns=len(self._columns.by_name),
                names_its_keys=False,
                more_bytes=name_bytes if keeps_records else 0,
            )

    def _list_records(self) -> list[Record]:
        return _to_records(self._columns.by_name, self.decider.readers)

    def answer(self) -> TensorResponse:
        """The inference response."""
        live_revision = self._loaded.revision
        columns = assemble_columns(self)
        if "revision" in columns:  # only replays have one, and a tensor of integers cannot hold a null
            columns["revision"] = [live_revision if number is None else number for number in columns["revision"]]

        parameters: dict[str, str | bool] = {"content_type": "pd"}
        warnings = self.warnings()
        if warnings:
            parameters["warnings"] = " ".join(warning.detail for warning in warnings)
        if self._is_stale:
            parameters["stale"] = True
        response = {
            "model_name": self._loaded.name,
            "model_version": str(live_revision),
            "id": self._request.id,
            "parameters": parameters,
        }
        return write_response(response, columns, self._output_datatypes, self._request)


def _check_outputs(choices: list[OutputChoice], datatypes: Mapping[str, str]) -> None:
    """Refuses an output that the policy does not have, or that is asked for twice."""
    for name, count in Counter(choice.name for choice in choices).items():
        if name in datatypes and count == 1:
            continue
        raise InvalidInput(
            "invalid_input",
            f"The output {quote(name)} cannot be given.",
            remedy="Ask for it once." if name in datatypes else suggestion(name, datatypes),
            parts={"output": name[:200]},
            at="/outputs",
        )


def _split_into_columns(
    inputs: list[InputTensor], values_by_input: list[Values], loaded: LoadedRevision
) -> _InputColumns:
    """Finds each field's values: in an input of its own, or in a column of the only input."""
    field_names = loaded.decider.decoder.names
    by_name = {tensor.name: values for tensor, values in zip(inputs, values_by_input, strict=True)}
    by_name = respell_keys(by_name, field_names)

    if len(inputs) == 1:
        shape = inputs[0].shape
        is_one_column = len(shape) == 1 or shape[1] == 1
        if not is_one_column or field_names.isdisjoint(by_name):
            return _split_matrix(inputs[0], values_by_input[0], loaded)
    has_repeated_name = len(by_name) != len(inputs)
    if not inputs or has_repeated_name:
        raise _inputs_do_not_fit(inputs, loaded)
    record_count = inputs[0].shape[0]
    for tensor, values in zip(inputs, values_by_input, strict=True):
        if tensor.shape[0] != record_count or len(values) != record_count:
            raise _inputs_do_not_fit(inputs, loaded)
    return _InputColumns(by_name, record_count, matrix=None)


def _split_matrix(tensor: InputTensor, matrix: Values, loaded: LoadedRevision) -> _InputColumns:
    """Splits an input of shape [N, FIELDS] or [FIELDS]. For a policy with one field, [N] will do too."""
    names = input_datatypes(loaded)
    width = len(names)
    is_single_column = width == 1 and len(tensor.shape) == 1
    if tensor.shape[-1] != width and not is_single_column:
        raise _inputs_do_not_fit([tensor], loaded)
    by_name = {name: matrix[position::width] for position, name in enumerate(names)}
    return _InputColumns(by_name, len(matrix) // width, matrix)


def _inputs_do_not_fit(inputs: list[InputTensor], loaded: LoadedRevision) -> InvalidInput:
    received = [f"{tensor.name[:40]} {tensor.shape}" for tensor in inputs[:_INPUTS_NAMED_IN_ERROR]]
    fields = quote_all(input_datatypes(loaded))
    return InvalidInput(
        "invalid_input",
        f"The inputs are {quote_all(received) if received else 'none'}.",
        remedy=f"Send one [N] or [N, 1] input for each of {fields}, or one input with those columns.",
        parts={"inputs": [description[:200] for description in received]},
        at="/inputs",
    )


def _encode_columns(columns: _InputColumns, decider: Decider, unseen: UnseenCounts, misspelt: Misspelt) -> Floats:
    """Encodes the inputs as rows, by the quickest way that takes them, and adds to `unseen` and `misspelt`."""
    rows = None
    if columns.matrix is not None:
        rows = _encode_numeric_matrix(columns.matrix, columns.record_count, decider.readers)
    if rows is None:
        rows = _encode_by_column(columns, decider.readers, unseen)
    if rows is not None and decider.decoder.screen.is_needed and not decider.decoder.screen.apply(rows):
        rows = None
        unseen.clear()
    if rows is None:  # the decoder of JSON records converts the odd values, or says what is wrong with them
        rows = _encode_as_records(columns, decider, unseen, misspelt)
    return rows


def _encode_as_records(columns: _InputColumns, decider: Decider, unseen: UnseenCounts, misspelt: Misspelt) -> Floats:
    """Encodes the inputs by way of JSON, a block at a time, because each record repeats their names."""
    inputs = {
        name: values
        for name, values in columns.by_name.items()
        if name in decider.decoder.names or len(name) <= MAX_NAME_LENGTH  # a longer one is not even a misspelt field
    }
    block_size = max(PIECE_BYTES // json_bytes(inputs), 1)
    blocks = []
    for start in range(0, max(columns.record_count, 1), block_size):
        block = {name: values[start : start + block_size] for name, values in inputs.items()}
        record_count = min(columns.record_count - start, block_size)
        records = _to_records(block, decider.readers) if block else [{}] * record_count
        body = msgspec.json.encode({"records": records})
        blocks.append(decider.decoder.decode(body, unseen, misspelt, first_record=start))
    return np.concatenate(blocks)


def _encode_numeric_matrix(matrix: Values, record_count: int, readers: Sequence[FeatureReader]) -> Floats | None:
    """The matrix as it stands, if every field is a number and no value is infinite. Otherwise None.

    JSON's whole numbers are not taken here, because one may be too large for a float.
    """
    is_numeric = isinstance(matrix, np.ndarray) or _FLOAT_TYPES.issuperset(map(type, matrix))
    if not is_numeric or any(reader.feature.type != "number" for reader in readers):
        return None
    width = len(matrix) // record_count if record_count else len(readers)
    rows = np.array(matrix, np.float64).reshape(record_count, width)
    if np.isinf(rows).any():
        return None
    return np.ascontiguousarray(rows[:, : len(readers)])  # without the id's columns, which come last


def _encode_by_column(columns: _InputColumns, readers: Sequence[FeatureReader], unseen: UnseenCounts) -> Floats | None:
    """Encodes a column at a time. Gives None if a field is absent, or has a value that is unreadable or infinite."""
    try:
        encoded = [_encode_column(reader, columns.by_name[reader.feature.name]) for reader in readers]
    except (KeyError, ValueError, TypeError, OverflowError):
        return None
    rows = np.array(encoded, np.float64).reshape(len(readers), columns.record_count).T.copy()
    if np.isinf(rows).any():
        return None
    for index, reader in enumerate(readers):
        if reader.feature.type == "category" and not reader.unseen_codes.isdisjoint(encoded[index]):
            count_unseen(unseen, index, encoded[index], 0)
    return rows


def _encode_column(reader: FeatureReader, values: Values) -> Any:
    """One field's values as a sequence or an array of numbers."""
    field_type = reader.feature.type
    if field_type == "number":
        if isinstance(values, np.ndarray):
            return values
        if _NUMBER_TYPES.issuperset(map(type, values)):
            return array("d", values)
    is_text = field_type in STRING_TYPES
    if not is_text or type(values) is not list:
        values = _to_json_values(values, is_text=is_text)
    # Indexing a reader looks the value up in a dict, where True and False are the same keys as 1 and 0.
    has_booleans = bool in map(type, values)
    return list(map(reader.read if has_booleans else reader.__getitem__, values))


def _to_records(by_name: dict[str, Values], readers: Sequence[FeatureReader]) -> list[Record]:
    """The inputs as the JSON records that would say the same."""
    non_text_fields = {reader.feature.name for reader in readers if reader.feature.type not in STRING_TYPES}
    names = list(by_name)
    json_columns = [_to_json_values(values, is_text=name not in non_text_fields) for name, values in by_name.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*json_columns, strict=True)]


def _to_json_values(values: Values, *, is_text: bool) -> list[Any]:
    """A column's values as JSON records would have them, with None for a missing one."""
    if isinstance(values, np.ndarray):
        return [number if math.isfinite(number) else _spell_non_finite(number) for number in values.tolist()]
    if is_text:
        return list(values)
    return [None if value in _MISSING_TEXTS else value for value in values]


def _spell_non_finite(number: float) -> str | None:
    """NaN is a missing value. Infinity becomes text, which no number field takes."""
    return None if math.isnan(number) else str(number)
