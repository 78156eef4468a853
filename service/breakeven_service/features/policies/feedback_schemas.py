"""The shapes of the settings for remembering decisions and tracking the prior."""

from typing import Annotated, Self

from pydantic import ConfigDict, Discriminator, Field, Tag, model_validator

from breakeven.tables.options import MAX_NAME_LENGTH
from breakeven_service.features.versions.schemas import Label
from breakeven_service.http.schemas import Number, RequestModel, Share

MAX_WINDOW_HOURS = 90 * 24

ActionName = Annotated[str, Field(min_length=1, max_length=100)]
FieldName = Annotated[str, Field(pattern=r"\S", max_length=MAX_NAME_LENGTH)]
IdField = Annotated[
    Annotated[FieldName, Tag("<one>")]
    | Annotated[list[FieldName], Field(min_length=1, max_length=3), Tag("<several>")],
    Discriminator(lambda value: "<several>" if isinstance(value, list) else "<one>"),
]


class AssumeOutcome(RequestModel):
    """Gives `label` to decisions with these actions that are older than the delay and have no report."""

    label: Label
    actions: list[ActionName] = Field(min_length=1)


class Explore(RequestModel):
    """A random `share` of one action takes another, so that its outcomes become known."""

    model_config = ConfigDict(serialize_by_alias=True)

    source: ActionName = Field(alias="from")
    to: ActionName
    share: Share


class TrackPrior(RequestModel):
    window_hours: Annotated[Number, Field(gt=0, le=MAX_WINDOW_HOURS)] = 168
    min: Share
    max: Share

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min >= self.max:
            raise ValueError("Make min less than max")
        return self
