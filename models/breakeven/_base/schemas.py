"""The field types and the base model that requests are checked with, and the wording of what they refuse.

This module imports pydantic, so nothing that `Client` or `LocalPolicy` loads may import it.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import pydantic_core
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from breakeven.errors import MAX_FAULTS, Fault, InvalidInput, pointer, quote, suggestion

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"

_SMALLEST_SHARE = 1e-15
_FAULTS_IN_MESSAGE = 3
_MAX_PATH_LENGTH = 200


def _check_not_tiny(share: float) -> float:
    if share < _SMALLEST_SHARE:
        raise ValueError(f"It should be at least {_SMALLEST_SHARE}")
    return share


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Share = Annotated[Number, Field(gt=0, lt=1), AfterValidator(_check_not_tiny)]
Text = Annotated[str, Field(max_length=1000)]


class RequestModel(BaseModel):
    """The base of every request's schema. It refuses an unknown key, and suggests the nearest valid one."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value:
            if key not in known_keys:
                detail = f"{quote(key)} is not known here. {suggestion(key, known_keys)}"
                raise pydantic_core.PydanticCustomError("unknown_key", "{detail}", {"key": key, "detail": detail})
        return value


def build_invalid_input(errors: Sequence[Mapping[str, Any]], *, skipped_steps: int = 0) -> InvalidInput:
    """Words the `errors()` of a pydantic validation error as one error, with a fault for each.

    `skipped_steps` are left off the start of each location: FastAPI puts "body", "query" or "path" there.
    """
    faults = [_build_fault(error, error["loc"][skipped_steps:]) for error in errors[:MAX_FAULTS]]
    message = " ".join(fault.detail for fault in faults[:_FAULTS_IN_MESSAGE])
    return InvalidInput("invalid_input", message, faults=faults)


def _build_fault(error: Mapping[str, Any], location: Sequence[str | int]) -> Fault:
    # A location also holds the tags of a union's branches, such as "<number>", and "[key]". The input has neither.
    path = [step for step in location if not str(step).startswith(("<", "[key]"))]
    name = ".".join(map(str, path))[:_MAX_PATH_LENGTH] or "The body"
    if error["type"] == "unknown_key":
        return Fault(pointer(*path, error["ctx"]["key"]), error["ctx"]["detail"])
    if error["type"] == "missing":
        return Fault(pointer(*path), f"{name} is required.")
    return Fault(pointer(*path), f"{name} is {quote(error['input'])}. {_word_remedy(error)}.")


def _word_remedy(error: Mapping[str, Any]) -> str:
    message: str = error["msg"]
    if error["type"] in ("model_type", "model_attributes_type", "dict_type"):
        return "It should be a JSON object"
    if error["type"] == "string_pattern_mismatch" and NAME_PATTERN in message:
        return "Use up to 100 letters, digits, dots, hyphens and underscores, starting with a letter or digit"
    return message.removeprefix("Value error, ").replace("Input should", "It should").rstrip(".")
