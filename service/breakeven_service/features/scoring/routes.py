"""The score route as the framework knows it.

The middleware sends nearly every request straight to the endpoint. This route documents it, and takes the rest.
"""

from typing import Annotated

from fastapi import Query, Request, Response

from breakeven_service.features.scoring.delegation import DelegatedResponse, score_endpoint
from breakeven_service.features.scoring.formats import DOCUMENTED_TABLE_FORMATS
from breakeven_service.features.scoring.schemas import ScoreAnswer, ScoreQuery, ScoreRequest
from breakeven_service.http.routing import FILE, PathName, json_body, needs, router_for

router = router_for("scoring", "/v1/policies")

_TABLE_CONTENT = {media_type.decode(): FILE for media_type in DOCUMENTED_TABLE_FORMATS}


@router.post(
    "/{name}/score",
    response_model=ScoreAnswer,
    responses={200: {"content": _TABLE_CONTENT}},
    openapi_extra=json_body(ScoreRequest, *_TABLE_CONTENT),
    dependencies=needs("score"),
)
async def score(request: Request, name: PathName, _: Annotated[ScoreQuery, Query()]) -> Response:
    """The action of least expected cost for each record, in order. A table is answered with a table."""
    return DelegatedResponse(score_endpoint(request).score, name)
