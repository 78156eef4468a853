"""Sends requests to a server, turns its problems into typed errors, and retries what is safe to retry."""

import os
import random
import re
import urllib.parse
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import sleep
from typing import Any, NamedTuple

import httpx2

from breakeven._base.python_values import encode_json
from breakeven.errors import (
    BreakevenError,
    Failure,
    Fault,
    InvalidInput,
    Overloaded,
    Unauthorized,
    Unavailable,
    clip,
    kind_of,
    quote,
)

DEFAULT_URL = "http://127.0.0.1:8000"

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_PRINTABLE_ASCII = re.compile(r"[ -~]*")
_MAX_CONNECT_SECONDS = 10
_KEEP_ALIVE_SECONDS = 2  # short, so that no request goes on a connection that the server or a proxy is closing
_FIRST_PAUSE_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 10.0

_ERRORS_BEFORE_SENDING = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_GATEWAY_STATUSES = (502, 503, 504)
# A proxy may refuse a request with one of these, and it then means what it would mean from Breakeven.
_PROXY_REFUSAL_STATUSES = (401, 403, 413)


class _FailedAttempt(NamedTuple):
    """One try of a request that did not succeed."""

    error: BreakevenError
    may_retry: bool
    retry_after_seconds: int = 0


class Transport:
    """The connections to one server. Safe to share between threads."""

    def __init__(self, url: str | None, key: str | None, *, timeout_seconds: float | None, retries: int) -> None:
        base_url = _parse_base_url(url or os.environ.get("BREAKEVEN_URL") or DEFAULT_URL)
        if key is None:
            key = os.environ.get("BREAKEVEN_API_KEY", "")
        connect_seconds = min(timeout_seconds or _MAX_CONNECT_SECONDS, _MAX_CONNECT_SECONDS)

        self.url = str(base_url).rstrip("/")
        self._retries = retries
        self._http = httpx2.Client(
            base_url=base_url,
            headers=_authorization_headers(key.strip()),
            timeout=httpx2.Timeout(timeout_seconds, connect=connect_seconds),
            limits=httpx2.Limits(keepalive_expiry=_KEEP_ALIVE_SECONDS),
            verify=base_url.scheme == "https",  # plain HTTP is spared the time to load certificates
            trust_env=base_url.host not in _LOOPBACK_HOSTS,  # through a proxy, loopback would be the proxy's own
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> Any:
        """GET `path`, and return the answer's JSON."""
        return self.request_json("GET", path, query=query, idempotent=True)

    def iter_items(self, path: str) -> Iterator[Any]:
        """Yield the items of a paged list, fetching each page when it is needed."""
        page = self.get(path)
        yield from page["items"]
        while page["next"] is not None:
            page = self.get(path, cursor=page["next"])
            yield from page["items"]

    def request_json(self, method: str, path: str, body: object = None, **send_options: Any) -> Any:
        """`send` a request, and return the answer's JSON."""
        return self.read_json(self.send(method, path, body, **send_options))

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        idempotent: bool = False,
        retry_if_refused: bool = False,
        with_idempotency_key: bool = False,
    ) -> httpx2.Response:
        """Send a request and return its successful response, or raise a `BreakevenError`.

        `body` is a file's bytes, or a value to send as JSON. Values of None or False in `query` are left out.

        A request that never left, or that got a 429, is always retried. One that may have been carried out is
        retried only as the caller allows:

        - `idempotent`: doing it twice is the same as doing it once, so any unavailability is retried.
        - `retry_if_refused`: it is retried after a 503 from Breakeven itself, which means that nothing was done.
        - `with_idempotency_key`: it is sent under a new Idempotency-Key, which makes it idempotent.
        """
        headers = dict(headers or {})
        if body is not None and not isinstance(body, bytes):
            body = encode_json(body)
            headers.setdefault("Content-Type", "application/json")
        if with_idempotency_key:
            headers["Idempotency-Key"] = str(uuid.uuid4())
            idempotent = True
        params = {name: value for name, value in (query or {}).items() if value is not None and value is not False}

        retries_made = 0
        while True:
            try:
                response = self._http.request(method, path, content=body, params=params, headers=headers)
            except httpx2.RequestError as request_error:
                failed = self._classify_silence(request_error, idempotent=idempotent)
            else:
                if response.is_success:
                    return response
                failed = self._classify_answer(response, idempotent=idempotent, retry_if_refused=retry_if_refused)
            if not failed.may_retry or retries_made >= self._retries:
                raise failed.error
            sleep(_pause_seconds(retries_made, failed.retry_after_seconds))
            retries_made += 1

    def read_json(self, response: httpx2.Response) -> Any:
        """The JSON in a successful response, or None if it has no content."""
        if response.status_code == httpx2.codes.NO_CONTENT:
            return None
        try:
            return response.json()
        except ValueError:
            raise self.unexpected_answer(response) from None

    def unexpected_answer(self, response: httpx2.Response, kind: type[BreakevenError] = Failure) -> BreakevenError:
        """The error for a response that cannot have come from Breakeven."""
        return kind(
            "unexpected_answer",
            f"{self.url} answered {response.status_code}, and not as Breakeven does.",
            remedy="Check the address.",
            parts={"url": self.url, "status": response.status_code},
        )

    def _classify_silence(self, request_error: httpx2.RequestError, *, idempotent: bool) -> _FailedAttempt:
        """The error for a request that got no answer at all, and whether it may be retried."""
        reason = str(request_error) or type(request_error).__name__
        parts = {"url": self.url, "reason": reason}
        if idempotent or isinstance(request_error, _ERRORS_BEFORE_SENDING):
            error = Unavailable(
                "unreachable",
                f"No server answers at {self.url} ({reason}).",
                remedy="Start it with `breakeven serve`, or give its address in BREAKEVEN_URL.",
                parts=parts,
            )
            return _FailedAttempt(error, may_retry=True)
        error = Unavailable(
            "no_answer",
            f"The request to {self.url} got no answer ({reason}).",
            remedy="It may have been carried out: check before sending it again.",
            parts=parts,
        )
        return _FailedAttempt(error, may_retry=False)

    def _classify_answer(
        self, response: httpx2.Response, *, idempotent: bool, retry_if_refused: bool
    ) -> _FailedAttempt:
        """The error in an unsuccessful response, and whether its request may be retried."""
        error = self._read_error(response)
        if isinstance(error, Overloaded):
            may_retry = True
        elif isinstance(error, Unavailable):
            refused_by_breakeven = error.code != "bad_gateway"
            may_retry = idempotent or (retry_if_refused and refused_by_breakeven)
        else:
            may_retry = False
        return _FailedAttempt(error, may_retry, _read_retry_after(response))

    def _read_error(self, response: httpx2.Response) -> BreakevenError:
        """The problem that Breakeven sent, or else an error that says that something else answered."""
        with suppress(ValueError, KeyError, TypeError):
            return error_from_problem(response.json())
        status = response.status_code
        if status in _GATEWAY_STATUSES:
            return Unavailable(
                "bad_gateway",
                f"A proxy in front of {self.url} answered {status}.",
                remedy="Try again shortly.",
                parts={"url": self.url, "status": status},
            )
        if status in _PROXY_REFUSAL_STATUSES:
            return self.unexpected_answer(response, kind_of(status))
        return self.unexpected_answer(response)


def error_from_problem(problem: Mapping[str, Any]) -> BreakevenError:
    """The typed error for an RFC 9457 problem, as a response or a failed job holds it."""
    kind = kind_of(problem["status"])
    return kind(
        problem["code"],
        problem.get("cause") or problem["detail"],
        remedy=problem.get("remedy", ""),
        parts=problem.get("parts"),
        faults=[Fault(fault["pointer"], fault["detail"]) for fault in problem.get("errors", [])],
    )


def api_path(*segments: str | int) -> str:
    """The path under `/v1` with these segments. One that could reach another route, such as "..", is refused."""
    escaped_segments = []
    for segment in map(str, segments):
        if not segment.strip(".") or "/" in segment:
            raise InvalidInput(
                "invalid_input",
                f"{quote(segment)} is no name.",
                remedy="Use letters, digits, dots and hyphens.",
                parts={"name": clip(segment)},
            )
        escaped_segments.append(urllib.parse.quote(segment, safe="", errors="replace"))
    return "/v1/" + "/".join(escaped_segments)


def _parse_base_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and not url.userinfo and not url.query:
            return url
    # The address is not quoted, because it may hold a password.
    raise InvalidInput("invalid_url", f"Write the server's address like {DEFAULT_URL}, with no user name or query.")


def _authorization_headers(key: str) -> dict[str, str]:
    if not key:
        return {}
    if not _PRINTABLE_ASCII.fullmatch(key):
        raise Unauthorized("invalid_key", "The key has characters that no key has.", remedy="Copy it again.")
    return {"Authorization": f"Bearer {key}"}


def _read_retry_after(response: httpx2.Response) -> int:
    """The seconds that the response asks the client to wait. It is 0 if the header is absent, or is a date."""
    try:
        return int(response.headers.get("Retry-After", ""))
    except ValueError:
        return 0


def _pause_seconds(retries_made: int, retry_after_seconds: int) -> float:
    """Exponential backoff with jitter, or the server's Retry-After if that is longer, up to a limit."""
    backoff_seconds = _FIRST_PAUSE_SECONDS * 2.0**retries_made * random.uniform(0.5, 1)
    return min(max(backoff_seconds, retry_after_seconds), _MAX_PAUSE_SECONDS)
