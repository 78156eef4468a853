from datetime import datetime

from pydantic import BaseModel, Field

from breakeven_service.keys.caller import KeyScope
from breakeven_service.web.bodies import Input, Name


class KeyRequest(Input):
    name: Name = Field(examples=["checkout"])
    scopes: list[KeyScope] = Field(min_length=1, examples=[["score"]])


class Key(BaseModel):
    name: str
    scopes: list[str]
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    key: str = Field(description="Shown this once: only its hash is stored.")


class CallerView(BaseModel):
    name: str
    scopes: list[str] = Field(description="With those that they imply.")
    has_key: bool = Field(description="False on a loopback server that needs none.")
