"""How the framework's routes reach the `ScoreEndpoint`, which is plain ASGI."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from breakeven_service.features.scoring.loaded_revision import LoadedRevision

Headers = dict[bytes, bytes]
Handler = Callable[[str, Headers, Scope, Receive, Send], Awaitable[None]]  # the first argument is the policy's name


class Endpoint(Protocol):
    """What routes use of the `ScoreEndpoint`. They cannot import it, because it imports `open_inference`."""

    score: Handler
    infer: Handler

    async def live_revision(self, name: str, scope: Scope) -> LoadedRevision: ...


def score_endpoint(request: Request) -> Endpoint:
    """The app's one `ScoreEndpoint`."""
    endpoint: Endpoint = request.app.state.score
    return endpoint


class DelegatedResponse(Response):
    """Hands the request, with its body still unread, to one of the endpoint's handlers."""

    def __init__(self, handle: Handler, policy_name: str) -> None:
        super().__init__()
        self._handle = handle
        self._policy_name = policy_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handle(self._policy_name, dict(scope["headers"]), scope, receive, send)
