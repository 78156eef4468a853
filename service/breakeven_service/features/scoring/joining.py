"""Joins the small requests of one moment into one batch, if their decisions are to be stored.

Most of the work on a single record is the same for fifty. Each request gets the answer that it would have got alone.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import msgspec
from starlette.types import Scope

from breakeven.errors import Unavailable
from breakeven_service.core.peer_future import PeerFuture
from breakeven_service.features.decisions.commit_guard import Origin
from breakeven_service.features.scoring.loaded_revision import LoadedRevision

# Takes a body, and the number of records that each request has in it. Gives their answers, or None if it is not small.
AnswerJoined = Callable[[LoadedRevision, bytes, list[int], Scope], Awaitable[list[bytes] | None]]


class _Body(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    records: list[msgspec.Raw]


_decode_body = msgspec.json.Decoder(_Body).decode


@dataclass(slots=True)
class _Group:
    """Requests of one revision and one key. The first does the work, and each of the others awaits a future."""

    bodies: list[bytes]
    object_count: int
    futures: list[PeerFuture[bytes | None]] = field(default_factory=list)


class RequestJoiner:
    """Only the event loop may call it."""

    def __init__(self, answer_joined: AnswerJoined) -> None:
        self._answer_joined = answer_joined
        self._open_groups: dict[Origin, _Group] = {}

    async def answer(self, loaded: LoadedRevision, body: bytes, scope: Scope) -> bytes | None:
        """The answer to `{"records": [...]}`, or None if it must be scored alone. That is safe, as any repeat is."""
        origin = Origin(loaded.id, scope["caller"].credential)
        object_count = body.count(b"{")
        group = self._open_groups.get(origin)
        if group is not None and group.object_count + object_count <= loaded.max_small_records:
            group.bodies.append(body)
            group.object_count += object_count
            group.futures.append(PeerFuture())
            return await group.futures[-1]

        group = self._open_groups[origin] = _Group([body], object_count)
        try:
            try:
                await asyncio.sleep(0)  # the others of this moment join
            finally:
                if self._open_groups.get(origin) is group:
                    del self._open_groups[origin]
            if not group.futures:
                return None
            first_answer, *other_answers = await self._answer_group(loaded, group.bodies, scope)
        except BaseException as error:
            for future in group.futures:
                _pass_on(error, future)
            raise
        for future, answer in zip(group.futures, other_answers, strict=True):
            if not future.done():
                future.set_result(answer)
        return first_answer

    async def _answer_group(self, loaded: LoadedRevision, bodies: list[bytes], scope: Scope) -> Sequence[bytes | None]:
        """If any request has a fault, each is scored alone, so that the others are answered and it is told why."""
        alone = [None] * len(bodies)
        try:
            records_by_body = [_decode_body(body).records for body in bodies]
        except (ValueError, RecursionError):
            return alone
        joined = b'{"records":[%b]}' % b",".join([record for records in records_by_body for record in records])
        try:
            return await self._answer_joined(loaded, joined, list(map(len, records_by_body)), scope) or alone
        except Exception as error:
            if isinstance(error, Unavailable) and error.code == "decision_not_stored":
                raise  # it is the same for all, who would otherwise wait for the database twice
            return alone


def _pass_on(error: BaseException, future: asyncio.Future[bytes | None]) -> None:
    if future.done():
        return
    if isinstance(error, Exception):
        future.set_exception(error)
    else:
        future.cancel()
