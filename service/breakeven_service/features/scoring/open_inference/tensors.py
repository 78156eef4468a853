"""Tensors in and out: as JSON, or after it as bytes, by Triton's binary tensor data extension."""

import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from breakeven.errors import InvalidInput, TooLarge, pointer, quote, quote_all
from breakeven.model.records import MAX_CELLS
from breakeven.tables.options import MAX_COLUMNS

HEAD_LENGTH = b"inference-header-content-length"
DATATYPES = {"BOOL": "?", "BYTES": "O", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{code}{size}" for name, code in (("INT", "i"), ("UINT", "u")) for size in (1, 2, 4, 8)
}

Column = Any  # a list of JSON values, or an array of numbers


class InputTensor(msgspec.Struct, gc=False):
    name: str
    shape: list[int]
    datatype: str
    data: list[Any] | None = None
    parameters: dict[str, Any] | None = None


class Wanted(msgspec.Struct, gc=False):
    name: str
    parameters: dict[str, Any] | None = None


class Request(msgspec.Struct, gc=False):
    """Other keys are passed over, because KServe adds `model_name`."""

    inputs: list[InputTensor]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[Wanted] | None = None


_decode = msgspec.json.Decoder(Request).decode


def read_request(body: bytes, head_length: bytes | None) -> tuple[Request, list[Column]]:
    """The request, and each input's values, flat and row by row."""
    split = len(body)
    if head_length is not None and not (head_length.isdigit() and (split := int(head_length[:13])) <= len(body)):
        raise _refusal("Inference-Header-Content-Length is no length inside the body. Give that of its JSON.")
    try:
        request = _decode(body if split == len(body) else memoryview(body)[:split])
    except (ValueError, RecursionError) as error:
        reason = "it has bad UTF-8" if isinstance(error, UnicodeError) else str(error)[:200]
        raise _refusal(f'The body is no inference request: {reason}. Send {{"inputs": [TENSOR, ...]}}.') from None
    if len(request.inputs) > MAX_COLUMNS:
        raise TooLarge("too_many_columns", f"Send at most {MAX_COLUMNS:,} inputs.")
    columns, cells = [], 0
    for number, tensor in enumerate(request.inputs):
        shape, values = tensor.shape, tensor.data
        if tensor.datatype not in DATATYPES or not 0 < len(shape) < 3 or min(shape) < 0:
            raise _bad(tensor, number, f"is {quote(tensor.datatype)} of shape {quote(shape)}", _FORMS)
        if (cells := cells + (size := math.prod(shape))) > MAX_CELLS:
            raise TooLarge("too_many_rows", f"Send at most {MAX_CELLS:,} values in one request.")
        if values is None:
            values, split = _from_bytes(tensor, number, body, split)
        elif values and type(values[0]) is list and all(type(row) is list and len(row) == shape[-1] for row in values):
            values = list(chain.from_iterable(values))
        if len(values) != size:
            raise _bad(tensor, number, f"has {len(values):,} values and the shape {quote(shape)}", "Make them agree.")
        if tensor.parameters and tensor.parameters.get("content_type") == "pd_json":
            values = _from_json_texts(tensor, number, values)
        columns.append(values)
    if split != len(body):
        raise _refusal(f"{len(body) - split:,} bytes follow the last input. Check each binary_data_size.")
    return request, columns


_FORMS = f"Send a shape such as [N], [N, 1] or [N, FIELDS], and a datatype of {quote_all(DATATYPES, most=20)}."


def _from_bytes(tensor: InputTensor, number: int, body: bytes, start: int) -> tuple[Column, int]:
    size = (tensor.parameters or {}).get("binary_data_size")
    if type(size) is not int or not 0 <= size <= len(body) - start:
        raise _bad(tensor, number, "has no data", "Give data, or a binary_data_size that the body holds.")
    data = memoryview(body)[start : start + size]
    with suppress(ValueError, struct.error):
        if tensor.datatype == "BYTES":
            return list(_texts(data, math.prod(tensor.shape))), start + size
        values = np.frombuffer(data, DATATYPES[tensor.datatype])
        return values.tolist() if tensor.datatype == "BOOL" else values, start + size
    raise _bad(tensor, number, f"has bytes that are no {tensor.datatype} tensor of its shape", "Send text as UTF-8.")


def _texts(data: memoryview, count: int) -> Iterator[str]:
    end = 0
    for _ in range(count):
        start, end = end + 4, end + 4 + struct.unpack_from("<I", data, end)[0]
        yield str(data[start:end], "utf-8")
    if end != len(data):
        raise ValueError


def _from_json_texts(tensor: InputTensor, number: int, values: Column) -> Column:
    """MLServer's spelling of a column that holds more than text."""
    try:
        return [None if each is None else msgspec.json.decode(each) for each in values]
    except (ValueError, TypeError, RecursionError):
        raise _bad(tensor, number, "is pd_json, and has a value that is no JSON text", "Correct it.") from None


def write_response(head: dict[str, Any], outputs: dict[str, tuple[str, Column]], request: Request) -> tuple[bytes, int]:
    """The body, and where its JSON ends. `outputs` has each one's datatype and values; they go as [N, 1]."""
    all_binary = (request.parameters or {}).get("binary_data_output") is True
    tensors, tails = [], []
    for wanted in request.outputs or map(Wanted, outputs):
        datatype, values = outputs[wanted.name]
        tensor: dict[str, Any] = {"name": wanted.name, "shape": (len(values), 1), "datatype": datatype}
        if datatype == "BYTES":
            tensor["parameters"] = {"content_type": "str"}  # by which MLServer's codecs give text
        if (wanted.parameters or {}).get("binary_data", all_binary) is True:
            tails.append(_as_bytes(datatype, values))
            tensor["parameters"] = tensor.get("parameters", {}) | {"binary_data_size": len(tails[-1])}
        else:
            tensor["data"] = values
        tensors.append(tensor)
    head["outputs"] = tensors
    text = msgspec.json.encode(head)
    return (b"".join([text, *tails]), len(text)) if tails else (text, 0)


def _as_bytes(datatype: str, values: Column) -> bytes:
    if datatype != "BYTES":
        return np.array(values, DATATYPES[datatype]).tobytes()
    framed = {each: struct.pack("<I", len(data := each.encode())) + data for each in set(values)}
    return b"".join(map(framed.__getitem__, values))


def _refusal(detail: str) -> InvalidInput:
    return InvalidInput("invalid_input", detail)


def _bad(tensor: InputTensor, number: int, fault: str, remedy: str) -> InvalidInput:
    detail = f"The input {quote(tensor.name)} {fault}. {remedy}"
    return InvalidInput("invalid_input", detail, at=pointer("inputs", number))
