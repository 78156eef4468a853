"""Checks of what the labelling requests refer to: rows of a dataset, and policies."""

from collections.abc import Iterable

from sqlalchemy.orm import Session

from breakeven.errors import InvalidInput, pointer, quote
from breakeven_service.db.models import DatasetRow, PolicyRow
from breakeven_service.features.policies.operations import find_revision
from breakeven_service.features.policies.revision import RevisionContent


def check_rows_exist(rows: Iterable[int], dataset: DatasetRow, *, field: str) -> None:
    """Refuses a row number past the dataset's end. `field` is the request's list that the numbers are from."""
    last_row = dataset.details["rows"] - 1
    for index, row in enumerate(rows):
        if row > last_row:
            raise InvalidInput(
                "unknown_row",
                f"{quote(dataset.name)} has no row {row:,}. Its rows count from 0 to {last_row:,}.",
                parts={"dataset": dataset.name, "row": row, "limit": last_row},
                at=pointer(field, index),
            )


def find_live_policy(session: Session, name: str) -> RevisionContent:
    """The live revision of the policy that a request's `policy` field names."""
    if session.get(PolicyRow, name) is None:
        raise InvalidInput(
            "policy_not_found",
            f"There is no policy {quote(name)}.",
            remedy="Name another.",
            parts={"policy": name},
            at="/policy",
        )
    return RevisionContent.from_row(session, find_revision(session, name))
