"""`Idempotency-Key`: a request that is sent again gets the answer of the first, and changes nothing.

The key is kept with the change's entry in the audit trail (`db/audit.py`). `runtime/replays.py` answers the repeat.
"""

import hashlib
import re

from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request

from breakeven.errors import InvalidInput
from breakeven_service.core.context import request_context
from breakeven_service.db.audit import check_not_repeated
from breakeven_service.db.database import Database

_VALID_KEY = re.compile(r"[ -~]{1,255}")


async def check_idempotency_key(request: Request, body: bytes) -> None:
    """Puts the request's key in its context, and raises Repeated if the request has been carried out before.

    A repeat that overlaps its first passes here. It is caught when it would commit, or when it is refused.
    """
    await read_idempotency_key(request, body)
    await raise_if_repeated(request)


async def raise_if_repeated(request: Request) -> None:
    """Raises Repeated if another request has been carried out under this one's key."""
    context = request_context.get()
    if context is not None and context.idempotency_key is not None and not context.has_kept_key:
        await run_in_threadpool(_look_for_first, request.app.state.database)


async def read_idempotency_key(request: Request, body: bytes) -> None:
    """Puts the request's key in its context, for an operation that looks for the first request itself."""
    key = request.headers.get("idempotency-key")
    context = request_context.get()
    if key is None or context is None or request.method == "GET":
        return
    if not _VALID_KEY.fullmatch(key):
        raise InvalidInput("invalid_input", "Make the Idempotency-Key 1 to 255 ASCII characters, such as a UUID.")
    context.fingerprint = await run_in_threadpool(_fingerprint, request, body)
    context.idempotency_key = key


def _fingerprint(request: Request, body: bytes) -> str:
    """A hash of what the request asks for. `wait` is left out, because it only changes how that is answered."""
    query = sorted((name, value) for name, value in request.query_params.multi_items() if name != "wait")
    digest = hashlib.sha256(repr((request.method, request.scope["own_path"], query)).encode())
    digest.update(body)
    return digest.hexdigest()


def _look_for_first(database: Database) -> None:
    with database.read() as session:
        check_not_repeated(session)
