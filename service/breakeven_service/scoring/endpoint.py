"""The score route as plain ASGI."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache

import msgspec
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope, Send

from breakeven.bulk import TableFormat, decide_table, write_table
from breakeven.decider import MAX_CELLS
from breakeven.errors import InvalidInput
from breakeven.tables.read import read_file
from breakeven_service.policies.operations import policy_not_found
from breakeven_service.scoring.cache import Compiled, PolicyCache
from breakeven_service.scoring.schemas import ScoreQuery
from breakeven_service.settings import MEGABYTE, Settings
from breakeven_service.web.bodies import read_body
from breakeven_service.web.protocol import REVISION_HEADER

TABLE_TYPES: dict[bytes, TableFormat] = {
    b"text/csv": "csv",
    b"application/vnd.apache.arrow.stream": "arrow",
    b"application/vnd.apache.parquet": "parquet",
}

_JSON = b"application/json"
_INLINE_BYTES = 2**16  # a larger body leaves the event loop, so that it does not stall small ones
_PLAIN = ScoreQuery()


class ScoreEndpoint:
    def __init__(self, cache: PolicyCache, settings: Settings) -> None:
        self._cache = cache
        self._max_json_bytes = settings.max_score_json_mb * MEGABYTE
        self._max_table_bytes = settings.max_score_table_mb * MEGABYTE
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="batch")

    def close(self) -> None:
        self._threads.shutdown()

    async def __call__(
        self, name: str, headers: dict[bytes, bytes], scope: Scope, receive: Receive, send: Send
    ) -> None:
        scope["caller"].require("score")
        snapshot = scope["snapshot"]
        if (revision := snapshot.revisions.get(name)) is None:
            raise policy_not_found(name)
        compiled = self._cache.held(name, revision) or await self._cache.load(name, revision)
        query = _parsed(scope["query_string"]) if scope["query_string"] else _PLAIN
        media_type = headers.get(b"content-type", _JSON)
        if media_type != _JSON and (media_type := media_type.partition(b";")[0].strip().lower()) in TABLE_TYPES:
            body = await read_body(scope, receive, self._max_table_bytes)
            answer = await asyncio.wrap_future(
                self._threads.submit(self._table_answer, compiled, body, query, TABLE_TYPES[media_type])
            )
            media_type += b"; charset=utf-8" if media_type == b"text/csv" else b""
        else:
            media_type, body = _JSON, await read_body(scope, receive, self._max_json_bytes)
            if len(body) <= _INLINE_BYTES and not query.explain:
                answer = _json_answer(compiled, body, query, snapshot.stale)
            else:
                answer = await asyncio.wrap_future(
                    self._threads.submit(_json_answer, compiled, body, query, snapshot.stale)
                )
        fields = [
            (b"content-type", media_type),
            (b"content-length", b"%d" % len(answer)),
            (REVISION_HEADER, b"%d" % revision),
        ]
        if snapshot.stale:
            fields.append((b"breakeven-stale", b"true"))
        await send({"type": "http.response.start", "status": 200, "headers": fields})
        await send({"type": "http.response.body", "body": answer})

    def _table_answer(self, compiled: Compiled, body: bytes, query: ScoreQuery, kind: TableFormat) -> bytes:
        options = replace(query.options(max_bytes=self._max_table_bytes), max_cells=MAX_CELLS)
        table = read_file(body, options)
        results = decide_table(
            compiled.decider,
            table,
            options,
            keep=query.keep,
            report_errors=query.on_error == "report",
            explainer=compiled.explainer if query.explain else None,
        )
        return write_table(results, kind)


@lru_cache(maxsize=64)
def _parsed(query_string: bytes) -> ScoreQuery:
    query = QueryParams(query_string)
    return ScoreQuery.model_validate(
        {key: query.getlist(key) if key in ("keep", "missing") else query[key] for key in query}
    )


def _json_answer(compiled: Compiled, body: bytes, query: ScoreQuery, stale: bool) -> bytes:
    if query is not _PLAIN and (stated := query.model_dump(exclude={"explain"}, exclude_defaults=True)):
        option = next(iter(stated))
        raise InvalidInput(
            "invalid_input", f"?{option}= is for tables. Leave it out, or set the Content-Type.", at=f"/{option}"
        )
    results, warnings = compiled.decider.decide_json(body, compiled.explainer if query.explain else None)
    ending = b',"stale":true}' if stale else b"}"
    return b"".join([compiled.opening, results, b',"warnings":', msgspec.json.encode(warnings), ending])
