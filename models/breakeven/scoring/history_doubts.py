"""Warnings about records that were decided on another past than their own, or that history did not take."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np

from breakeven._base.arrays import Flags
from breakeven.errors import Notice

HistoryDoubt = Literal["late_record", "time_in_future", "history_unavailable"]

# Each has a cause, with a gap for where in the request it is, and a remedy.
_WORDING: dict[HistoryDoubt, tuple[str, str]] = {
    "late_record": (
        "The time{where} lies before many known records of the same entity, and the decision saw some of those.",
        "Send records in time order, and to test on past rows, evaluate them as a dataset. "
        "If it is the known records whose times are wrong, erase the entity and send its past again.",
    ),
    "time_in_future": (
        "The time{where} is far in the future, so the decision saw no recent past, and history did not keep it.",
        "Check the sender's clock and unit. To have it count, add it to the history with its right time.",
    ),
    "history_unavailable": (
        "The database could not be reached, so the decision{where} knew nothing of earlier records.",
        "To have it count for later ones, send it again.",
    ),
}


def history_warnings(doubts: Mapping[HistoryDoubt, Flags]) -> Iterator[Notice]:
    """A warning for each doubt about a request's records, which says where it is."""
    for code, mask in doubts.items():
        records = np.flatnonzero(mask)
        where = f" of record {records[0]}"
        if len(records) > 1:
            where += f" and {len(records) - 1:,} more"
        cause, remedy = _WORDING[code]
        parts = {"record": int(records[0]), "records": len(records)}
        yield Notice(code, cause.format(where=where), remedy=remedy, parts=parts)


def history_doubts_by_row(doubts: Mapping[HistoryDoubt, Flags]) -> dict[str, Flags]:
    """Each such warning about a table, with the mask of the decided records that it is for."""
    return {" ".join(_WORDING[code]).format(where=""): mask for code, mask in doubts.items()}
