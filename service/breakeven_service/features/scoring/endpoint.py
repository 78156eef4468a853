"""The two routes that score, as plain ASGI.

Each finds the policy's live revision, reads the body, decides it, logs the decisions if the policy says so, encodes
the answer, counts the decisions for the monitor, and sends the answer.

A request that has waited, for its body or for admission, goes by the keys and the revision of the moment when its work
begins. They are checked once more when the work is done, unless that took no time.

Each `asyncio.sleep(0)` ends a stage. The server takes the requests of one moment through a stage together, which is a
fifth quicker than taking them one by one: see `runtime/rounds.py`.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

import numpy as np
from sqlalchemy.exc import SQLAlchemyError
from starlette.types import Receive, Scope, Send

from breakeven._base.arrays import Floats
from breakeven._base.quick import try_quickly
from breakeven.errors import Unavailable, quote
from breakeven.scoring.batch import Batch
from breakeven.scoring.json_records import JsonBatch
from breakeven.scoring.results.unseen import count_unseen
from breakeven.scoring.table_records import TableBatch
from breakeven.traffic.histogram import count_decisions
from breakeven_service.auth.access import AccessChecker
from breakeven_service.core.settings import MEGABYTE, Settings
from breakeven_service.db.errors import is_disk_full
from breakeven_service.features.decisions.commit_guard import Origin
from breakeven_service.features.decisions.recorder import Recorder
from breakeven_service.features.policies.operations import policy_not_found, policy_replaced
from breakeven_service.features.scoring.cache import PolicyCache
from breakeven_service.features.scoring.decoding import (
    EMPTY_QUERY,
    BodyLimits,
    decide_any_body,
    decide_if_small,
    parse_query,
)
from breakeven_service.features.scoring.delegation import Headers
from breakeven_service.features.scoring.formats import CONTENT_TYPES, JSON, OCTET_STREAM, is_records
from breakeven_service.features.scoring.history_writer import HistoryWriter
from breakeven_service.features.scoring.joining import RequestJoiner
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.scoring.log_writer import LogWriter
from breakeven_service.features.scoring.open_inference.batch import TensorBatch
from breakeven_service.features.scoring.open_inference.tensors import JSON_LENGTH_HEADER
from breakeven_service.features.scoring.responses import send_response
from breakeven_service.features.traffic.tallies import TallyWriter
from breakeven_service.http.admission import SLOT_KEY, AdmissionLimiter
from breakeven_service.http.bodies import admit, read_body
from breakeven_service.http.forms import media_type_of

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 2
_PERMITS = _THREADS + 1  # one more, because a request keeps its permit while it waits for the log


class ScoreEndpoint:
    """Scores requests. Only the event loop may call it.

    A short body of plain records or tensors that asks for little work (see `work`) is decided on the event loop, where
    it takes less time than a change of threads would. Any other request is *large*: it holds an admission slot, and is
    decided on a thread.
    """

    def __init__(
        self, cache: PolicyCache, tallies: TallyWriter, recorder: Recorder, access: AccessChecker, settings: Settings
    ) -> None:
        self._cache = cache
        self._tallies = tallies
        self._recorder = recorder
        self._access = access
        self._leased_snapshot = access.snapshots.leased
        self._limits = BodyLimits(
            json_bytes=settings.max_score_json_mb * MEGABYTE, table_bytes=settings.max_score_table_mb * MEGABYTE
        )
        self._joiner = RequestJoiner(self._answer_joined)
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="batch")
        self._limiter = AdmissionLimiter(
            "large requests to score",
            max_bytes=max(self._limits.json_bytes, self._limits.table_bytes),
            max_requests=settings.max_large_requests,
            permits=_PERMITS,
        )

    def close(self) -> None:
        """Waits for the work on its threads to end."""
        self._threads.shutdown()

    async def live_revision(self, name: str, scope: Scope) -> LoadedRevision:
        """The policy's live revision, if the caller may score with it. It is loaded unless the cache holds it."""
        scope["caller"].require("score", name)
        snapshot = scope["snapshot"]
        revision = snapshot.revisions.get(name)
        if revision is None:
            raise policy_not_found(name)
        loaded = self._cache.get(revision)
        if loaded is not None:
            return loaded
        if snapshot.stale:
            raise Unavailable(
                "database_unavailable",
                f"The database cannot be reached, and this worker has not loaded {quote(name)}.",
                remedy="Try again shortly.",
                parts={"policy": name},
            )
        return await self._cache.load(revision)

    async def score(self, name: str, headers: Headers, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers `POST /v1/policies/{name}/score`: JSON with JSON, and a table with a table."""
        loaded = await self.live_revision(name, scope)
        query = parse_query(scope["query_string"]) if scope["query_string"] else EMPTY_QUERY
        content_type = headers.get(b"content-type", b"")
        media_type = JSON if content_type == JSON else media_type_of(content_type)  # the usual one needs no parsing
        max_bytes = self._limits.json_bytes if media_type == JSON else self._limits.for_media_type(media_type)
        body = await read_body(scope, receive, max_bytes, self._limiter)
        await asyncio.sleep(0)
        if self._leased_snapshot() is not scope["snapshot"]:
            loaded = await self._recheck(name, scope)

        batch: JsonBatch | TableBatch | None = None
        answer_type = JSON
        if SLOT_KEY not in scope and not query.explain and is_records(body, media_type):
            if loaded.log_settings is not None and query is EMPTY_QUERY and not scope["snapshot"].stale:
                answer = await self._joiner.answer(loaded, body, scope)
                if answer is not None:
                    await send_response(scope, send, answer, media_type=JSON, headers=(loaded.revision_header,))
                    return
                if self._leased_snapshot() is not scope["snapshot"]:
                    loaded = await self._recheck(name, scope)
            batch = decide_if_small(loaded, body, query, scope["snapshot"].stale)
        if batch is None:
            await admit(scope, self._limiter, len(body))
            loaded = await self._recheck(name, scope)
            is_stale = scope["snapshot"].stale
            batch = await self._on_thread(decide_any_body, loaded, body, content_type, query, self._limits, is_stale)
            if isinstance(batch, TableBatch):
                answer_type = CONTENT_TYPES[batch.request.format]
        await asyncio.sleep(0)
        answer = await self._log_encode_and_count(loaded, batch, batch.answer, scope)
        answer_headers = (loaded.revision_header,) if answer_type == JSON else loaded.table_headers
        await send_response(scope, send, answer, media_type=answer_type, headers=answer_headers)

    async def infer(self, name: str, headers: Headers, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers `POST /v2/models/{name}/infer`, of the Open Inference Protocol."""
        loaded = await self.live_revision(name, scope)
        body = await read_body(scope, receive, self._limits.json_bytes, self._limiter)
        await asyncio.sleep(0)
        if self._leased_snapshot() is not scope["snapshot"]:
            loaded = await self._recheck(name, scope)

        batch = None
        if SLOT_KEY not in scope:
            batch = try_quickly(_decide_tensors, loaded, body, headers, scope)
        if batch is None:
            await admit(scope, self._limiter, len(body))
            loaded = await self._recheck(name, scope)
            batch = await self._on_thread(_decide_tensors, loaded, body, headers, scope)
        await asyncio.sleep(0)
        answer = await self._log_encode_and_count(loaded, batch, batch.answer, scope)

        media_type = JSON
        answer_headers = [loaded.revision_header]
        if answer.json_length is not None:  # binary tensors follow the JSON
            media_type = OCTET_STREAM
            answer_headers.append((JSON_LENGTH_HEADER, b"%d" % answer.json_length))
        await send_response(scope, send, answer.body, media_type=media_type, headers=answer_headers)

    async def _answer_joined(
        self, loaded: LoadedRevision, body: bytes, record_counts: list[int], scope: Scope
    ) -> list[bytes] | None:
        batch = decide_if_small(loaded, body, EMPTY_QUERY, is_stale=False)
        if batch is None:
            return None
        return await self._log_encode_and_count(loaded, batch, partial(batch.split_answer, record_counts), scope)

    async def _recheck(self, name: str, scope: Scope) -> LoadedRevision:
        """The revision that is live now, if the caller may still score with it."""
        await self._access.recheck(scope)
        loaded = await self.live_revision(name, scope)
        await self._access.recheck(scope)  # loading may have taken long
        return loaded

    async def _log_encode_and_count(
        self, loaded: LoadedRevision, batch: Batch, encode: Callable[[], T], scope: Scope
    ) -> T:
        """Returns the answer that `encode` makes. Logging comes first, because it explores and finds the replays."""
        is_large = SLOT_KEY in scope
        needs_recheck = is_large
        if loaded.log_settings is not None:
            await self._log(loaded, batch, scope, is_large=is_large)
            needs_recheck = not batch.annotations.stored  # a commit has checked the key and the revision itself
        counts = None
        if is_large:
            answer = await self._on_thread(encode)
            counts = np.zeros(loaded.tally_key.layout.size)
            await self._on_thread(_count, loaded, batch, counts)
        else:
            answer = encode()
        if needs_recheck:
            live = await self._recheck(loaded.name, scope)
            if not live.is_or_follows(loaded):
                raise policy_replaced(loaded.name)
        if len(batch.annotations.replays) < len(batch.logits):  # or there is nothing to count
            tally = self._tallies.open_tally(loaded.tally_key)
            if counts is None:
                _count(loaded, batch, tally)
            else:
                tally += counts
        return answer

    async def _log(self, loaded: LoadedRevision, batch: Batch, scope: Scope, *, is_large: bool) -> None:
        """Stores a batch's decisions, and annotates it. If they cannot be stored, the policy says what follows."""
        writer_type = LogWriter if loaded.history_policy is None else HistoryWriter
        writer = await self._on_thread(writer_type, loaded, batch) if is_large else writer_type(loaded, batch)
        if scope["snapshot"].stale:  # the database is known to be out of reach, so do not wait for it
            _handle_store_failure(loaded, batch, disk_is_full=False)
        else:
            try:
                await self._store(loaded, writer, Origin(loaded.id, scope["caller"].credential), is_large=is_large)
            except (SQLAlchemyError, TimeoutError) as error:
                _handle_store_failure(loaded, batch, disk_is_full=is_disk_full(error))
        if is_large:
            await self._on_thread(writer.finish)
        else:
            writer.finish()

    async def _store(self, loaded: LoadedRevision, writer: LogWriter, origin: Origin, *, is_large: bool) -> None:
        """Stores the pending decisions. Those whose ids are taken become replays, and the rest are tried again."""
        while writer.pending:
            earlier = await self._recorder.store(writer.pending, origin, writer.undecided())
            if not earlier:
                return
            revisions = {}
            for number in {decision.revision for decision in earlier.values()}:
                revisions[number] = await self._cache.load_for_replay(loaded, number)
            if is_large:
                await self._on_thread(writer.replay, earlier, revisions)
            else:
                writer.replay(earlier, revisions)

    def _on_thread(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        return asyncio.wrap_future(self._threads.submit(function, *args, **kwargs))


def _decide_tensors(loaded: LoadedRevision, body: bytes, headers: Headers, scope: Scope) -> TensorBatch:
    if "path_params" in scope and "version" in scope["path_params"]:
        loaded.check_is_version(scope["path_params"]["version"])
    request_id = scope["request_id"].decode()
    return TensorBatch(loaded, body, headers.get(JSON_LENGTH_HEADER), request_id, scope["snapshot"].stale)


def _count(loaded: LoadedRevision, batch: Batch, tally: Floats) -> None:
    """Adds a batch's decisions to a tally, without the replays, which were counted the first time."""
    decisions = batch.decisions
    replays = batch.annotations.replays
    if replays:
        decisions = np.delete(decisions, list(replays), axis=1).copy()  # in C order, which the kernel is built for
    count_decisions(decisions, tally)
    if batch.has_unseen:
        unseen_by_feature = tally[-len(loaded.decider.scorer.features) :]  # a view of the tally's last entries
        for feature_index, count in count_unseen(batch).items():
            unseen_by_feature[feature_index] += count


def _handle_store_failure(loaded: LoadedRevision, batch: Batch, *, disk_is_full: bool) -> None:
    """Fails the request, or marks its results as not stored, as the policy's `on_store_failure` says."""
    if loaded.fails_unless_stored:
        reason = ", because the database's disk is full" if disk_is_full else ""
        raise Unavailable(
            "decision_not_stored",
            f"The decision could not be stored{reason}, so it is not given.",
            remedy="Send it again: a repeat is safe.",
        ) from None
    batch.annotations.stored = False
