"""Each replica's housekeeping: tracks priors, merges old counts, and deletes what is purged or past retention."""

import logging
import threading
import time

from sqlalchemy import func, select

from breakeven.errors import BreakevenError
from breakeven_service.core.settings import Settings
from breakeven_service.db.database import Database
from breakeven_service.db.errors import database_reason
from breakeven_service.db.models import PolicyRow, TallyRow
from breakeven_service.db.retention import clean_logs
from breakeven_service.features.traffic.tallies import merge_old_tallies

log = logging.getLogger("breakeven")

_TRACK_SECONDS = 2
_TIDY_SECONDS = 120
_BUSY_SHARE = 0.02  # of its time, which it may share with scoring


class Housekeeping:
    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)
        self._retention_days = settings.decision_retention_days
        self._looked_at: dict[str, object] = {}
        self.stopping = threading.Event()

    def run(self) -> None:
        next_tidy, rest = 0.0, float(_TRACK_SECONDS)
        while not self.stopping.wait(rest):
            try:
                started = time.thread_time()
                self._track()
                rest = min(max(_TRACK_SECONDS, (time.thread_time() - started) / _BUSY_SHARE), 10)
                if time.monotonic() >= next_tidy:
                    next_tidy = time.monotonic() + _TIDY_SECONDS
                    merge_old_tallies(self._database)
                    clean_logs(self._database, self._retention_days, self.stopping)
            except Exception as error:  # the next round tries again
                log.error("Housekeeping failed: %s", database_reason(error))
        self._database.close()

    def _track(self) -> None:
        newest = select(func.max(TallyRow.started_at)).where(TallyRow.log_id == PolicyRow.log_id).scalar_subquery()
        with self._database.read() as session:
            tracked = session.execute(select(PolicyRow.name, PolicyRow.revision, newest).where(PolicyRow.tracks)).all()
        for name, *state in tracked:
            if state[-1] is not None and self._looked_at.get(name) != state:
                from breakeven_service.features.traffic.operations import (
                    track,  # the parent of several workers may never need it
                )

                try:
                    track(self._database, name)
                except BreakevenError as refusal:  # such as a constraint that the new prior would break
                    log.warning("The prior of %s was not moved: %s", name, refusal.detail)
                self._looked_at[name] = state
