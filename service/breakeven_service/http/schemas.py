"""The field types and the base model that request schemas are built from."""

from typing import Annotated, Any

import pydantic_core
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from breakeven.errors import quote, suggestion

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$"


def _check_not_tiny(share: float) -> float:
    if share < 1e-15:
        raise ValueError("It should be at least 1e-15")
    return share


Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Share = Annotated[Number, Field(gt=0, lt=1), AfterValidator(_check_not_tiny)]
Ordinal = Annotated[int, Field(ge=1, lt=2**31)]
Text = Annotated[str, Field(max_length=1000)]


def _split(value: object) -> object:
    return [part for each in value for part in each.split(",") if part] if isinstance(value, list) else value


CommaSeparated = Annotated[list[str], BeforeValidator(_split)]  # in a query: repeated, or with commas


class RequestModel(BaseModel):
    """An unknown key is refused, with the nearest valid name."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value if isinstance(value, dict) else ():
            if key not in known:
                detail = f"{quote(key)} is not known here. {suggestion(key, known)}"
                raise pydantic_core.PydanticCustomError("unknown_key", "{detail}", {"key": key, "detail": detail})
        return value
