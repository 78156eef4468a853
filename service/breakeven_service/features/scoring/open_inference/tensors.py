"""Reads and writes tensors: as JSON, or as bytes after the JSON, by Triton's binary tensor data extension."""

import math
import struct
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from breakeven.errors import InvalidInput, TooLarge, pointer, quote, quote_all
from breakeven.model.records import MAX_CELLS
from breakeven.tables.options import MAX_COLUMNS

JSON_LENGTH_HEADER = b"inference-header-content-length"

# The NumPy dtype of each of the protocol's datatypes.
DTYPES = {
    "BOOL": "?",
    "BYTES": "O",
    "FP16": "<f2",
    "FP32": "<f4",
    "FP64": "<f8",
    "INT8": "<i1",
    "INT16": "<i2",
    "INT32": "<i4",
    "INT64": "<i8",
    "UINT8": "<u1",
    "UINT16": "<u2",
    "UINT32": "<u4",
    "UINT64": "<u8",
}

_TEXT_LENGTH = struct.Struct("<I")  # in binary data, it stands before each element of a BYTES tensor
_MAX_LENGTH_DIGITS = 13  # more than any body's length has, and few enough to parse at once
_SHAPE_REMEDY = f"Send a shape such as [N], [N, 1] or [N, FIELDS], and a datatype of {quote_all(DTYPES, most=20)}."

Values = list[Any] | NDArray[Any]  # a tensor's elements, flat and row by row: JSON values, or an array of numbers


class InputTensor(msgspec.Struct, gc=False):
    """An input of a request. Its `data` is None if it follows the JSON as bytes."""

    name: str
    shape: list[int]
    datatype: str
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class OutputChoice(msgspec.Struct, gc=False):
    """An output that a request asks for."""

    name: str
    parameters: dict[str, Any] | None = None


class TensorRequest(msgspec.Struct, gc=False):
    """The JSON of an inference request. Other keys are passed over, because KServe adds `model_name`."""

    inputs: list[InputTensor]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[OutputChoice] | None = None


class TensorResponse(msgspec.Struct, gc=False):
    """The body of an answer, and where its JSON ends if binary data follows it."""

    body: bytes
    json_length: int | None


class _BinaryInput(NamedTuple):
    """An input's values, and the offset in the body at which its bytes end."""

    values: Values
    end: int


_decode_request = msgspec.json.Decoder(TensorRequest).decode


def read_request(body: bytes, json_length_header: bytes | None) -> tuple[TensorRequest, list[Values]]:
    """Returns the request, and the values of each of its inputs."""
    offset = len(body) if json_length_header is None else _parse_json_length(json_length_header, len(body))
    request = _parse_json(body if offset == len(body) else memoryview(body)[:offset])
    values_by_input = []
    cell_count = 0
    for index, tensor in enumerate(request.inputs):
        shape = tensor.shape
        if tensor.datatype not in DTYPES or len(shape) not in (1, 2) or min(shape) < 0:
            raise _bad_input(tensor, index, f"is {quote(tensor.datatype)} of shape {quote(shape)}", _SHAPE_REMEDY)
        size = math.prod(shape)
        cell_count += size
        if cell_count > MAX_CELLS:
            cause = f"Send at most {MAX_CELLS:,} values in one request."
            raise TooLarge("too_many_rows", cause, parts={"limit": MAX_CELLS})

        values: Values
        if tensor.data is None:
            values, offset = _read_binary(tensor, index, body, offset)
        elif tensor.data and type(tensor.data[0]) is list:
            values = _flatten(tensor.data, row_length=shape[-1])
        else:
            values = tensor.data
        if len(values) != size:
            fault = f"has {len(values):,} values and the shape {quote(shape)}"
            raise _bad_input(tensor, index, fault, "Make them agree.")
        if tensor.parameters and tensor.parameters.get("content_type") == "pd_json":
            values = _parse_json_elements(tensor, index, values)
        values_by_input.append(values)

    if offset != len(body):
        extra_bytes = len(body) - offset
        cause = f"{extra_bytes:,} bytes follow the last input."
        raise InvalidInput("invalid_input", cause, remedy="Check each binary_data_size.", parts={"bytes": extra_bytes})
    return request, values_by_input


def write_response(
    response: dict[str, Any], columns: Mapping[str, list[Any]], datatypes: Mapping[str, str], request: TensorRequest
) -> TensorResponse:
    """Adds the outputs to `response`, each as [N, 1], and encodes it. They are those asked for, or all `datatypes`."""
    binary_by_default = request.parameters is not None and request.parameters.get("binary_data_output") is True
    choices = request.outputs or map(OutputChoice, datatypes)
    tensors = []
    binary_data = []
    for choice in choices:
        datatype = datatypes[choice.name]
        values = columns[choice.name]
        tensor: dict[str, Any] = {"name": choice.name, "shape": (len(values), 1), "datatype": datatype}
        if datatype == "BYTES":
            tensor["parameters"] = {"content_type": "str"}  # by which MLServer's codecs give text
        is_binary = binary_by_default
        if choice.parameters is not None and "binary_data" in choice.parameters:
            is_binary = choice.parameters["binary_data"] is True
        if is_binary:
            data = _encode_binary(datatype, values)
            binary_data.append(data)
            tensor.setdefault("parameters", {})["binary_data_size"] = len(data)
        else:
            tensor["data"] = values
        tensors.append(tensor)

    response["outputs"] = tensors
    json_text = msgspec.json.encode(response)
    if not binary_data:
        return TensorResponse(json_text, json_length=None)
    return TensorResponse(b"".join([json_text, *binary_data]), json_length=len(json_text))


def _parse_json_length(header: bytes, body_length: int) -> int:
    if header.isdigit():
        json_length = int(header[:_MAX_LENGTH_DIGITS])
        if json_length <= body_length:
            return json_length
    cause = "Inference-Header-Content-Length is no length inside the body."
    raise InvalidInput("invalid_input", cause, remedy="Give that of its JSON.")


def _parse_json(json_text: bytes | memoryview) -> TensorRequest:
    try:
        request = _decode_request(json_text)
    except (ValueError, RecursionError) as error:
        reason = "it has bad UTF-8" if isinstance(error, UnicodeError) else str(error)[:200]
        raise InvalidInput(
            "invalid_input",
            f"The body is no inference request: {reason}.",
            remedy='Send {"inputs": [TENSOR, ...]}.',
            parts={"reason": reason},
        ) from None
    if len(request.inputs) > MAX_COLUMNS:
        raise TooLarge("too_many_columns", f"Send at most {MAX_COLUMNS:,} inputs.", parts={"limit": MAX_COLUMNS})
    return request


def _flatten(rows: list[Any], *, row_length: int) -> list[Any]:
    """The elements of nested data. Ragged data is returned as it is, and is refused later."""
    if all(type(row) is list and len(row) == row_length for row in rows):
        return list(chain.from_iterable(rows))
    return rows


def _read_binary(tensor: InputTensor, index: int, body: bytes, start: int) -> _BinaryInput:
    """Reads the input whose bytes begin at `start`."""
    size = None if tensor.parameters is None else tensor.parameters.get("binary_data_size")
    if type(size) is not int or not 0 <= size <= len(body) - start:
        raise _bad_input(tensor, index, "has no data", "Give data, or a binary_data_size that the body holds.")
    end = start + size
    data = memoryview(body)[start:end]
    try:
        if tensor.datatype == "BYTES":
            return _BinaryInput(_read_texts(data, math.prod(tensor.shape)), end)
        array = np.frombuffer(data, DTYPES[tensor.datatype])
    except (ValueError, struct.error):
        fault = f"has bytes that are no {tensor.datatype} tensor of its shape"
        raise _bad_input(tensor, index, fault, "Send text as UTF-8.") from None
    if tensor.datatype == "BOOL":
        return _BinaryInput(array.tolist(), end)  # as JSON's true and false, which are not numbers
    return _BinaryInput(array, end)


def _read_texts(data: memoryview, count: int) -> list[str]:
    """Reads `count` texts, each after its length. Raises ValueError or struct.error unless they fill `data` exactly."""
    texts = []
    end = 0
    prefix_bytes = _TEXT_LENGTH.size
    for _ in range(count):
        (length,) = _TEXT_LENGTH.unpack_from(data, end)
        start = end + prefix_bytes
        end = start + length
        texts.append(str(data[start:end], "utf-8"))
    if end != len(data):
        raise ValueError
    return texts


def _parse_json_elements(tensor: InputTensor, index: int, values: Values) -> list[Any]:
    """Parses each element as JSON, which is how MLServer sends a column that holds more than text."""
    try:
        return [None if text is None else msgspec.json.decode(text) for text in values]
    except (ValueError, TypeError, RecursionError):
        raise _bad_input(tensor, index, "is pd_json, and has a value that is no JSON text", "Correct it.") from None


def _encode_binary(datatype: str, values: list[Any]) -> bytes:
    if datatype != "BYTES":
        return np.array(values, DTYPES[datatype]).tobytes()
    encoded = {}
    for text in set(values):  # each once, because a column of actions has few distinct texts
        data = text.encode()
        encoded[text] = _TEXT_LENGTH.pack(len(data)) + data
    return b"".join(map(encoded.__getitem__, values))


def _bad_input(tensor: InputTensor, index: int, fault: str, remedy: str) -> InvalidInput:
    return InvalidInput(
        "invalid_input",
        f"The input {quote(tensor.name)} {fault}.",
        remedy=remedy,
        parts={"input": tensor.name[:200]},
        at=pointer("inputs", index),
    )
