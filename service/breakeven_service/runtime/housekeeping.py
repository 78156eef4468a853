"""Each replica's housekeeping: tracks priors, merges old tallies, and deletes what is purged, decayed or too old."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import func, select

from breakeven.errors import BreakevenError
from breakeven_service.core.logs import log
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.errors import loggable_reason
from breakeven_service.db.models import PolicyRow, RevisionRow, TallyRow
from breakeven_service.db.retention import clean_logs, finish_deletions
from breakeven_service.db.revision_ids import IS_LIVE, RevisionId
from breakeven_service.features.history_state.cleaning import clean_histories
from breakeven_service.features.traffic.tallies import merge_old_tallies

_MIN_PAUSE_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 10.0
_TRACKING_SHARE = 0.02  # of a core's time, which it may share with scoring
_CLEAN_EVERY_SECONDS = 120


class _TrafficState(NamedTuple):
    """While this stays the same, the tracker has nothing new to look at."""

    revision: RevisionId
    newest_tally_at: float


class Housekeeping:
    """The loop of the housekeeping thread. It runs until `stopping` is set."""

    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)
        self._retention_days = settings.decision_retention_days
        self._last_tracked: dict[str, _TrafficState] = {}  # by policy
        self.stopping = threading.Event()

    def run(self) -> None:
        next_cleaning = 0.0
        pause = _MIN_PAUSE_SECONDS
        while not self.stopping.wait(pause):
            started = time.thread_time()
            with _logging_failure("Tracking priors"):
                self._track_priors()
            cpu_seconds = time.thread_time() - started
            pause = min(max(_MIN_PAUSE_SECONDS, cpu_seconds / _TRACKING_SHARE), _MAX_PAUSE_SECONDS)
            if time.monotonic() >= next_cleaning:
                next_cleaning = time.monotonic() + _CLEAN_EVERY_SECONDS
                with _logging_failure("Deleting old decisions"):
                    clean_logs(self._database, self._retention_days, self.stopping)
                with _logging_failure("Cleaning histories"):
                    clean_histories(self._database, self.stopping)
                with _logging_failure("Finishing deletions"):
                    finish_deletions(self._database)
                with _logging_failure("Merging tallies"):
                    merge_old_tallies(self._database)
        self._database.close()

    def _track_priors(self) -> None:
        """Runs the tracker on each policy that tracks its prior, and has new traffic or a new revision."""
        newest = select(func.max(TallyRow.started_at)).where(TallyRow.log_id == PolicyRow.log_id).scalar_subquery()
        query = select(PolicyRow.name, PolicyRow.revision, RevisionRow.created_at, newest).join(RevisionRow, IS_LIVE)
        with self._database.read() as session:
            policies = session.execute(query.where(PolicyRow.tracks)).all()
        for name, number, created_at, newest_tally_at in policies:
            state = _TrafficState(RevisionId(name, number, created_at), newest_tally_at)
            if newest_tally_at is not None and self._last_tracked.get(name) != state:
                with _logging_failure(f"Tracking the prior of {name}"):
                    self._track_prior(name)
                    self._last_tracked[name] = state

    def _track_prior(self, policy: str) -> None:
        # Imported here, because the parent of several workers may never need it.
        from breakeven_service.features.traffic.operations import track_prior

        try:
            track_prior(self._database, policy)
        except BreakevenError as refusal:  # such as a constraint that the new prior would break
            log.warning("The prior of %s was not moved: %s", policy, refusal.detail)


@contextmanager
def _logging_failure(task: str) -> Iterator[None]:
    """Keeps one task's error from stopping the others. The next round tries it again."""
    try:
        yield
    except Exception as error:
        log.error("%s failed: %s", task, loggable_reason(error))
