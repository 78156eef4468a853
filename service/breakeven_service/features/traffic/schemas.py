"""The request for an estimate of the prior."""

from typing import Any, Self

from pydantic import ConfigDict, model_validator

from breakeven_service.http.schemas import Name, RequestModel


class PriorRequest(RequestModel):
    """The records to estimate from, or the name of a dataset that has them. No labels are needed."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"dataset": "loans"}]})

    records: list[Any] | None = None
    dataset: Name | None = None

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if (self.records is None) == (self.dataset is None):
            raise ValueError('Send either {"records": [...]} or {"dataset": NAME}')
        return self
