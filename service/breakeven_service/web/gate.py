"""The front of the app. Every request passes it: it finds the caller, and answers every error."""

import re
from functools import lru_cache

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from breakeven.errors import Forbidden, Unauthorized, shown
from breakeven.frames import is_failure
from breakeven_service.keys.caller import HOW_TO_MAKE_A_KEY, LOCAL, Caller, hash_of
from breakeven_service.live import Live, Snapshot
from breakeven_service.scoring.endpoint import ScoreEndpoint
from breakeven_service.settings import Settings, is_loopback
from breakeven_service.web.bodies import NAME_PATTERN
from breakeven_service.web.problems import problem_of

_PROBES = ("/healthz", "/readyz")
_PAGES = re.compile(r"/|/console(?:/\w[\w.-]*)+|/docs|/openapi\.json|/swagger/[\w.-]+")
_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([a-z0-9.]+))(?::[0-9]+)?")
_SCORE = re.compile(f"/v1/policies/({NAME_PATTERN.strip('^$')})/score")


class Gate:
    """Scoring goes straight to its endpoint, because a framework's routing takes longer than the decision."""

    def __init__(self, app: ASGIApp, score: ScoreEndpoint, live: Live, settings: Settings) -> None:
        self.app = app
        self._score = score
        self._live = live
        self._on_loopback = is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in _PROBES:
            return await self.app(scope, receive, send)
        try:
            snapshot = self._live.leased() or await self._live.refreshed()
            headers = dict(scope["headers"])
            scope["caller"], scope["snapshot"] = self._caller(scope, headers, snapshot), snapshot
            if scope["method"] == "POST" and (score := _SCORE.fullmatch(scope["path"])):
                return await self._score(score[1], headers, scope, receive, send)
        except ClientDisconnect:
            return None
        except BaseException as error:
            if not is_failure(error):
                raise
            return await problem_of(error).response()(scope, receive, send)
        return await self.app(scope, receive, send)

    def _caller(self, scope: Scope, headers: dict[bytes, bytes], snapshot: Snapshot) -> Caller | None:
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if key and scheme.lower() == b"bearer" and (caller := snapshot.callers.get(hash_of(key.strip()))):
            return caller
        if self._on_loopback and not snapshot.has_keys:
            _refuse_foreign(headers)
            return LOCAL
        if _PAGES.fullmatch(scope["path"]):
            return None
        if not snapshot.callers:
            raise Unauthorized("key_required", f"This server needs a key, and has none. {HOW_TO_MAKE_A_KEY}")
        if key:
            raise Unauthorized("invalid_key", f"The key is unknown or revoked. {HOW_TO_MAKE_A_KEY}")
        raise Unauthorized("key_required", f'Send a key as "Authorization: Bearer KEY". {HOW_TO_MAKE_A_KEY}')


def _refuse_foreign(headers: dict[bytes, bytes]) -> None:
    """With no key, only these headers tell a web page in the user's browser from the user."""
    host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
    if not _is_local(host):
        header, value = "Host", host
    elif origin is not None and origin.lower() != b"http://" + host.lower():
        header, value = "Origin", origin
    else:
        return
    raise Forbidden(
        f"foreign_{header.lower()}",
        f"The {header} {shown(value.decode('latin-1'))} is not this machine's own, and no key is set. "
        f"Call localhost, or use a key. {HOW_TO_MAKE_A_KEY}",
    )


@lru_cache(maxsize=16)
def _is_local(host: bytes) -> bool:
    name = _HOST.fullmatch(host.decode("latin-1").lower())
    return name is not None and is_loopback(name[1] or name[2])
