"""The routes that decide, as plain ASGI."""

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

from breakeven.errors import InvalidInput, Unavailable, quote
from breakeven.model.records import MAX_CELLS
from breakeven.scoring.batch import Batch, LogAnnotations
from breakeven.scoring.json_records import JsonBatch
from breakeven.scoring.table_records import TableBatch, TableRequest
from breakeven.tables.read import read_with_format
from breakeven.traffic.histogram import count_decisions
from breakeven_service.core.settings import MEGABYTE, Settings
from breakeven_service.db.errors import is_disk_full
from breakeven_service.features.decisions.recorder import Recorder
from breakeven_service.features.policies.operations import policy_not_found
from breakeven_service.features.scoring.cache import PolicyCache
from breakeven_service.features.scoring.formats import JSON, MEDIA_TYPES, TABLE_TYPES, is_records, opened
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.scoring.log_writer import LogWriter
from breakeven_service.features.scoring.open_inference.batch import TensorBatch
from breakeven_service.features.scoring.open_inference.tensors import HEAD_LENGTH
from breakeven_service.features.scoring.schemas import ScoreQuery
from breakeven_service.features.traffic.tallies import Tallies
from breakeven_service.http.admission import AdmissionLimiter
from breakeven_service.http.bodies import admit, read_body
from breakeven_service.http.forms import media_type_of

T = TypeVar("T")
Headers = dict[bytes, bytes]

_PLAIN = ScoreQuery()
_PIECE_BYTES = 2**20
_HEAD = b"content-type: %b\r\ncontent-length: %d\r\nbreakeven-revision: %d\r\nx-request-id: %b\r\n"


class ScoreEndpoint:
    """A small body is decided on the event loop. Any other takes a place in the room, and a thread."""

    def __init__(self, cache: PolicyCache, tallies: Tallies, recorder: Recorder, settings: Settings) -> None:
        self._cache, self._tallies, self._recorder = cache, tallies, recorder
        self._max_json_bytes = settings.max_score_json_mb * MEGABYTE
        self._max_table_bytes = settings.max_score_table_mb * MEGABYTE
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="batch")
        most = max(self._max_json_bytes, self._max_table_bytes)
        self._room = AdmissionLimiter(
            "large requests to score", max_bytes=most, max_requests=settings.max_large_requests, turns=3
        )

    def close(self) -> None:
        self._threads.shutdown()

    async def compiled(self, name: str, scope: Scope) -> LoadedRevision:
        scope["caller"].require("score", name)
        if (revision := scope["snapshot"].revisions.get(name)) is None:
            raise policy_not_found(name)
        if (held := self._cache.held(name, revision)) is None and scope["snapshot"].stale:
            detail = f"The database cannot be reached, and this worker has not loaded {quote(name)}. Try again shortly."
            raise Unavailable("database_unavailable", detail)
        return held or await self._cache.load(name, revision)

    async def score(self, name: str, headers: Headers, scope: Scope, receive: Receive, send: Send) -> None:
        compiled, stale = await self.compiled(name, scope), scope["snapshot"].stale
        query = _parsed(scope["query_string"]) if scope["query_string"] else _PLAIN
        content_type = headers.get(b"content-type", b"")
        media_type = JSON if content_type == JSON else media_type_of(content_type)
        most = self._max_json_bytes if media_type == JSON else max(self._max_json_bytes, self._max_table_bytes)
        body = await read_body(scope, receive, self._max_table_bytes if media_type in TABLE_TYPES else most, self._room)
        if "place" not in scope and not query.explain and is_records(body, media_type):
            batch, media_type = _json_batch(compiled, body, query, stale), JSON
        else:
            await admit(scope, self._room, len(body))
            batch, media_type = await self._apart(self._any_batch, compiled, body, content_type, query, stale)
        answer = await self._finished(compiled, batch, scope)
        await _send(answer, media_type, compiled, scope, send)

    async def infer(self, name: str, headers: Headers, scope: Scope, receive: Receive, send: Send) -> None:
        compiled, length = await self.compiled(name, scope), headers.get(HEAD_LENGTH)
        body = await read_body(scope, receive, self._max_json_bytes, self._room)
        asked = compiled, body, length, scope["snapshot"].stale, scope["request_id"].decode()
        batch = await self._apart(TensorBatch, *asked) if "place" in scope else TensorBatch(*asked)
        answer, media_type = await self._finished(compiled, batch, scope), JSON
        if batch.json_length:
            media_type = b"application/octet-stream\r\n%b: %d" % (HEAD_LENGTH, batch.json_length)
        await _send(answer, media_type, compiled, scope, send)

    def _apart(self, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
        return asyncio.wrap_future(self._threads.submit(work, *arguments))

    def _any_batch(
        self, compiled: LoadedRevision, body: bytes, content_type: bytes, query: ScoreQuery, stale: bool
    ) -> tuple[Batch, bytes]:
        """With the media type of its answer: the one named, or else that of the file."""
        limits = {"max_json_bytes": self._max_json_bytes, "max_table_bytes": self._max_table_bytes}
        body, has_records = opened(body, content_type, **limits)
        if has_records:
            return _json_batch(compiled, body, query, stale), JSON
        decider, reports = compiled.decider, query.on_error == "report"
        options = replace(query.options(max_bytes=self._max_table_bytes), max_cells=MAX_CELLS, reports_bad_rows=reports)
        table, own = read_with_format(body, options)
        options.check_shape(table.rows, max(len(decider.readers), decider.chooser.prices.size))
        kind = TABLE_TYPES.get(media_type_of(content_type), own)
        request = TableRequest(options=options, format=kind, keep=query.keep, report_errors=reports)
        explainer = compiled.explainer if query.explain else None
        return TableBatch(decider, table, request, explainer, compiled.identity), MEDIA_TYPES[kind]

    async def _finished(self, compiled: LoadedRevision, batch: Batch, scope: Scope) -> bytes:
        is_small, marks = "place" not in scope, None
        if compiled.identity is not None:
            marks = await self._remembered(compiled, batch, _here if is_small else self._apart, scope["snapshot"].stale)
        answer = batch.answer(marks) if is_small else await self._apart(batch.answer, marks)
        self._count(compiled, batch, marks)
        return answer

    async def _remembered(
        self, compiled: LoadedRevision, batch: Batch, run: Callable[..., Awaitable[Any]], stale: bool
    ) -> LogAnnotations:
        remembering: LogWriter = await run(LogWriter, compiled, batch)
        try:
            if stale:
                raise TimeoutError
            while remembering.new and (stored := await self._recorder.store(remembering.new)):
                numbers = {number for number, _ in stored.values()}
                revisions = {number: await self._cache.load(compiled.name, number) for number in numbers}
                await run(remembering.replay, stored, revisions)
        except (SQLAlchemyError, TimeoutError) as error:
            if compiled.needs_store:
                cause = ", because the database's disk is full" * is_disk_full(error)
                raise Unavailable(
                    "decision_not_stored",
                    f"The decision could not be stored{cause}, so it is not given. Send it again: a repeat is safe.",
                ) from None
            remembering.marks.stored = False
        return remembering.marks

    def _count(self, compiled: LoadedRevision, batch: Batch, marks: LogAnnotations | None) -> None:
        fields, unseen = batch.fields, batch.unseen_counts()
        if marks is not None and marks.replays:
            fields = np.delete(fields, replays := list(marks.replays), axis=1).copy()
            repeated = (batch.rows()[replays] < 0).sum(axis=0)
            unseen = {place: count - repeated[place] for place, count in unseen.items()}
        if fields.shape[1]:
            tally = self._tallies.of(compiled.counted)
            count_decisions(fields, tally)
            for place, count in unseen.items():
                tally[place - len(compiled.decider.scorer.features)] += count


async def _send(answer: bytes, own: bytes, compiled: LoadedRevision, scope: Scope, send: Send) -> None:
    """`own` is the content type, and after it any lines of headers that only this route has."""
    head = _HEAD % (own, len(answer), compiled.revision, scope["request_id"])
    head += b"breakeven-stale: true\r\n" if scope["snapshot"].stale else b""
    if "place" not in scope and (at_once := scope["state"].get("answer_at_once")) and at_once(scope, head, answer):
        return
    fields = [tuple(line.split(b": ", 1)) for line in head.splitlines()]
    await send({"type": "http.response.start", "status": 200, "headers": fields})
    start = 0
    if "place" in scope:  # in pieces, so that an answer keeps its place in the room until it has been read
        scope["place"].end_turn()
        for start in range(_PIECE_BYTES, len(answer), _PIECE_BYTES):
            await send({"type": "http.response.body", "body": answer[start - _PIECE_BYTES : start], "more_body": True})
    await send({"type": "http.response.body", "body": answer[start:]})


async def _here(work: Callable[..., T], *arguments: Any) -> T:
    return work(*arguments)


@lru_cache(maxsize=64)
def _parsed(query_string: bytes) -> ScoreQuery:
    query = QueryParams(query_string)
    return ScoreQuery.model_validate(
        {key: query.getlist(key) if key in ("keep", "missing") else query[key] for key in query}
    )


def _json_batch(compiled: LoadedRevision, body: bytes, query: ScoreQuery, stale: bool) -> Batch:
    if query is not _PLAIN and (stated := query.model_dump(exclude={"explain"}, exclude_defaults=True)):
        option = next(iter(stated))
        raise InvalidInput(
            "invalid_input", f"?{option}= is for tables. Leave it out, or set the Content-Type.", at=f"/{option}"
        )
    batch = JsonBatch(compiled.decider, body, compiled.explainer if query.explain else None, compiled.identity)
    batch.opening, batch.closing = compiled.opening, b',"stale":true}' if stale else b"}"
    return batch
