"""A request's decided records, whichever format they came in."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import msgspec

from breakeven._base.arrays import Flags, Floats
from breakeven.model.explain import Explainer
from breakeven.scoring.history_doubts import HistoryDoubt
from breakeven.scoring.pipeline import Decider

ID_REUSED_REMEDY = "Give each decision an id of its own."


@dataclass(frozen=True)
class LogSettings:
    """How a policy logs its decisions: which fields make a decision's id, and whether the record is kept with it."""

    id_fields: tuple[str, ...]
    keeps_records: bool


class IdentifiedRecords(NamedTuple):
    """Each decided record's id, and its JSON, which is None unless the policy keeps records."""

    ids: list[str]
    records: Sequence[bytes | None]


class Replay(msgspec.Struct, gc=False):
    """The first decision on an id, which is given again: the revision that made it, and its result."""

    revision: int
    result: dict[str, Any]


@dataclass(slots=True)
class LogAnnotations:
    """What the decision log adds to a batch's results. Both lists, and the keys of `replays`, go by record index.

    `reused` has the indices of the replays whose id was decided on other values. Those get an error, and no result.
    """

    ids: list[str]
    explored: list[bool]
    stored: bool = True
    replays: dict[int, Replay] = field(default_factory=dict)
    reused: set[int] = field(default_factory=set)


class Batch(ABC):
    """The records of one request, decided by the time that the batch is constructed.

    Under a policy that keeps a history they are only checked by then. Whoever logs them decides them, and sets
    `logits`, `decisions`, `rows_with_history` and `history_doubts`.

    A record's *index* counts only the records that could be decided. Its *number* is its position in the request.
    The two differ where a table reports its bad rows and goes on.
    """

    decider: Decider
    explainer: Explainer | None  # None unless the results are to be explained
    log_settings: LogSettings | None  # None unless the policy logs its decisions
    logits: Floats  # the model's, (records, classes)
    decisions: Floats  # the decisions, as `choose` returns them: a column for each record
    has_unseen: bool  # whether any record has a category that training did not see
    reports_errors = False  # whether a bad record gets an error of its own, and does not fail the request
    # Whoever logs the batch replaces these, before the results are assembled.
    annotations = LogAnnotations(ids=[], explored=[], stored=False)
    rows_with_history: Floats | None = None  # as the model read them
    history_doubts: Mapping[HistoryDoubt, Flags] = MappingProxyType({})  # each with a mask of the records that have it

    @abstractmethod
    def rows(self) -> Floats:
        """The encoded records, (records, readers)."""

    @abstractmethod
    def rows_to_fingerprint(self, decider: Decider, indices: Sequence[int] | None = None) -> Floats:
        """The records, or those at `indices`, as `decider` reads them. It may be that of another revision.

        Each unseen category and each text has a code of its own. An absent field is missing, and an unreadable value is
        infinite.
        """

    @abstractmethod
    def values_sent(self, name: str, records: slice) -> Sequence[object]:
        """A text field's values in some of the decided records, as they were sent. Only for an explained batch."""

    @abstractmethod
    def identify(self) -> IdentifiedRecords:
        """Reads what the log stores of each record. Only for a batch with `log_settings`."""

    @abstractmethod
    def unseen_counts(self) -> dict[int, int]:
        """By reader index: how many records have a category that training did not see."""

    def locate(self, index: int, detail: str) -> str:
        """A sentence about the decided record at `index`, led by its line or sheet row if it has one."""
        return detail

    def record_number(self, index: int) -> int:
        """The position in the request of the decided record at `index`."""
        return index
