"""The score route as plain ASGI."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from sqlalchemy.exc import SQLAlchemyError
from starlette.datastructures import QueryParams
from starlette.types import Receive, Scope, Send

from breakeven.answers.batch import Batch, Marks
from breakeven.answers.records import JsonBatch
from breakeven.answers.tables import TableBatch, TableRequest
from breakeven.errors import InvalidInput, Unavailable
from breakeven.scorer.records import MAX_CELLS
from breakeven.tables.read import read_file
from breakeven.tables.write import TableFormat
from breakeven.traffic.histogram import count_decisions
from breakeven_service.feedback.recorder import Recorder
from breakeven_service.feedback.remembering import Remembering
from breakeven_service.policies.operations import policy_not_found
from breakeven_service.scoring.cache import PolicyCache
from breakeven_service.scoring.compiled import Compiled
from breakeven_service.scoring.schemas import ScoreQuery
from breakeven_service.settings import MEGABYTE, Settings
from breakeven_service.traffic.tallies import Tallies
from breakeven_service.web.bodies import read_body
from breakeven_service.web.protocol import REVISION_HEADER

T = TypeVar("T")

TABLE_TYPES: dict[bytes, TableFormat] = {
    b"text/csv": "csv",
    b"application/vnd.apache.arrow.stream": "arrow",
    b"application/vnd.apache.parquet": "parquet",
    b"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}

_JSON = b"application/json"
_INLINE_BYTES = 2**16  # a larger body leaves the event loop, so that it does not stall small ones
_PLAIN = ScoreQuery()


class ScoreEndpoint:
    def __init__(self, cache: PolicyCache, tallies: Tallies, recorder: Recorder, settings: Settings) -> None:
        self._cache, self._tallies, self._recorder = cache, tallies, recorder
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
            body, is_small = await read_body(scope, receive, self._max_table_bytes), False
            batch = await self._apart(self._table_batch, compiled, body, query, TABLE_TYPES[media_type])
            media_type += b"; charset=utf-8" if media_type == b"text/csv" else b""
        else:
            media_type, body = _JSON, await read_body(scope, receive, self._max_json_bytes)
            is_small = len(body) <= _INLINE_BYTES and not query.explain
            asked = compiled, body, query, snapshot.stale
            batch = _json_batch(*asked) if is_small else await self._apart(_json_batch, *asked)
        marks = None
        if compiled.identity is not None:
            marks = await self._remembered(compiled, batch, _here if is_small else self._apart, snapshot.stale)
        answer = batch.answer(marks) if is_small else await self._apart(batch.answer, marks)
        self._count(compiled, batch, marks)
        fields = [
            (b"content-type", media_type),
            (b"content-length", b"%d" % len(answer)),
            (REVISION_HEADER, b"%d" % revision),
        ]
        if snapshot.stale:
            fields.append((b"breakeven-stale", b"true"))
        await send({"type": "http.response.start", "status": 200, "headers": fields})
        await send({"type": "http.response.body", "body": answer})

    def _apart(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.wrap_future(self._threads.submit(work, *arguments))

    def _table_batch(self, compiled: Compiled, body: bytes, query: ScoreQuery, kind: TableFormat) -> Batch:
        options = replace(query.options(max_bytes=self._max_table_bytes), max_cells=MAX_CELLS)
        table = read_file(body, options)
        options.check_shape(table.rows, max(len(compiled.decider.readers), compiled.decider.chooser.prices.size))
        request = TableRequest(options=options, format=kind, keep=query.keep, report_errors=query.on_error == "report")
        return TableBatch(
            compiled.decider, table, request, compiled.explainer if query.explain else None, compiled.identity
        )

    async def _remembered(
        self, compiled: Compiled, batch: Batch, run: Callable[..., Awaitable[Any]], stale: bool
    ) -> Marks:
        remembering: Remembering = await run(Remembering, compiled, batch)
        try:
            if stale:
                raise TimeoutError
            while remembering.new and (stored := await self._recorder.store(remembering.new)):
                numbers = {number for number, _ in stored.values()}
                revisions = {number: await self._cache.load(compiled.name, number) for number in numbers}
                await run(remembering.replay, stored, revisions)
        except (SQLAlchemyError, TimeoutError):
            if compiled.needs_store:
                raise Unavailable(
                    "decision_not_stored",
                    "The decision could not be stored, so it is not given. Send it again shortly: a repeat is safe.",
                ) from None
            remembering.marks.stored = False
        return remembering.marks

    def _count(self, compiled: Compiled, batch: Batch, marks: Marks | None) -> None:
        fields, unseen = batch.fields, batch.unseen_counts()
        if marks is not None and marks.replays:
            fields = np.delete(fields, replays := list(marks.replays), axis=1).copy()
            repeated = (batch.rows()[replays] < 0).sum(axis=0)
            unseen = {place: count - repeated[place] for place, count in unseen.items()}
        if fields.shape[1]:
            tally = self._tallies.of(compiled.log_id, compiled.revision, compiled.tally_size)
            count_decisions(fields, tally)
            for place, count in unseen.items():
                tally[place - len(compiled.decider.scorer.features)] += count


async def _here(work: Callable[..., T], *arguments: Any) -> T:
    return work(*arguments)


@lru_cache(maxsize=64)
def _parsed(query_string: bytes) -> ScoreQuery:
    query = QueryParams(query_string)
    return ScoreQuery.model_validate(
        {key: query.getlist(key) if key in ("keep", "missing") else query[key] for key in query}
    )


def _json_batch(compiled: Compiled, body: bytes, query: ScoreQuery, stale: bool) -> Batch:
    if query is not _PLAIN and (stated := query.model_dump(exclude={"explain"}, exclude_defaults=True)):
        option = next(iter(stated))
        raise InvalidInput(
            "invalid_input", f"?{option}= is for tables. Leave it out, or set the Content-Type.", at=f"/{option}"
        )
    batch = JsonBatch(compiled.decider, body, compiled.explainer if query.explain else None, compiled.identity)
    batch.opening, batch.closing = compiled.opening, b',"stale":true}' if stale else b"}"
    return batch
