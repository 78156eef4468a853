"""The front of the app. Every request passes it: it finds the caller, sheds load, answers errors, and counts."""

import itertools
import re
import secrets
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from breakeven._base.lazy_imports import is_failure
from breakeven.errors import Overloaded, Unavailable
from breakeven_service.auth.access import PAGES, caller_of, check_reach
from breakeven_service.auth.snapshot import Snapshot, SnapshotCache
from breakeven_service.core.context import RequestContext, request_context
from breakeven_service.core.logs import log_request
from breakeven_service.core.settings import Settings, is_loopback
from breakeven_service.features.probes.metrics import Metrics
from breakeven_service.features.scoring.endpoint import ScoreEndpoint
from breakeven_service.http.problems import answer_for
from breakeven_service.http.schemas import NAME_PATTERN

MAX_CONTROL_REQUESTS = 256

_PROBES = ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")
_NAME = NAME_PATTERN.strip("^$")
_DECIDING = re.compile(f"/v1/policies/({_NAME})/score|/v2/models/({_NAME})/infer")
_ROUTES = {1: "/v1/policies/{name}/score", 2: "/v2/models/{name}/infer"}
_DECIDED = {protocol: (route, "POST", 200) for protocol, route in _ROUTES.items()}
_NEEDS_DATABASE = re.compile("/v1/(?!caller$)")
_REQUEST_ID = re.compile(rb"[\w.:=+/-]{1,128}")


class Middleware:
    """Scoring goes straight to its endpoint, because a framework's routing takes longer than the decision."""

    def __init__(
        self, app: ASGIApp, score: ScoreEndpoint, live: SnapshotCache, metrics: Metrics, settings: Settings
    ) -> None:
        self.app = app
        self._endpoints = {1: score.score, 2: score.infer}
        self._live, self._metrics = live, metrics
        self._on_loopback, self._prefix = is_loopback(settings.host), settings.root_path
        self._ids = map((secrets.token_hex(6).encode() + b"-%x").__mod__, itertools.count(1))
        self._control_requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, headers, path = perf_counter(), dict(scope["headers"]), scope["path"]
        if self._prefix:  # a proxy may or may not have taken it off
            path = path[len(self._prefix) :] if (path + "/").startswith(self._prefix + "/") else path
            scope["root_path"], scope["path"] = self._prefix, self._prefix + path
        stated = headers.get(b"x-request-id")
        scope["request_id"] = stated if stated and _REQUEST_ID.fullmatch(stated) else next(self._ids)
        scope["own_path"] = path
        try:
            if scope["method"] != "POST" or (deciding := _DECIDING.fullmatch(path)) is None:
                return await self._other(scope, headers, receive, Watched(scope, send), started)
            protocol = deciding.lastindex or 1
            try:
                snapshot = scope["snapshot"] = self._live.leased() or await self._live.refreshed()
                scope["caller"] = caller_of(headers, snapshot, on_loopback=self._on_loopback)
                await self._endpoints[protocol](deciding[protocol], headers, scope, receive, send)
                self._metrics.answered(_DECIDED[protocol], perf_counter() - started)
            except BaseException as error:
                request_context.set(RequestContext(request_id=scope["request_id"].decode()))
                await answer_failure(error, scope, receive, watched := Watched(scope, send))
                self._note(scope, _ROUTES[protocol], watched.status, started, name=deciding[protocol])
        finally:
            if "place" in scope:
                scope["place"].leave()

    async def _other(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: "Watched", started: float
    ) -> None:
        path = scope["own_path"]
        if path in _PROBES:
            return await self.app(scope, receive, send)
        request_context.set(now := RequestContext(request_id=scope["request_id"].decode()))
        self._control_requests += 1
        try:
            if not path:  # the console's addresses are relative to the folder
                return await RedirectResponse(self._prefix + "/")(scope, receive, send)
            snapshot = scope["snapshot"] = await self._live.current()
            if not PAGES.fullmatch(path) or (self._on_loopback and not snapshot.has_keys):
                caller = scope["caller"] = caller_of(headers, snapshot, on_loopback=self._on_loopback)
                check_reach(caller, scope["method"], path)
                now.by = caller.name
            self._check_capacity(path, snapshot)
            await self.app(scope, receive, send)
        except BaseException as error:
            await answer_failure(error, scope, receive, send)
        finally:
            self._control_requests -= 1
        route = getattr(scope.get("route"), "path", "") if not PAGES.fullmatch(path) else "(page)"
        return self._note(scope, route or "(none)", send.status, started, name=scope.get("path_params", {}).get("name"))

    def _check_capacity(self, path: str, snapshot: Snapshot) -> None:
        if snapshot.stale and _NEEDS_DATABASE.match(path) and not path.endswith("/score"):
            raise Unavailable("database_unavailable", "The database cannot be reached. Try again shortly.")
        if self._control_requests > MAX_CONTROL_REQUESTS:
            detail = f"A worker has {MAX_CONTROL_REQUESTS} requests open beside scoring. Send it again shortly."
            raise Overloaded("too_many_requests", detail)

    def _note(self, scope: Scope, route: str, status: int, started: float, *, name: str | None) -> None:
        """The route, and never the path or the query, which may hold a decision's id."""
        seconds = perf_counter() - started
        method = scope["method"] if scope["method"] in ("GET", "POST", "PUT", "PATCH", "DELETE") else "OTHER"
        self._metrics.answered((route, method, status), seconds)
        if status >= 400 or route not in ("/metrics", "(page)"):
            caller = scope.get("caller")
            log_request(method, route, status, seconds, name=name, by=caller and caller.name, code=scope.get("code"))


class Watched:
    """Adds the request's id to an answer, and keeps its status. 499 stands for a caller who hung up."""

    def __init__(self, scope: Scope, send: Send) -> None:
        self._scope, self._send = scope, send
        self.status, self.has_started = 499, False

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self.has_started = message["status"], True
            if (own := (b"x-request-id", self._scope["request_id"])) not in (fields := message.get("headers", [])):
                message["headers"] = [*fields, own]
            if "place" in self._scope:
                self._scope["place"].end_turn()
        await self._send(message)


async def answer_failure(error: BaseException, scope: Scope, receive: Receive, send: Watched) -> None:
    if not is_failure(error) or send.has_started:
        raise error
    if not isinstance(error, ClientDisconnect):
        await answer_for(error, scope)(scope, receive, send)
