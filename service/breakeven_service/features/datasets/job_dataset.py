"""Loads the dataset that a job was queued with."""

from datetime import datetime
from typing import NamedTuple

from breakeven.tables.table import Table
from breakeven_service.features.datasets.operations import find_dataset, load_table
from breakeven_service.jobs.context import JobContext


class LoadedDataset(NamedTuple):
    """A dataset with all of its columns in memory."""

    name: str
    digest: str
    table: Table
    uploaded_at: datetime


def load_job_dataset(context: JobContext) -> LoadedDataset:
    assert context.job.dataset is not None
    with context.database.read() as session:
        dataset = find_dataset(session, context.job.dataset)
        return LoadedDataset(dataset.name, dataset.digest, load_table(session, dataset), dataset.created_at)
