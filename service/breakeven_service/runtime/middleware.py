"""The front of the app, which every request passes: it finds the caller, sheds load, answers errors, and counts.

It adds these keys to a request's ASGI scope, for the code behind it:

- `request_id`: bytes, the caller's own or a new one.
- `own_path`: the path without the prefix under which the service is mounted.
- `snapshot`: the keys and live revisions that the request goes by, renewed after it has waited. A probe has none.
- `caller`: who sent the request. A probe has none, and a page of the console may have none.
"""

import asyncio
import itertools
import re
import secrets
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from breakeven._base.lazy_imports import is_failure
from breakeven.errors import Overloaded, TooLarge, Unavailable
from breakeven_service.auth.access import PAGES, authenticate, check_reach
from breakeven_service.auth.snapshot import Snapshot, SnapshotCache
from breakeven_service.core.context import RequestContext, request_context
from breakeven_service.core.logs import log_request
from breakeven_service.core.settings import Settings, is_loopback
from breakeven_service.core.shutdown import is_stopping_within
from breakeven_service.features.probes.metrics import Metrics
from breakeven_service.features.scoring.delegation import Handler, Headers
from breakeven_service.features.scoring.endpoint import ScoreEndpoint
from breakeven_service.http.admission import SLOT_KEY, release_permit
from breakeven_service.http.problems import error_response
from breakeven_service.http.schemas import NAME_PATTERN
from breakeven_service.runtime.rounds import get_a_task

MAX_CONTROL_REQUESTS = 256  # open at once in one worker; a control request is any that does not score
MAX_QUERY_NAMES = 50
MAX_QUERY_PARAMETERS = 5000  # enough to name each column twice

_PROBES = ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready")
_NAME = NAME_PATTERN.strip("^$")
# The group that matches says which route it is, and holds the policy's name.
_SCORING_PATH = re.compile(f"/v1/policies/(?P<score>{_NAME})/score|/v2/models/(?P<infer>{_NAME})/infer")
_NEEDS_DATABASE = re.compile("/v1/(?!caller$)")
_VALID_REQUEST_ID = re.compile(rb"[\w.:=+/-]{1,128}")

# Labels in the metrics and the log. They are a fixed set, so that a caller cannot invent more.
_KNOWN_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_PAGE_ROUTE = "(page)"
_UNKNOWN_ROUTE = "(none)"
_CALLER_HUNG_UP = 499  # as nginx has it


class _ScoringRoute:
    """A route that bypasses the framework: its path template, its handler, and the metrics' labels for a success."""

    def __init__(self, template: str, handle: Handler) -> None:
        self.template = template
        self.handle = handle
        self.success_labels = (template, "POST", 200)


class Middleware:
    """The outermost ASGI app.

    Scoring goes straight to its endpoint, because a framework's routing takes longer than the decision.
    Every other request goes on to `app`.
    """

    def __init__(
        self, app: ASGIApp, endpoint: ScoreEndpoint, snapshots: SnapshotCache, metrics: Metrics, settings: Settings
    ) -> None:
        self.app = app
        self._scoring_routes = {
            "score": _ScoringRoute("/v1/policies/{name}/score", endpoint.score),
            "infer": _ScoringRoute("/v2/models/{name}/infer", endpoint.infer),
        }
        self._snapshots = snapshots
        self._metrics = metrics
        self._on_loopback = is_loopback(settings.host)
        self._path_prefix = settings.root_path
        self._request_id_format = secrets.token_hex(6).encode() + b"-%x"  # this worker's mark, and a serial number
        self._request_numbers = itertools.count(1)
        self._open_control_requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started = perf_counter()
        headers = dict(scope["headers"])
        path = self._strip_prefix(scope) if self._path_prefix else scope["path"]
        scope["own_path"] = path
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _VALID_REQUEST_ID.fullmatch(request_id):
            request_id = self._request_id_format % next(self._request_numbers)
        scope["request_id"] = request_id

        try:
            match = _SCORING_PATH.fullmatch(path)
            if match is None or scope["method"] != "POST":
                await self._handle_control_request(scope, headers, receive, ResponseWatcher(scope, send), started)
                return
            route_name = match.lastgroup
            assert route_name is not None
            route = self._scoring_routes[route_name]
            policy_name = match[route_name]
            try:
                snapshot = self._snapshots.leased()
                if snapshot is None:
                    snapshot = await self._snapshots.refreshed()
                scope["snapshot"] = snapshot
                scope["caller"] = authenticate(headers, snapshot, on_loopback=self._on_loopback)
                if scope["query_string"]:
                    _check_query_size(scope["query_string"])
                await route.handle(policy_name, headers, scope, receive, send)
                self._metrics.observe_request(route.success_labels, perf_counter() - started)  # a success is not logged
            except BaseException as error:
                _start_request_context(scope)
                watcher = ResponseWatcher(scope, send)
                await answer_failure(error, scope, receive, watcher)
                self._count_and_log(scope, route.template, watcher.status, started, name=policy_name)
        finally:
            if SLOT_KEY in scope:
                scope[SLOT_KEY].release()

    def _strip_prefix(self, scope: Scope) -> str:
        """Returns the path without the prefix, and leaves the scope's with it. A proxy may have taken it off or not."""
        prefix = self._path_prefix
        path: str = scope["path"]
        if path == prefix or path.startswith(prefix + "/"):
            path = path.removeprefix(prefix)
        scope["root_path"] = prefix
        scope["path"] = prefix + path
        return path

    async def _handle_control_request(
        self, scope: Scope, headers: Headers, receive: Receive, send: "ResponseWatcher", started: float
    ) -> None:
        await get_a_task()  # the framework needs one
        path = scope["own_path"]
        if path in _PROBES:
            await self.app(scope, receive, send)
            return
        context = _start_request_context(scope)
        self._open_control_requests += 1
        try:
            if not path:  # the console's addresses are relative, so they need the closing slash
                await RedirectResponse(self._path_prefix + "/")(scope, receive, send)
                return
            snapshot = await self._snapshots.current()
            scope["snapshot"] = snapshot
            is_keyless = self._on_loopback and not snapshot.has_keys
            if is_keyless or not PAGES.fullmatch(path):  # where there are keys, pages are public and ask for one
                caller = authenticate(headers, snapshot, on_loopback=self._on_loopback)
                scope["caller"] = caller
                check_reach(caller, scope["method"], path)
                context.by = caller.name
                context.credential = caller.credential
            self._check_capacity(path, snapshot)
            _check_query_size(scope["query_string"])
            await self.app(scope, receive, send)
        except BaseException as error:
            await answer_failure(error, scope, receive, send)
        finally:
            self._open_control_requests -= 1
        name = scope.get("path_params", {}).get("name")
        self._count_and_log(scope, _route_label(scope), send.status, started, name=name)

    def _check_capacity(self, path: str, snapshot: Snapshot) -> None:
        """Refuses a control request at once if the database is out of reach, or too many others are open."""
        if snapshot.stale and _NEEDS_DATABASE.match(path) and not path.endswith("/score"):
            raise Unavailable("database_unavailable", "The database cannot be reached.", remedy="Try again shortly.")
        if self._open_control_requests > MAX_CONTROL_REQUESTS:
            raise Overloaded(
                "too_many_requests",
                f"A worker has {MAX_CONTROL_REQUESTS} requests open beside scoring.",
                remedy="Send it again shortly.",
                parts={"limit": MAX_CONTROL_REQUESTS},
            )

    def _count_and_log(self, scope: Scope, route: str, status: int, started: float, *, name: str | None) -> None:
        """Records a finished request by its route, and never by its path or query, which may hold a decision's id."""
        seconds = perf_counter() - started
        method = scope["method"] if scope["method"] in _KNOWN_METHODS else "OTHER"
        self._metrics.observe_request((route, method, status), seconds)
        if status < 400 and route in ("/metrics", _PAGE_ROUTE):
            return
        caller_name = scope["caller"].name if "caller" in scope else None
        log_request(method, route, status, seconds, name=name, by=caller_name, code=scope.get("code"))


class ResponseWatcher:
    """Wraps ASGI's `send`: adds the request's id to the response, notes its status, and releases the permit."""

    def __init__(self, scope: Scope, send: Send) -> None:
        self._scope = scope
        self._send = send
        self.status = _CALLER_HUNG_UP  # unless a response starts
        self.has_started = False

    async def __call__(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self.has_started = True
            headers = message.get("headers", [])
            id_header = (b"x-request-id", self._scope["request_id"])
            if id_header not in headers:
                message["headers"] = [*headers, id_header]
            release_permit(self._scope)
        await self._send(message)


async def answer_failure(error: BaseException, scope: Scope, receive: Receive, send: ResponseWatcher) -> None:
    """Answers an error with a problem. Raises it again if it is no failure, or if another response has begun."""
    if isinstance(error, asyncio.CancelledError) and is_stopping_within(0) and not send.has_started:
        cause = "The server stopped before it could answer."
        error = Unavailable("server_stopping", cause, remedy="Check whether it was carried out, or send it again.")
    if not is_failure(error) or send.has_started:
        raise error
    if not isinstance(error, ClientDisconnect):
        response = error_response(error, scope)
        await response(scope, receive, send)


def _check_query_size(query_string: bytes) -> None:
    """Refuses a query of many parameters, which is read on the event loop, and by FastAPI in quadratic time."""
    parameters = query_string.split(b"&")
    names = {parameter.partition(b"=")[0] for parameter in parameters}
    if len(names) > MAX_QUERY_NAMES or len(parameters) > MAX_QUERY_PARAMETERS:
        raise TooLarge(
            "too_many_parameters",
            f"A query may have {MAX_QUERY_PARAMETERS:,} parameters, under {MAX_QUERY_NAMES} names.",
            remedy="Send fewer.",
            parts={"limit": MAX_QUERY_PARAMETERS, "limit_names": MAX_QUERY_NAMES},
        )


def _start_request_context(scope: Scope) -> RequestContext:
    """Makes the request's id known to the log and the audit trail."""
    context = RequestContext(request_id=scope["request_id"].decode())
    request_context.set(context)
    return context


def _route_label(scope: Scope) -> str:
    """The template of the route that the framework chose for a request."""
    if PAGES.fullmatch(scope["own_path"]):
        return _PAGE_ROUTE
    route = scope.get("route")
    if route is None or not route.path:
        return _UNKNOWN_ROUTE
    template: str = route.path
    return template
