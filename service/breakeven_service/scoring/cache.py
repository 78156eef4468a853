"""The compiled policies that a worker holds, within a bound on their models' size."""

import asyncio
import threading
from collections import OrderedDict, deque
from contextlib import suppress
from weakref import WeakValueDictionary

from breakeven.scorer.scorer import Scorer
from breakeven_service.policies.draft import Draft
from breakeven_service.policies.operations import find_policy, find_revision
from breakeven_service.scoring.compiled import Compiled
from breakeven_service.storage.database import Database
from breakeven_service.versions.operations import load_model

_BYTES_PER_FIELD = 1000  # of a policy's own decoder


class PolicyCache:
    """A name and a revision number never mean anything else, so nothing in here can go out of date.

    Only the event loop touches it. Policies on the same model share its scorer.
    """

    def __init__(self, database: Database, *, max_bytes: int) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self._policies: OrderedDict[str, Compiled] = OrderedDict()
        self._superseded: deque[Compiled] = deque(maxlen=4)  # for repeats of ids that they decided
        self._scorers: WeakValueDictionary[str, Scorer] = WeakValueDictionary()
        self._loading: dict[tuple[str, int], asyncio.Task[Compiled]] = {}
        self._one_model_at_a_time = threading.Lock()

    def held(self, name: str, revision: int) -> Compiled | None:
        compiled = self._policies.get(name)
        if compiled is None or compiled.revision != revision:
            return None
        self._policies.move_to_end(name)
        return compiled

    async def load(self, name: str, revision: int) -> Compiled:
        """Requests for the same revision share one load."""
        for compiled in (self.held(name, revision), *self._superseded):
            if compiled is not None and (compiled.name, compiled.revision) == (name, revision):
                return compiled
        if (name, revision) not in self._loading:
            self._loading[name, revision] = asyncio.create_task(self._load(name, revision))
        return await asyncio.shield(self._loading[name, revision])

    async def preload(self, revisions: dict[str, int]) -> None:
        """Until the cache is half full. A policy that fails to load says why when it is asked for."""
        for name, revision in revisions.items():
            if self.size_bytes() > self._max_bytes / 2:
                return
            with suppress(Exception):
                await self.load(name, revision)

    def size_bytes(self) -> int:
        deciders = [compiled.decider for compiled in self._policies.values()]
        models = sum(scorer.size_bytes for scorer in {decider.scorer for decider in deciders})
        return models + _BYTES_PER_FIELD * sum(len(decider.readers) for decider in deciders)

    async def _load(self, name: str, revision: int) -> Compiled:
        try:
            compiled = await asyncio.to_thread(self._compile, name, revision)
        finally:
            del self._loading[name, revision]
        if name not in self._policies or self._policies[name].revision < revision:
            self._policies[name] = compiled
            self._policies.move_to_end(name)
        else:
            self._superseded.append(compiled)
        while len(self._policies) > 1 and self.size_bytes() > self._max_bytes:
            self._policies.popitem(last=False)
        return compiled

    def _compile(self, name: str, revision: int) -> Compiled:
        with self._database.read() as session:
            policy, draft = find_policy(session, name), Draft.of(session, find_revision(session, name, revision))
            digest = draft.version.digest
            if (scorer := self._scorers.get(digest)) is None:
                with self._one_model_at_a_time:
                    scorer = self._scorers[digest] = self._scorers.get(digest) or Scorer(
                        load_model(session, draft.version)
                    )
        return Compiled.of(policy, revision, draft, scorer)
