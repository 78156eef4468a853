from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Query, Request, Response
from starlette.types import Receive, Scope, Send

from breakeven_service.features.scoring.formats import JSON, MEDIA_TYPES
from breakeven_service.features.scoring.schemas import ScoreAnswer, ScoreQuery, ScoreRequest
from breakeven_service.http.forms import media_type_of
from breakeven_service.http.routing import FILE, PathName, json_body, needs, router_for

router = router_for("scoring", "/v1/policies")

_TABLES = {media_type_of(own).decode(): FILE for own in MEDIA_TYPES.values() if own != JSON}


class DelegatedResponse(Response):
    """Hands the request to one of the endpoint's methods."""

    def __init__(self, method: Callable[..., Awaitable[None]], name: str) -> None:
        super().__init__()
        self._method, self._name = method, name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._method(self._name, dict(scope["headers"]), scope, receive, send)


@router.post(
    "/{name}/score",
    response_model=ScoreAnswer,
    responses={200: {"content": _TABLES}},
    openapi_extra=json_body(ScoreRequest, *_TABLES),
    dependencies=needs("score"),
)
async def score(request: Request, name: PathName, _: Annotated[ScoreQuery, Query()]) -> Response:
    """The action of least expected cost for each record, in order. A table is answered with a table."""
    return DelegatedResponse(request.app.state.score.score, name)  # the gate mostly goes there without this route
