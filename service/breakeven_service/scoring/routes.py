from typing import Annotated

from fastapi import Query, Request, Response
from starlette.types import Receive, Scope, Send

from breakeven_service.scoring.endpoint import TABLE_TYPES, ScoreEndpoint
from breakeven_service.scoring.schemas import ScoreAnswer, ScoreQuery, ScoreRequest
from breakeven_service.web.routing import FILE, PathName, json_body, needs, router_for

router = router_for("scoring", "/v1/policies")

_TABLES = {media_type.decode(): FILE for media_type in TABLE_TYPES}


class _Scored(Response):
    def __init__(self, endpoint: ScoreEndpoint, name: str) -> None:
        super().__init__()
        self._endpoint, self._name = endpoint, name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._endpoint(self._name, dict(scope["headers"]), scope, receive, send)


@router.post(
    "/{name}/score",
    response_model=ScoreAnswer,
    responses={200: {"content": _TABLES}},
    openapi_extra=json_body(ScoreRequest, *_TABLES),
    dependencies=needs("score"),
)
async def score(request: Request, name: PathName, _: Annotated[ScoreQuery, Query()]) -> Response:
    """The action of least expected cost for each record, in order. A table is answered with a table."""
    return _Scored(request.app.state.score, name)  # the gate mostly goes there without this route
