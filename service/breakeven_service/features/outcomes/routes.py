"""The routes that report outcomes, and make a dataset of them."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Response

from breakeven.model.records import MAX_CELLS
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.features.datasets.schemas import Dataset, FileQuery
from breakeven_service.features.decisions.schemas import FILE_MEDIA_TYPES
from breakeven_service.features.outcomes import datasets, operations
from breakeven_service.features.outcomes.schemas import DatasetRequest, OutcomesReport, OutcomesRequest
from breakeven_service.http.routing import (
    STORING_REPORT,
    AppSettings,
    BulkBody,
    CurrentCaller,
    Db,
    PathName,
    json_body,
    needs,
    router_for,
)

router = router_for("feedback", "/v1/policies/{name}")


@router.post(
    "/outcomes", dependencies=needs("write"), openapi_extra=json_body(OutcomesRequest, *FILE_MEDIA_TYPES.values())
)
def report_outcomes(
    database: Db, settings: AppSettings, name: PathName, query: Annotated[FileQuery, Query()], body: BulkBody
) -> OutcomesReport:
    """Stores outcomes, sent as JSON or a table. Unknown ids are reported, and the rest are kept."""
    options = replace(query.options(max_bytes=settings.max_score_json_mb * MEGABYTE), max_cells=MAX_CELLS)
    return operations.report_outcomes(database, name, body, options)


@router.post("/datasets", status_code=201, dependencies=[*needs("write"), STORING_REPORT])
def make_dataset(
    database: Db, caller: CurrentCaller, name: PathName, body: DatasetRequest, response: Response
) -> Dataset:
    """Makes a dataset from kept records and their outcomes."""
    dataset, is_new = datasets.make_dataset(database, name, body, by=caller.name)
    response.status_code = 201 if is_new else 200
    return dataset
