from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.orm import Session

from breakeven.errors import Conflict, InvalidInput, NotFound, quote, quote_all
from breakeven.tables.spelling import as_text
from breakeven.tables.table import Table, column_named
from breakeven_service.core.clock import now
from breakeven_service.db import blobs
from breakeven_service.db.database import Database
from breakeven_service.db.models import DatasetRow, JobRow, RevisionRow, VersionRow
from breakeven_service.db.pages import Page, PageQuery, page_of
from breakeven_service.features.datasets.parsing import ParsedUpload
from breakeven_service.features.datasets.schemas import ColumnValues, Dataset, ValueCount


def store_dataset(database: Database, name: str, parsed: ParsedUpload, *, by: str) -> tuple[Dataset, bool]:
    """The dataset, and whether it is new."""
    digest, details, parquet = parsed
    with database.read() as session:
        if same := _stored_already(session, name, parsed):
            return same, False
    with blobs.staged(database, parquet) as blob, database.write() as session:
        if same := _stored_already(session, name, parsed):
            return same, False
        blob_id = blobs.publish(session, blob)
        row = DatasetRow(name=name, digest=digest, blob_id=blob_id, details=details, created_at=now(), created_by=by)
        session.add(row)
    return _view(row), True


def get_dataset(database: Database, name: str) -> Dataset:
    with database.read() as session:
        return _view(find_dataset(session, name))


def column_values(database: Database, name: str, asked: str) -> ColumnValues:
    with database.read() as session:
        row = find_dataset(session, name)
        column = column_named(asked, column_names(row), at="/column")
        cells = load_table(session, row, only=[column]).columns[column]
    counts = cells.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])
    values = [ValueCount(value=as_text(value), rows=rows) for value, rows in counts.head(50).iter_rows()]
    return ColumnValues(column=column, distinct=len(counts), values=values)


def list_datasets(database: Database, query: PageQuery) -> Page[Dataset]:
    with database.read() as session:
        return page_of(session, select(DatasetRow), DatasetRow.name, query, _view)


def delete_dataset(database: Database, name: str) -> None:
    with database.write() as session:
        row = find_dataset(session, name)
        versions = session.execute(select(VersionRow.model, VersionRow.number).where(VersionRow.dataset == name))
        users = [f"model {model} version {number}" for model, number in versions]
        policies = session.scalars(select(RevisionRow.policy).where(RevisionRow.dataset == name).distinct())
        users += [f"policy {policy}" for policy in policies]
        users += [f"job {job}" for job in session.scalars(select(JobRow.id).where(JobRow.dataset == name))]
        if users:
            raise Conflict(
                "dataset_in_use",
                f"The dataset {quote(name)} is needed by {quote_all(users)}. Delete or cancel that first.",
            )
        session.delete(row)
        blobs.unpublish(session, row.blob_id)
    blobs.discard(database, row.blob_id)


def find_dataset(session: Session, name: str, *, at: str | None = None) -> DatasetRow:
    """`at` points to where a body named it; without it, the path did."""
    if (row := session.get(DatasetRow, name)) is None:
        detail = f"There is no dataset {quote(name)}. Upload it with PUT /v1/datasets/{name}."
        raise NotFound("dataset_not_found", detail) if at is None else InvalidInput("dataset_not_found", detail, at=at)
    return row


def column_names(row: DatasetRow) -> list[str]:
    return [column["name"] for column in row.details["columns"]]


def load_table(session: Session, row: DatasetRow, *, only: Collection[str] | None = None) -> Table:
    return Table.from_parquet(blobs.read(session, row.blob_id), only=only)


def _stored_already(session: Session, name: str, parsed: ParsedUpload) -> Dataset | None:
    def is_same(row: DatasetRow) -> bool:
        if row.digest == parsed.digest or row.details["rows"] != parsed.details["rows"]:
            return row.digest == parsed.digest
        return load_table(session, row).is_spelling_of(Table.from_parquet(parsed.parquet))

    row = session.get(DatasetRow, name)
    if row is not None and not is_same(row):
        raise Conflict(
            "dataset_exists",
            f"The dataset {quote(name)} holds another table, and a dataset never changes. "
            "Upload this one under a new name, or delete the old one first.",
        )
    return None if row is None else _view(row)


def _view(row: DatasetRow) -> Dataset:
    return Dataset(
        name=row.name, digest=row.digest, created_at=row.created_at, created_by=row.created_by, **row.details
    )
