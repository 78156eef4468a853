"""Requests to a server: its problems become typed errors, and only what is safe is sent again."""

import itertools
import os
import random
import re
import urllib.parse
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import sleep
from typing import Any

import httpx2

from breakeven._base.python_values import json_of
from breakeven.errors import (
    BreakevenError,
    Failure,
    Fault,
    InvalidInput,
    Overloaded,
    Unauthorized,
    Unavailable,
    kind_of,
    quote,
)

DEFAULT_URL = "http://127.0.0.1:8000"

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_GATEWAY_STATUSES = (502, 503, 504)
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10.0
_IDLE_SECONDS = 2  # short, so that no request goes on a connection that the server or a proxy is closing


class Transport:
    def __init__(self, url: str | None, key: str | None, *, timeout_seconds: float | None, retries: int) -> None:
        base = _checked(url or os.environ.get("BREAKEVEN_URL") or DEFAULT_URL)
        key = (os.environ.get("BREAKEVEN_API_KEY", "") if key is None else key).strip()
        if not re.fullmatch(r"[ -~]*", key):
            raise Unauthorized("invalid_key", "The key has characters that no key has. Copy it again.")
        self.url, self._retries = str(base).rstrip("/"), retries
        self._http = httpx2.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx2.Timeout(timeout_seconds, connect=min(timeout_seconds or 10, 10)),
            limits=httpx2.Limits(keepalive_expiry=_IDLE_SECONDS),
            verify=base.scheme == "https",  # plain HTTP is spared the time to load certificates
            trust_env=base.host not in ("localhost", "127.0.0.1", "::1"),  # a proxy's loopback is not ours
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> Any:
        return self.json("GET", path, repeatable=True, query=query)

    def json(self, method: str, path: str, body: object = None, **request: Any) -> Any:
        """`body` is a file's bytes, or a value to send as JSON. The other arguments are those of `send`."""
        if body is not None and not isinstance(body, bytes):
            body, request["headers"] = json_of(body), {"Content-Type": "application/json", **request.get("headers", {})}
        response = self.send(method, path, body, **request)
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise self.not_breakeven(response) from None

    def every(self, path: str) -> Iterator[Any]:
        """The items of a list, page after page."""
        page = self.get(path)
        yield from page["items"]
        while page["next"] is not None:
            page = self.get(path, cursor=page["next"])
            yield from page["items"]

    def send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
        refusals_repeatable: bool = False,
        once: bool = False,
    ) -> httpx2.Response:
        """A request that never left is always tried again.

        One that may have arrived is tried again only if it is `repeatable`: doing it twice is the same as once.
        With `refusals_repeatable`, so is one that Breakeven itself answered with a 503; and any after a 429.
        `once` makes it repeatable, by an Idempotency-Key.
        """
        if once:
            repeatable, headers = True, {**(headers or {}), "Idempotency-Key": str(uuid.uuid4())}
        stated = {name: value for name, value in (query or {}).items() if value is not None and value is not False}
        for attempt in itertools.count():
            pause = _FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1)
            try:
                response = self._http.request(method, path, content=body, params=stated, headers=headers)
            except httpx2.RequestError as failure:
                is_safe = repeatable or isinstance(failure, _NEVER_SENT)
                error: BreakevenError = self._unreachable(failure, is_safe=is_safe)
            else:
                if response.is_success:
                    return response
                error = self._error(response)
                is_refusal = isinstance(error, Unavailable) and error.code != "bad_gateway"
                is_safe = isinstance(error, Unavailable) and (repeatable or (refusals_repeatable and is_refusal))
                is_safe |= isinstance(error, Overloaded)
                with suppress(ValueError):
                    pause = max(pause, int(response.headers.get("Retry-After", "")))
            if not is_safe or attempt >= self._retries:
                break
            sleep(min(pause, _LONGEST_PAUSE_SECONDS))
        raise error

    def not_breakeven(self, response: httpx2.Response) -> Failure:
        detail = f"{self.url} answered {response.status_code}, and not as Breakeven does. Check the address."
        return Failure("unexpected_answer", detail)

    def _error(self, response: httpx2.Response) -> BreakevenError:
        status = response.status_code
        with suppress(ValueError, KeyError, TypeError):
            return error_of(response.json())
        if status in _GATEWAY_STATUSES:
            return Unavailable("bad_gateway", f"A proxy in front of {self.url} answered {status}. Try again shortly.")
        error = self.not_breakeven(response)
        return kind_of(status)(error.code, error.detail) if status in (401, 403, 413) else error

    def _unreachable(self, failure: httpx2.RequestError, *, is_safe: bool) -> Unavailable:
        reason = str(failure) or type(failure).__name__
        if is_safe:
            remedy = "Start it with `breakeven serve`, or give its address in BREAKEVEN_URL."
            return Unavailable("unreachable", f"No server answers at {self.url} ({reason}). {remedy}")
        remedy = "It may have been carried out: check before sending it again."
        return Unavailable("no_answer", f"The request to {self.url} got no answer ({reason}). {remedy}")


def error_of(problem: Mapping[str, Any]) -> BreakevenError:
    faults = [Fault(each["pointer"], each["detail"]) for each in problem.get("errors", [])]
    return kind_of(problem["status"])(
        problem["code"],
        problem.get("cause") or problem["detail"],
        remedy=problem.get("remedy", ""),
        parts=problem.get("parts"),
        faults=faults,
    )


def path_of(*parts: str | int) -> str:
    """No part can reach another route."""
    for part in map(str, parts):
        if not part.strip(".") or "/" in part:
            raise InvalidInput("invalid_input", f"{quote(part)} is no name. Use letters, digits, dots and hyphens.")
    return "/v1/" + "/".join(urllib.parse.quote(str(part), safe="", errors="replace") for part in parts)


def _checked(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        base = httpx2.URL(url)
        if base.scheme in ("http", "https") and base.host and not (base.userinfo or base.query):
            return base
    # It is not quoted, because it may hold a password.
    raise InvalidInput("invalid_url", f"Write the server's address like {DEFAULT_URL}, with no user name or query.")
