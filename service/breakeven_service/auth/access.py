"""Whose request this is, and what a key that is limited to some policies can reach."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from breakeven.errors import Forbidden, Unauthorized, quote, quote_all
from breakeven_service.auth.caller import HOW_TO_MAKE_A_KEY, LOCAL, Caller, hash_of
from breakeven_service.core.settings import is_loopback

if TYPE_CHECKING:
    from breakeven_service.auth.snapshot import Snapshot

PAGES = re.compile(r"/|/console(?:/\w[\w.-]*)+|/docs|/openapi\.json|/swagger/[\w.-]+")

_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([a-z0-9.]+))(?::[0-9]+)?")
_FORWARDED = frozenset([b"x-forwarded-for", b"x-real-ip", b"forwarded"])
# Listed, so that a route added later is closed to such keys until it is named here.
_OF_A_POLICY = re.compile(
    r"/v1/policies/([^/]+)(?:/(?:score|rollback|revisions|download|preview|evaluation|prior|monitor|outcomes|decisions"
    r"|decisions\.\w+)(?:/.*)?)?|/v2/models/([^/]+)(?:/.*)?",
    re.DOTALL,
)
_OF_A_MODEL = re.compile(r"/v1/models/([^/]+)(?:/versions(?:/[0-9]+(?:/features)?)?)?")
_OF_NOTHING = ("/v1/caller", "/v1/policies", "/v2", "/v2/")


def caller_of(headers: dict[bytes, bytes], snapshot: "Snapshot", *, on_loopback: bool) -> Caller:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if key and scheme.lower() == b"bearer" and (caller := snapshot.callers.get(hash_of(key.strip()))):
        return caller
    if on_loopback and not snapshot.has_keys:
        _refuse_foreign(headers)
        return LOCAL
    if not snapshot.callers:
        raise Unauthorized("key_required", f"This server needs a key, and has none. {HOW_TO_MAKE_A_KEY}")
    if key:
        raise Unauthorized("invalid_key", f"The key is unknown or revoked. {HOW_TO_MAKE_A_KEY}")
    raise Unauthorized("key_required", f'Send a key as "Authorization: Bearer KEY". {HOW_TO_MAKE_A_KEY}')


def check_reach(caller: Caller, method: str, path: str) -> None:
    if caller.policies is None or path in _OF_NOTHING:
        return
    if (policy := _OF_A_POLICY.fullmatch(path)) and (policy[1] or policy[2]) in caller.policies:
        return
    if not (method == "GET" and (model := _OF_A_MODEL.fullmatch(path)) and model[1] in caller.models):
        raise caller.out_of_reach()


def check_body_reach(caller: Caller, body: object) -> None:
    """Through a policy of its own, such a key must not get at a dataset or at another model."""
    if caller.policies is None or not isinstance(body, dict):
        return
    named = [field for field in ("dataset", "evidence_dataset") if body.get(field) is not None]
    if body.get("model") not in (None, *caller.models):
        named.append("model")
    if named:
        raise caller.out_of_reach(f", and may not name that {quote_all(named)}")


def _refuse_foreign(headers: dict[bytes, bytes]) -> None:
    """With no key, only these headers tell the user from a web page in their browser, or from a proxy's visitor."""
    host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
    if not _is_local(host):
        header, value = "Host", host
    elif origin is not None and origin.lower() != b"http://" + host.lower():
        header, value = "Origin", origin
    elif not _FORWARDED.isdisjoint(headers) and (visitors := _visitors(headers)):
        header, value = "Caller", visitors[0]
    else:
        return
    raise Forbidden(
        f"foreign_{header.lower()}",
        f"The {header} {quote(value.decode('latin-1'))} is not this machine's own, and no key is set. "
        f"Call localhost, or use a key. {HOW_TO_MAKE_A_KEY}",
    )


def _visitors(headers: dict[bytes, bytes]) -> list[bytes]:
    stated = [each.strip() for name in _FORWARDED & headers.keys() for each in headers[name].split(b",")]
    return [each for each in stated if not is_loopback(each.decode("latin-1"))]


@lru_cache(maxsize=16)
def _is_local(host: bytes) -> bool:
    name = _HOST.fullmatch(host.decode("latin-1").lower())
    return name is not None and is_loopback(name[1] or name[2])
