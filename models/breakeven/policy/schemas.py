"""The pydantic models that are built from `PolicySpec`, and the check of settings that come from Python."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Any, get_args

from pydantic import BaseModel, Field, ValidationError, create_model

from breakeven._base.python_values import encode_json
from breakeven._base.schemas import RequestModel, build_invalid_input
from breakeven.errors import InvalidInput, pointer, quote
from breakeven.policy.spec import PolicySpec


def _build_request_model() -> type[RequestModel]:
    definitions: dict[str, Any] = {}
    for setting in fields(PolicySpec):
        _, accepts = get_args(setting.type)
        definitions[setting.name] = (accepts.type | None, Field(None, description=accepts.description))
    return create_model("RequestedSpec", __base__=RequestModel, **definitions)


def _build_stored_model() -> type[BaseModel]:
    definitions: dict[str, Any] = {}
    for setting in fields(PolicySpec):
        json_type, _ = get_args(setting.type)
        is_required = setting.default is MISSING
        definitions[setting.name] = json_type if is_required else (json_type, setting.default)
    return create_model("StoredSpec", **definitions)


# A type checker cannot see into a model that is built at run time, so it is shown what each one amounts to.
if TYPE_CHECKING:

    class RequestedSpec(RequestModel):
        """Every setting as a request gives it: checked against its bounds, and None if it is left out or null."""

    class StoredSpec(BaseModel, PolicySpec):
        """Every setting as it is stored and answered: plain JSON, with its default."""

else:
    RequestedSpec = _build_request_model()
    StoredSpec = _build_stored_model()


def check_settings(settings: Mapping[str, object]) -> dict[str, Any]:
    """Checks settings that are Python values just as the API checks a request, with the same errors.

    Returns those that are not None, as keyword arguments for `PolicySpec`.
    """
    body = {name: _convert_to_json(name, value) for name, value in settings.items()}
    try:
        requested = RequestedSpec.model_validate(body)
    except ValidationError as error:
        raise build_invalid_input(error.errors()) from None
    return requested.model_dump(exclude_none=True)


def _convert_to_json(name: str, value: object) -> Any:
    """The value as a server would receive it from the client: tuples and arrays as lists, and keys as text."""
    try:
        return json.loads(encode_json(value))
    except TypeError as error:  # a key of a type that JSON cannot spell
        raise InvalidInput(
            "invalid_input",
            f"{name} is {quote(repr(value))}: {error}.",
            remedy="Write it as a policy does.",
            parts={"setting": name},
            at=pointer(name),
        ) from None
