"""The routes of datasets."""

from typing import Annotated

from fastapi import Query, Response

from breakeven_service.core.settings import MEGABYTE
from breakeven_service.db.pages import Page
from breakeven_service.features.datasets import operations
from breakeven_service.features.datasets.parsing import parse_upload
from breakeven_service.features.datasets.schemas import ColumnValues, Dataset, UploadQuery
from breakeven_service.http.routing import (
    FILE_BODY,
    REPORT,
    AppSettings,
    CurrentCaller,
    Db,
    Paged,
    PathName,
    UploadBody,
    needs,
    router_for,
)

router = router_for("datasets", "/v1/datasets")


@router.put(
    "/{name}",
    status_code=201,
    dependencies=needs("write"),
    openapi_extra=FILE_BODY,
    responses={200: {"model": Dataset, "description": "The same table was there already."}},
)
def upload_dataset(
    database: Db,
    settings: AppSettings,
    caller: CurrentCaller,
    name: PathName,
    query: Annotated[UploadQuery, Query()],
    data: UploadBody,
    response: Response,
) -> Dataset:
    """The file, bare or in a form: CSV, TSV, an .xlsx workbook, JSON, JSON Lines, Parquet or Arrow, gzipped or not."""
    options = query.options(max_bytes=settings.max_upload_mb * MEGABYTE)
    dataset, is_new = operations.store_dataset(database, name, parse_upload(data, options, settings), by=caller.name)
    response.status_code = 201 if is_new else 200
    return dataset


@router.get("", dependencies=needs("read"))
def list_datasets(database: Db, query: Paged) -> Page[Dataset]:
    return operations.list_datasets(database, query)


@router.get("/{name}", dependencies=needs("read"))
def get_dataset(database: Db, name: PathName) -> Dataset:
    return operations.get_dataset(database, name)


@router.get("/{name}/values", dependencies=[*needs("read"), REPORT])
def get_values(database: Db, name: PathName, column: Annotated[str, Query(max_length=1000)]) -> ColumnValues:
    """A column's commonest values, such as the classes of a target."""
    return operations.count_column_values(database, name, column)


@router.delete("/{name}", status_code=204, dependencies=needs("write"))
def delete_dataset(database: Db, name: PathName) -> None:
    operations.delete_dataset(database, name)
