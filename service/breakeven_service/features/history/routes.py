"""The routes of a policy's history."""

from dataclasses import replace
from typing import Annotated

from fastapi import Path, Query

from breakeven.model.records import MAX_CELLS
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.features.datasets.schemas import FileQuery
from breakeven_service.features.decisions.schemas import FILE_MEDIA_TYPES
from breakeven_service.features.history import entities, operations
from breakeven_service.features.history.schemas import (
    Entity,
    EntityQuery,
    HistorySummary,
    PastRecords,
    PastRecordsReport,
)
from breakeven_service.http.routing import (
    REPORT,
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

router = router_for("history", "/v1/policies/{name}")

Key = Annotated[str, Path(description="A key's field. Several have commas between them.")]
Value = Annotated[str, Path(description="The entity's value of that field, or its values likewise.")]


@router.post("/history", dependencies=needs("write"), openapi_extra=json_body(PastRecords, *FILE_MEDIA_TYPES.values()))
def add_past_records(
    database: Db, settings: AppSettings, name: PathName, query: Annotated[FileQuery, Query()], body: BulkBody
) -> PastRecordsReport:
    """Adds a table of past records, with or without labels, and decides nothing. Each record counts once."""
    options = replace(query.options(max_bytes=settings.max_score_json_mb * MEGABYTE), max_cells=MAX_CELLS)
    return operations.add_past_records(database, name, body, options)


@router.get("/history", dependencies=[*needs("read"), REPORT])
def get_history(database: Db, name: PathName) -> HistorySummary:
    return operations.summarise_history(database, name)


@router.delete("/history", status_code=204, dependencies=needs("admin"))
def delete_history(database: Db, name: PathName) -> None:
    """Deletes the history that a policy keeps for its earlier versions. The live one must use none."""
    operations.delete_unused_history(database, name)


@router.get("/history/{key}/{value:path}", dependencies=needs("read"))
def get_entity(
    database: Db, caller: CurrentCaller, name: PathName, key: Key, value: Value, query: Annotated[EntityQuery, Query()]
) -> Entity:
    """Shows what is known of one entity. A key that is limited to some policies may not, as it may read no dataset."""
    if caller.is_limited:
        raise caller.limited_key_error()
    return entities.get_entity(database, name, key, value, query.at)


@router.delete("/history/{key}/{value:path}", status_code=204, dependencies=[*needs("write"), STORING_REPORT])
def erase_entity(database: Db, name: PathName, key: Key, value: Value) -> None:
    """Erases what is known of one entity. Its records still count for their other keys, and its decisions stay."""
    entities.erase(database, name, key, value)
