"""Storing, reading and deleting datasets."""

from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven.errors import (
    Conflict,
    InvalidInput,
    NotFound,
    Notice,
    clip_all,
    quote,
    quote_all,
    read_warnings,
    warning_fields,
)
from breakeven.tables.spelling import as_text, key_of
from breakeven.tables.table import Table, column_named
from breakeven_service.core.clock import now
from breakeven_service.db import blobs
from breakeven_service.db.audit import has_idempotency_key, keep_idempotency_key
from breakeven_service.db.database import Database
from breakeven_service.db.models import DatasetRow, JobRow, RevisionRow, VersionRow
from breakeven_service.db.pages import Page, PageQuery, read_page
from breakeven_service.db.retention import delete_orphaned_jobs
from breakeven_service.features.datasets.parsing import ParsedUpload
from breakeven_service.features.datasets.schemas import ColumnValues, Dataset, ValueCount

_COMMONEST_VALUES = 50


def store_dataset(database: Database, name: str, upload: ParsedUpload, *, by: str) -> tuple[Dataset, bool]:
    """Stores a table under `name`, unless it is there already. Returns the dataset, and whether it is new.

    The same cells with another stated type replace a dataset that nothing needs.
    """
    with database.read() as session:
        existing = _find_same_dataset(session, name, upload)
    if existing is not None:
        if has_idempotency_key():
            with database.write() as session:
                _keep_key_of_unchanged(session, existing)
        return _describe_existing(existing, upload), False
    with blobs.staged(database, upload.parquet) as blob, database.write() as session:
        existing = _find_same_dataset(session, name, upload)  # another upload may have won the race
        if existing is not None:
            _keep_key_of_unchanged(session, existing)
            return _describe_existing(existing, upload), False
        replaced = session.get(DatasetRow, name)
        if replaced is not None:
            session.delete(replaced)
            blobs.unpublish(session, replaced.blob_id)
            session.flush()
        row = DatasetRow(
            name=name,
            digest=upload.digest,
            blob_id=blobs.publish(session, blob),
            details=upload.details,
            created_at=now(),
            created_by=by,
        )
        session.add(row)
    if replaced is not None:
        blobs.discard(database, replaced.blob_id)
    return _describe(row), True


def get_dataset(database: Database, name: str) -> Dataset:
    with database.read() as session:
        return _describe(find_dataset(session, name))


def get_same_dataset(database: Database, name: str, digest: str) -> Dataset:
    """The dataset of that name, provided that it is still the table with this digest."""
    with database.read() as session:
        row = find_dataset(session, name)
    if row.digest != digest:
        cause = f"The dataset {quote(name)} of the first request has been deleted, and another has its name."
        raise NotFound("dataset_not_found", cause, parts={"dataset": name})
    return _describe(row)


def count_column_values(database: Database, name: str, column_name: str) -> ColumnValues:
    """A column's commonest values, with their numbers of rows."""
    with database.read() as session:
        row = find_dataset(session, name)
        column = column_named(column_name, column_names(row), at="/column")
        cells = load_table(session, row, only=[column]).columns[column]
    counts = cells.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])
    commonest = counts.head(_COMMONEST_VALUES).iter_rows()
    values = [ValueCount(value=as_text(value), rows=rows) for value, rows in commonest]
    return ColumnValues(column=column, distinct=len(counts), values=values)


def list_datasets(database: Database, query: PageQuery) -> Page[Dataset]:
    with database.read() as session:
        return read_page(session, select(DatasetRow), DatasetRow.name, query, _describe)


def delete_dataset(database: Database, name: str) -> None:
    """Deletes a dataset that no version, policy or unfinished job needs, and the jobs that have read it."""
    with database.write() as session:
        row = find_dataset(session, name)
        users = _list_users(session, name)
        if users:
            raise Conflict(
                "dataset_in_use",
                f"The dataset {quote(name)} is needed by {quote_all(users)}.",
                remedy="Delete or cancel that first.",
                parts={"dataset": name, "needed_by": users},
            )
        session.delete(row)
        blobs.unpublish(session, row.blob_id)
        delete_orphaned_jobs(session)
    blobs.discard(database, row.blob_id)


def find_dataset(session: Session, name: str, *, at: str | None = None) -> DatasetRow:
    """The dataset of that name. `at` points to where a body named it; without it, the path did."""
    row = session.get(DatasetRow, name)
    if row is not None:
        return row
    cause = f"There is no dataset {quote(name)}."
    remedy = f"Upload it with PUT /v1/datasets/{name}."
    if at is None:
        raise NotFound("dataset_not_found", cause, remedy=remedy, parts={"dataset": name})
    raise InvalidInput("dataset_not_found", cause, remedy=remedy, parts={"dataset": name}, at=at)


def column_names(row: DatasetRow) -> list[str]:
    return [column["name"] for column in row.details["columns"]]


def load_table(session: Session, row: DatasetRow, *, only: Collection[str] | None = None) -> Table:
    """The dataset's table, or `only` some of its columns."""
    return Table.from_parquet(blobs.read(session, row.blob_id), only=only)


def _list_users(session: Session, name: str) -> list[str]:
    """The versions, policies and jobs that need a dataset, in words."""
    versions = session.execute(select(VersionRow.model, VersionRow.number).where(VersionRow.dataset == name)).all()
    policies = session.scalars(select(RevisionRow.policy).where(RevisionRow.dataset == name).distinct()).all()
    job_ids = session.scalars(select(JobRow.id).where(JobRow.dataset == name)).all()
    return [
        *(f"model {model} version {number}" for model, number in versions),
        *(f"policy {policy}" for policy in policies),
        *(f"job {job_id}" for job_id in job_ids),
    ]


def _keep_key_of_unchanged(session: Session, row: DatasetRow) -> None:
    keep_idempotency_key(session, "dataset.unchanged", f"datasets/{row.name}", {"digest": row.digest})


def _find_same_dataset(session: Session, name: str, upload: ParsedUpload) -> DatasetRow | None:
    """The dataset of that name, if it holds the table of `upload`. None if `upload` may take the name, or Conflict."""
    row = session.get(DatasetRow, name)
    if row is None:
        return None
    retyped = _find_retyped_columns(row, upload)
    if row.digest != upload.digest and not _holds_same_cells(session, row, upload, retyped):
        raise Conflict(
            "dataset_exists",
            f"The dataset {quote(name)} holds another table, and a dataset never changes.",
            remedy="Upload this one under a new name, or delete the old one first.",
            parts={"dataset": name},
        )
    if not retyped:
        return row
    users = _list_users(session, name)
    if users:
        raise Conflict(
            "dataset_in_use",
            f"The dataset {quote(name)} has {quote_all(retyped)} in another type, and is needed by {quote_all(users)}.",
            remedy="Upload this one under a new name, and train on that.",
            parts={"dataset": name, "needed_by": users, "columns": retyped},
        )
    return None


def _find_retyped_columns(row: DatasetRow, upload: ParsedUpload) -> list[str]:
    """The stored columns to which `upload` gives another type, by stating it."""
    stated_keys = {key_of(name) for name in upload.stated_columns}
    return [
        old["name"]
        for old, new in zip(row.details["columns"], upload.details["columns"], strict=False)
        if old["type"] != new["type"] and key_of(new["name"]) in stated_keys
    ]


def _holds_same_cells(session: Session, row: DatasetRow, upload: ParsedUpload, retyped: list[str]) -> bool:
    if row.details["rows"] != upload.details["rows"]:
        return False
    return load_table(session, row).is_spelling_of(Table.from_parquet(upload.parquet), retyped=retyped)


def _describe_existing(row: DatasetRow, upload: ParsedUpload) -> Dataset:
    """A dataset that `upload` repeats, with a warning if the upload has notations that it does not."""
    dataset = _describe(row)
    respelled = [
        old["name"]
        for old, new in zip(row.details["columns"], upload.details["columns"], strict=True)
        if new.get("notation") and new["notation"] != old.get("notation")
    ]
    if not respelled:
        return dataset
    notice = Notice(
        "notation_not_recorded",
        f"The dataset was there already, and does not record how this file writes {quote_all(respelled)}.",
        remedy="For a model that reads records written this way, upload the file under a new name.",
        parts={"dataset": row.name, "columns": clip_all(respelled)},
    )
    return dataset.model_copy(update=warning_fields([*read_warnings(row.details), notice]))


def _describe(row: DatasetRow) -> Dataset:
    return Dataset(
        name=row.name, digest=row.digest, created_at=row.created_at, created_by=row.created_by, **row.details
    )
