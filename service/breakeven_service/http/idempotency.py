"""`Idempotency-Key`: a request that is sent again gets the answer of the first, and changes nothing."""

import hashlib
import re

from fastapi.concurrency import run_in_threadpool
from starlette.requests import Request

from breakeven.errors import InvalidInput
from breakeven_service.core.context import RequestContext, request_context
from breakeven_service.db.audit import check_not_repeated
from breakeven_service.db.database import Database

_KEY = re.compile(r"[ -~]{1,255}")


async def check_key(request: Request, body: bytes) -> None:
    """Raises Repeated. A repeat that overlaps its first passes here, and is caught when it would commit."""
    key, own = request.headers.get("idempotency-key"), request_context.get()
    if key is None or own is None or request.method == "GET":
        return
    if not _KEY.fullmatch(key):
        raise InvalidInput("invalid_input", "Make the Idempotency-Key 1 to 255 ASCII characters, such as a UUID.")
    query = sorted(each for each in request.query_params.multi_items() if each[0] != "wait")
    asked = repr((request.method, request.scope["own_path"], query)).encode()
    await run_in_threadpool(_check, request.app.state.database, own, key, asked, body)


def _check(database: Database, own: RequestContext, key: str, asked: bytes, body: bytes) -> None:
    digest = hashlib.sha256(asked)
    digest.update(body)
    own.idempotency_key, own.fingerprint = key, digest.hexdigest()
    with database.read() as session:
        check_not_repeated(session, own)
