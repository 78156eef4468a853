"""Finds a request's caller, and checks what a key that is limited to some policies may reach."""

import re
from functools import lru_cache

from starlette.types import Scope

from breakeven.errors import Forbidden, Unauthorized, clip, quote
from breakeven_service.auth.caller import HOW_TO_MAKE_A_KEY, LOCAL, Caller, hash_key
from breakeven_service.auth.snapshot import Snapshot, SnapshotCache
from breakeven_service.core.settings import is_loopback
from breakeven_service.db.credentials import first_key_made

# The console and the API's description. They hold no data, and need no key.
PAGES = re.compile(r"/|/console(?:/\w[\w.-]*)+|/docs|/openapi\.json|/swagger/[\w.-]+")

_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:]+)\]|(?P<name>[a-z0-9.]+))(?::[0-9]+)?")
_FORWARDING_HEADERS = frozenset([b"x-forwarded-for", b"x-real-ip", b"forwarded"])

# The paths that a limited key may use. They are listed, so that a new route is closed to it until it is named here.
_POLICY_ROUTES = (
    r"score|rollback|revisions|download|preview|evaluation|prior|monitor|outcomes|history|decisions|decisions\.\w+"
)
_POLICY_PATHS = (
    re.compile(rf"/v1/policies/(?P<policy>[^/]+)(?:/(?:{_POLICY_ROUTES})(?:/.*)?)?", re.DOTALL),
    re.compile(r"/v2/models/(?P<policy>[^/]+)(?:/.*)?", re.DOTALL),
)
_MODEL_PATH = re.compile(r"/v1/models/(?P<model>[^/]+)(?:/versions(?:/[0-9]+(?:/features)?)?)?")
_PATHS_FOR_ANY_KEY = ("/v1/caller", "/v1/policies", "/v2", "/v2/")


class AccessChecker:
    """Checks a request's key again once the request has waited: for its body, for admission or for its work."""

    def __init__(self, snapshots: SnapshotCache, *, on_loopback: bool) -> None:
        self.snapshots = snapshots
        self._on_loopback = on_loopback

    async def recheck(self, scope: Scope) -> None:
        """Brings the request's `snapshot` and `caller` up to date. Raises if it would no longer be let in."""
        snapshot = await self.snapshots.current()
        if snapshot is scope["snapshot"]:
            return
        caller = authenticate(dict(scope["headers"]), snapshot, on_loopback=self._on_loopback)
        if caller.credential != scope["caller"].credential:
            raise first_key_made()
        check_reach(caller, scope["method"], scope["own_path"])
        scope["snapshot"] = snapshot
        scope["caller"] = caller


def authenticate(headers: dict[bytes, bytes], snapshot: Snapshot, *, on_loopback: bool) -> Caller:
    """The holder of the request's key. A server on loopback needs none, until the first is made."""
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if key and scheme.lower() == b"bearer":
        caller = snapshot.callers.get(hash_key(key.strip()))
        if caller is not None:
            return caller
    if on_loopback and not snapshot.has_keys:
        _check_is_from_this_machine(headers)
        return LOCAL
    if not snapshot.callers:
        raise Unauthorized("key_required", "This server needs a key, and has none.", remedy=HOW_TO_MAKE_A_KEY)
    if key:
        raise Unauthorized("invalid_key", "The key is unknown or revoked.", remedy=HOW_TO_MAKE_A_KEY)
    raise Unauthorized(
        "key_required",
        "The request has no key.",
        remedy=f'Send a key as "Authorization: Bearer KEY". {HOW_TO_MAKE_A_KEY}',
        parts={"header": "Authorization"},
    )


def check_reach(caller: Caller, method: str, path: str) -> None:
    """Keeps a limited key to the routes of its policies, and to reading about their models."""
    if caller.policies is None or path in _PATHS_FOR_ANY_KEY:
        return
    for pattern in _POLICY_PATHS:
        match = pattern.fullmatch(path)
        if match and match["policy"] in caller.policies:
            return
    match = _MODEL_PATH.fullmatch(path)
    if method == "GET" and match and match["model"] in caller.models:
        return
    raise caller.limited_key_error()


def check_body_reach(caller: Caller, body: object) -> None:
    """Keeps a limited key from getting at a dataset, a column or another model by naming it in a request."""
    if caller.policies is None or not isinstance(body, dict):
        return
    forbidden_fields = [field for field in ("dataset", "evidence_dataset", "target") if body.get(field) is not None]
    if body.get("model") not in (None, *caller.models):
        forbidden_fields.append("model")
    if forbidden_fields:
        raise caller.limited_key_error(forbidden_fields)


def _check_is_from_this_machine(headers: dict[bytes, bytes]) -> None:
    """With no key, only these headers tell the user from a web page in their browser, or from a proxy's visitor."""
    host = headers.get(b"host", b"localhost")
    if not _is_local_host(host):
        raise _foreign_error("Host", host)
    origin = headers.get(b"origin")
    if origin is not None and origin.lower() != b"http://" + host.lower():
        raise _foreign_error("Origin", origin)
    if _FORWARDING_HEADERS.isdisjoint(headers):
        return
    for name in _FORWARDING_HEADERS & headers.keys():
        for entry in headers[name].split(b","):
            address = entry.strip()
            if not is_loopback(address.decode("latin-1")):
                raise _foreign_error("Caller", address)


def _foreign_error(what: str, value: bytes) -> Forbidden:
    text = value.decode("latin-1")
    return Forbidden(
        f"foreign_{what.lower()}",
        f"The {what} {quote(text)} is not this machine's own, and no key is set.",
        remedy=f"Call localhost, or use a key. {HOW_TO_MAKE_A_KEY}",
        parts={"value": clip(text)},
    )


@lru_cache(maxsize=16)
def _is_local_host(host: bytes) -> bool:
    match = _HOST_HEADER.fullmatch(host.decode("latin-1").lower())
    return match is not None and is_loopback(match["ipv6"] or match["name"])
