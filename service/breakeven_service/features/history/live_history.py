"""Finds a policy's history, for a route that needs it."""

from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy.orm import Session

from breakeven.errors import Conflict, quote
from breakeven.history import wording
from breakeven.model.form import HistoryInput
from breakeven_service.features.history_state.catalog import Catalog, View, read_catalog
from breakeven_service.features.policies.operations import find_policy, find_revision
from breakeven_service.features.policies.revision import RevisionContent

# A time with an offset may lie just outside the years that a datetime can hold.
_FIRST_DATE = datetime(1, 1, 2, tzinfo=UTC).timestamp()
_LAST_DATE = datetime(9999, 12, 31, tzinfo=UTC).timestamp()


class LiveHistory(NamedTuple):
    """A policy's history, with its live revision."""

    name: str
    log_id: int
    revision: RevisionContent
    catalog: Catalog

    def require_view(self) -> View:
        """The live revision's view. A policy that only keeps a history for its earlier versions has none."""
        if self.catalog.live_view is None:
            raise _no_history(self.name)
        return self.catalog.live_view


def find_history(session: Session, name: str) -> LiveHistory:
    log_id = find_policy(session, name).log_id
    catalog = read_catalog(session.connection(), log_id)
    if catalog is None:
        raise _no_history(name)
    return LiveHistory(name, log_id, RevisionContent.from_row(session, find_revision(session, name)), catalog)


def spell_key(key: tuple[HistoryInput, ...]) -> str | list[str]:
    """A key as the API spells it: its field, or a list of several."""
    return wording.spell_key([each.feature.name for each in key])


def show_time(time: HistoryInput, seconds: float) -> datetime | float:
    """A time as records give it. One that is a number stays one."""
    if time.feature.type != "datetime":
        return seconds / time.seconds_per_unit
    return datetime.fromtimestamp(min(max(seconds, _FIRST_DATE), _LAST_DATE), UTC)


def _no_history(name: str) -> Conflict:
    return Conflict(
        "no_history",
        f"The version of the policy {quote(name)} uses no history.",
        remedy='Train one with "history": true, and pin it.',
        parts={"policy": name},
    )
