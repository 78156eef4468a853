"""The loaded revisions that a worker holds, within a bound on their size."""

import asyncio
import threading
from collections import Counter, OrderedDict
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy.orm import Session

from breakeven.model.scorer import Scorer
from breakeven_service.db.database import Database
from breakeven_service.db.revision_ids import RevisionId
from breakeven_service.features.history_state.catalog import read_catalog
from breakeven_service.features.history_state.ledger import history_gone
from breakeven_service.features.policies.operations import check_revision_exists, find_policy, find_revision
from breakeven_service.features.policies.revision import RevisionContent
from breakeven_service.features.scoring.loaded_revision import LoadedRevision
from breakeven_service.features.versions.operations import load_model

_DECODER_BYTES_PER_FIELD = 1000  # an estimate
_SUPERSEDED_REVISIONS = 4  # how many are held, over all policies


class _RevisionKey(NamedTuple):
    """A revision, by its number in the history of the revision `known`. That may be its own."""

    known: RevisionId
    number: int


class PolicyCache:
    """Holds each policy's live revision, and evicts the least recently used. Only the event loop may call it.

    A `RevisionId` never comes to mean anything else, so nothing in here can go out of date.
    Policies on the same model share its scorer, whose size counts once.
    """

    def __init__(self, database: Database, *, max_bytes: int) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self._size_bytes = 0
        self._newest: OrderedDict[str, LoadedRevision] = OrderedDict()  # by policy, the least recently used first
        # Older revisions are loaded to replay the decisions that they made. They do not count towards the size.
        self._superseded: OrderedDict[_RevisionKey, LoadedRevision] = OrderedDict()  # the oldest first
        self._loads_under_way: dict[_RevisionKey, asyncio.Task[LoadedRevision]] = {}
        self._awaited: dict[str, RevisionId] = {}  # by policy: the live revision whose load was asked for last
        self._last_preloaded: dict[str, RevisionId] = {}
        self._policies_per_scorer: Counter[Scorer] = Counter()
        # The threads that load use these two.
        self._scorers_by_digest: WeakValueDictionary[str, Scorer] = WeakValueDictionary()
        self._model_load_lock = threading.Lock()

    def get(self, revision: RevisionId) -> LoadedRevision | None:
        """The revision, if it is the one held for its policy. That counts as a use."""
        loaded = self._newest.get(revision.policy)
        if loaded is None or loaded.id != revision:
            return None
        self._newest.move_to_end(loaded.name)
        return loaded

    async def load(self, revision: RevisionId) -> LoadedRevision:
        """A live revision, from the cache or else from the database."""
        loaded = self.get(revision)
        if loaded is not None:
            return loaded
        self._awaited[revision.policy] = revision
        return await self._share_load(_RevisionKey(revision, revision.number))

    async def load_for_replay(self, current: LoadedRevision, number: int) -> LoadedRevision:
        """The revision with this number, of the policy that `current` is a revision of."""
        if number == current.revision:
            return current
        key = _RevisionKey(current.id, number)
        return self._superseded.get(key) or await self._share_load(key)

    async def preload(self, live_revisions: dict[str, RevisionId]) -> None:
        """Loads revisions before they are asked for, so that a policy goes on scoring if the database then fails.

        It loads the new revisions of the policies that it holds, and other policies until it is half full.
        It drops the policies that were deleted.
        """
        previous = self._last_preloaded
        self._last_preloaded = live_revisions
        for name in previous.keys() - live_revisions.keys():
            self._drop(name)
        changed = {name: revision for name, revision in live_revisions.items() if previous.get(name) != revision}
        for name, revision in changed.items():
            if name in self._newest or self._size_bytes <= self._max_bytes / 2:
                with suppress(Exception):  # a revision that cannot be loaded says why when it is asked for
                    await self.load(revision)

    def size_bytes(self) -> int:
        """An estimate of the memory that the held revisions take."""
        return self._size_bytes

    async def _share_load(self, key: _RevisionKey) -> LoadedRevision:
        """Requests for the same revision share one load, which goes on if they are cancelled."""
        if key not in self._loads_under_way:
            self._loads_under_way[key] = asyncio.create_task(self._load_and_hold(key))
        return await asyncio.shield(self._loads_under_way[key])

    async def _load_and_hold(self, key: _RevisionKey) -> LoadedRevision:
        try:
            loaded = await asyncio.to_thread(self._read_revision, key)
        finally:
            del self._loads_under_way[key]
        if self._awaited.get(loaded.name) == loaded.id:
            del self._awaited[loaded.name]
            self._drop(loaded.name)
            self._hold(loaded)
            self._evict_to_fit()
        elif key.number < key.known.number:  # what came before a revision is settled, and what came after it is not
            self._superseded[key] = loaded
            if len(self._superseded) > _SUPERSEDED_REVISIONS:
                self._superseded.popitem(last=False)
        return loaded

    def _hold(self, loaded: LoadedRevision) -> None:
        self._newest[loaded.name] = loaded
        self._size_bytes += _decoder_bytes(loaded)
        scorer = loaded.decider.scorer
        if scorer not in self._policies_per_scorer:
            self._size_bytes += scorer.size_bytes
        self._policies_per_scorer[scorer] += 1

    def _drop(self, name: str) -> None:
        loaded = self._newest.pop(name, None)
        if loaded is None:
            return
        self._size_bytes -= _decoder_bytes(loaded)
        scorer = loaded.decider.scorer
        self._policies_per_scorer[scorer] -= 1
        if self._policies_per_scorer[scorer] == 0:
            del self._policies_per_scorer[scorer]
            self._size_bytes -= scorer.size_bytes

    def _evict_to_fit(self) -> None:
        """Drops policies until the rest fit. The last one stays, however large it is."""
        while len(self._newest) > 1 and self._size_bytes > self._max_bytes:
            least_recently_used = next(iter(self._newest))
            self._drop(least_recently_used)

    def _read_revision(self, key: _RevisionKey) -> LoadedRevision:
        """Reads a revision from the database. Runs on a thread."""
        with self._database.read() as session:
            check_revision_exists(session.connection(), key.known)
            policy = find_policy(session, key.known.policy)
            row = find_revision(session, policy.name, key.number)
            draft = RevisionContent.from_row(session, row)
            scorer = self._shared_scorer(session, draft)
            catalog = None
            if key.number == key.known.number:
                catalog = read_catalog(session.connection(), policy.log_id)
                if catalog is None and scorer.history is not None:
                    raise history_gone()
        return LoadedRevision.build(policy, RevisionId.of(row), draft, scorer, catalog)

    def _shared_scorer(self, session: Session, draft: RevisionContent) -> Scorer:
        """The scorer of the draft's model, which is loaded unless a revision in memory has it. Runs on a thread."""
        digest = draft.version.digest
        scorer = self._scorers_by_digest.get(digest)
        if scorer is not None:
            return scorer
        with self._model_load_lock:  # one model at a time
            scorer = self._scorers_by_digest.get(digest)  # another thread may have loaded it in the meantime
            if scorer is None:
                scorer = Scorer(load_model(session, draft.version))
                self._scorers_by_digest[digest] = scorer
            return scorer


def _decoder_bytes(loaded: LoadedRevision) -> int:
    """The memory that a revision takes beside its scorer."""
    return _DECODER_BYTES_PER_FIELD * len(loaded.decider.readers)
