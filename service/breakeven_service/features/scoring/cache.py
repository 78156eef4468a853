"""The compiled policies that a worker holds, within a bound on their models' size."""

import asyncio
import threading
from collections import OrderedDict, deque
from contextlib import suppress
from weakref import WeakValueDictionary

from breakeven.model.scorer import Scorer
from breakeven_service.db.database import Database
from breakeven_service.features.policies.draft import Draft
from breakeven_service.features.policies.operations import find_policy, find_revision
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.versions.operations import load_model

_BYTES_PER_FIELD = 1000  # of a policy's own decoder


class PolicyCache:
    """A name and a revision number never mean anything else, so nothing in here can go out of date.

    Only the event loop touches it. Policies on the same model share its scorer.
    """

    def __init__(self, database: Database, *, max_bytes: int) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self._policies: OrderedDict[str, LoadedRevision] = OrderedDict()
        self._superseded: deque[LoadedRevision] = deque(maxlen=4)  # for repeats of ids that they decided
        self._scorers: WeakValueDictionary[str, Scorer] = WeakValueDictionary()
        self._loading: dict[tuple[str, int], asyncio.Task[LoadedRevision]] = {}
        self._users: dict[Scorer, int] = {}  # how many held policies each has
        self._size_bytes = 0
        self._listed: dict[str, int] = {}  # what `preload` was last told
        self._one_model_at_a_time = threading.Lock()

    def held(self, name: str, revision: int) -> LoadedRevision | None:
        compiled = self._policies.get(name)
        if compiled is None or compiled.revision != revision:
            return None
        self._policies.move_to_end(name)
        return compiled

    async def load(self, name: str, revision: int) -> LoadedRevision:
        """Requests for the same revision share one load."""
        for compiled in (self.held(name, revision), *self._superseded):
            if compiled is not None and (compiled.name, compiled.revision) == (name, revision):
                return compiled
        if (name, revision) not in self._loading:
            self._loading[name, revision] = asyncio.create_task(self._load(name, revision))
        return await asyncio.shield(self._loading[name, revision])

    async def preload(self, revisions: dict[str, int]) -> None:
        """New revisions of what it holds, and other policies until it is half full. It drops what was deleted.

        So a policy keeps scoring if the database fails before its next request. One that fails to load says why
        when it is asked for.
        """
        for name in self._listed.keys() - revisions.keys():
            self._drop(name)
        changed = {name: revision for name, revision in revisions.items() if self._listed.get(name) != revision}
        self._listed = revisions
        for name, revision in changed.items():
            if name in self._policies or self._size_bytes <= self._max_bytes / 2:
                with suppress(Exception):
                    await self.load(name, revision)

    def size_bytes(self) -> int:
        return self._size_bytes

    def _hold(self, compiled: LoadedRevision) -> None:
        self._policies[compiled.name] = compiled
        self._count(compiled, 1)

    def _drop(self, name: str) -> None:
        if name in self._policies:
            self._count(self._policies.pop(name), -1)

    def _count(self, compiled: LoadedRevision, change: int) -> None:
        scorer = compiled.decider.scorer
        before = self._users.pop(scorer, 0)
        if before + change:
            self._users[scorer] = before + change
        is_only_user = not (before and before + change)
        self._size_bytes += change * (
            _BYTES_PER_FIELD * len(compiled.decider.readers) + is_only_user * scorer.size_bytes
        )

    async def _load(self, name: str, revision: int) -> LoadedRevision:
        try:
            compiled = await asyncio.to_thread(self._compile, name, revision)
        finally:
            del self._loading[name, revision]
        if name not in self._policies or self._policies[name].revision < revision:
            self._drop(name)
            self._hold(compiled)
        else:
            self._superseded.append(compiled)
        while len(self._policies) > 1 and self.size_bytes() > self._max_bytes:
            self._drop(next(iter(self._policies)))
        return compiled

    def _compile(self, name: str, revision: int) -> LoadedRevision:
        with self._database.read() as session:
            policy, draft = find_policy(session, name), Draft.of(session, find_revision(session, name, revision))
            digest = draft.version.digest
            if (scorer := self._scorers.get(digest)) is None:
                with self._one_model_at_a_time:
                    scorer = self._scorers[digest] = self._scorers.get(digest) or Scorer(
                        load_model(session, draft.version)
                    )
        return LoadedRevision.of(policy, revision, draft, scorer)
