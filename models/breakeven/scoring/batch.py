"""What every format's decided records have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from breakeven._base.arrays import Floats
from breakeven.scoring.pipeline import Decider


class Result(msgspec.Struct, gc=False):
    """In the order of `choose`'s rows. A NaN threshold is written as null."""

    action: str
    probability: float
    model_probability: float
    threshold: float
    expected_cost: float


@dataclass(slots=True)
class LogAnnotations:
    """What remembering adds to the results of the decided records. `replays` replace results, by their place."""

    ids: list[str]
    explored: list[bool]
    stored: bool = True
    replays: dict[int, dict[str, Any]] = field(default_factory=dict)


class Batch(Protocol):
    """`fields` is the answer of `choose`, and `logits` the model's, for the records that could be decided."""

    fields: Floats
    logits: Floats

    def rows(self) -> Floats: ...

    def rows_to_compare(self, decider: Decider, places: Sequence[int] | None = None) -> Floats:
        """As any `decider` reads them, with unseen categories told apart. Absent is missing, and unfit infinite."""

    def unseen_counts(self) -> dict[int, int]:
        """By the model's feature: how many records have a category that it never saw."""

    def identified(self) -> tuple[list[str], Sequence[bytes | None]]:
        """Each record's id, and its JSON if records are kept."""

    def number_of(self, place: int) -> int:
        """Where a decided record stood in the request."""

    def answer(self, marks: LogAnnotations | None) -> bytes: ...


@dataclass(frozen=True)
class Identity:
    """Which fields identify a decision, and whether its record is kept."""

    names: tuple[str, ...]
    keeps_records: bool
