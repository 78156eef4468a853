"""The requests and answers of the keys' routes."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from breakeven_service.auth.caller import KeyScope
from breakeven_service.http.schemas import Name, RequestModel


class KeyRequest(RequestModel):
    name: Name = Field(examples=["checkout"])
    scopes: list[KeyScope] = Field(min_length=1, examples=[["score"]])
    policies: Annotated[list[Name], Field(min_length=1, max_length=1000)] | None = Field(
        None, description="Limits the key to these. They need not exist yet."
    )

    @model_validator(mode="after")
    def _can_be_limited(self) -> Self:
        if self.policies and {"admin", "metrics"} & set(self.scopes):
            raise ValueError("admin and metrics cover every policy. Leave them out, or leave out policies")
        return self


class Key(BaseModel):
    name: str
    scopes: list[str]
    policies: list[str] | None
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str = Field(description="Shown this once: only its hash is stored.")


class CallerView(BaseModel):
    name: str
    scopes: list[str] = Field(description="With those that they imply.")
    policies: list[str] | None = Field(description="Those that it is limited to.")
    has_key: bool = Field(description="False on a loopback server that needs none.")
