"""The protocol's schemas. Those of inference only document it: `tensors` reads and writes its bodies."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue

_EXAMPLE_INPUTS: list[JsonValue] = [
    {"name": "amount", "shape": [1], "datatype": "FP64", "data": [900]},
    {"name": "purpose", "shape": [1], "datatype": "BYTES", "data": ["car"]},
]


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class Tensor(TensorMetadata):
    data: list[Any] | None = Field(None, description="Left out where `parameters` has a `binary_data_size`.")
    parameters: dict[str, Any] | None = None


class RequestedOutput(BaseModel):
    name: str
    parameters: dict[str, Any] | None = None


class InferenceRequest(BaseModel):
    model_config = ConfigDict(json_schema_extra={"examples": [{"inputs": _EXAMPLE_INPUTS}]})

    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[Tensor]
    outputs: list[RequestedOutput] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str
    parameters: dict[str, str | bool]
    outputs: list[Tensor]


class InferenceError(BaseModel):
    error: str
    code: str


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str
    ready: bool
