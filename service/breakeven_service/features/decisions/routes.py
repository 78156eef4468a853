"""The routes of the decision log."""

from typing import Annotated

from fastapi import Path, Query, Response
from fastapi.responses import StreamingResponse

from breakeven_service.db.pages import Page
from breakeven_service.features.decisions import export, operations
from breakeven_service.features.decisions.schemas import FILE_MEDIA_TYPES, Decision, DecisionPageQuery, FileFormat, Span
from breakeven_service.http.routing import (
    FILE,
    REPORT,
    Db,
    PathName,
    needs,
    router_for,
)

router = router_for("feedback", "/v1/policies/{name}")

DecisionId = Annotated[str, Path(description="As in the result. Several id fields have commas between them.")]


@router.get("/decisions", dependencies=needs("read"))
def list_decisions(database: Db, name: PathName, query: Annotated[DecisionPageQuery, Query()]) -> Page[Decision]:
    """Lists the stored decisions, in the order of their ids."""
    return operations.list_decisions(database, name, query)


@router.get("/decisions/{id:path}", dependencies=needs("read"))
def get_decision(database: Db, name: PathName, id: DecisionId) -> Decision:
    return operations.get_decision(database, name, id)


@router.delete("/decisions/{id:path}", status_code=204, dependencies=needs("write"))
def erase_decision(database: Db, name: PathName, id: DecisionId) -> None:
    """Erases a decision, with its record and outcome. The id is then new again."""
    operations.erase_decision(database, name, id)


@router.get(
    "/decisions.{format}",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(FILE_MEDIA_TYPES.values(), FILE)}},
    dependencies=[*needs("read"), REPORT],
)
def export_decisions(database: Db, name: PathName, format: FileFormat, span: Annotated[Span, Query()]) -> Response:
    return StreamingResponse(export.export_decisions(database, name, span, format), media_type=FILE_MEDIA_TYPES[format])
