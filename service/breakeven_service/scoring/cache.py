"""The compiled policies that a worker holds, within a bound on their models' size."""

import asyncio
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

import msgspec
import numpy as np

from breakeven.decider import Decider
from breakeven.explain import Explainer
from breakeven.scorer.scorer import Scorer
from breakeven_service.policies.draft import rule_of
from breakeven_service.policies.operations import find_revision
from breakeven_service.storage.database import Database
from breakeven_service.versions.operations import load_model
from breakeven_service.versions.tables import VersionRow

_BYTES_PER_FIELD = 1000  # of a policy's own decoder


@dataclass(frozen=True)
class Compiled:
    revision: int
    decider: Decider
    explainer: Explainer
    opening: bytes  # its JSON answers, up to the results


class PolicyCache:
    """A name and a revision number never mean anything else, so nothing in here can go out of date.

    Only the event loop touches it. Policies on the same model share its scorer.
    """

    def __init__(self, database: Database, *, max_bytes: int) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self._policies: OrderedDict[str, Compiled] = OrderedDict()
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
        if (name, revision) not in self._loading:
            self._loading[name, revision] = asyncio.create_task(self._load(name, revision))
        return await asyncio.shield(self._loading[name, revision])

    async def preload(self, revisions: dict[str, int]) -> None:
        """Until the cache is half full. A policy that fails to load says why when it is asked for."""
        for name, revision in revisions.items():
            if self.size_bytes() > self._max_bytes / 2:
                return
            with suppress(Exception):
                _ = self.held(name, revision) or await self.load(name, revision)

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
        while len(self._policies) > 1 and self.size_bytes() > self._max_bytes:
            self._policies.popitem(last=False)
        return compiled

    def _compile(self, name: str, revision: int) -> Compiled:
        with self._database.read() as session:
            row = find_revision(session, name, revision)
            version = session.get_one(VersionRow, row.version_id)
            if (scorer := self._scorers.get(version.digest)) is None:
                with self._one_model_at_a_time:
                    scorer = self._scorers.get(version.digest) or Scorer(load_model(session, version))
                    self._scorers[version.digest] = scorer
        about = {
            "policy": name,
            "revision": revision,
            "model": version.model,
            "version": version.number,
            "training_prior": row.report["training_prior"],
            "prior": row.report["prior"],
        }
        explainer = Explainer(scorer, np.array(version.details["typical"], np.float64))
        return Compiled(
            revision, Decider(scorer, rule_of(row)), explainer, msgspec.json.encode(about)[:-1] + b',"results":'
        )
