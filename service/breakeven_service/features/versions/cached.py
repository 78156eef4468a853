"""The scorers, columns and samples that were used last, so that a run of previews loads each once."""

from collections.abc import Collection

from sqlalchemy.orm import Session

from breakeven.evaluation.selection import SelectedRows
from breakeven.model.scorer import Scorer
from breakeven.tables.raw import find_column
from breakeven.tables.table import Table
from breakeven_service.core.settings import MEGABYTE
from breakeven_service.db.models import DatasetRow, VersionRow
from breakeven_service.features.datasets.operations import column_names, load_table
from breakeven_service.features.versions.lru_cache import LruCache
from breakeven_service.features.versions.operations import load_model

_VECTORS_IN_SAMPLE = 5  # at most, each as large as the row numbers

cache = LruCache(max_bytes=32 * MEGABYTE)


def load_scorer(session: Session, version: VersionRow) -> Scorer:
    return cache.get(
        version.digest, load=lambda: Scorer(load_model(session, version)), size_of=lambda scorer: scorer.size_bytes
    )


def load_present_columns(session: Session, dataset: DatasetRow | None, names: Collection[str | None]) -> Table:
    """Those of these columns that the dataset has, however they are spelled."""
    present = [] if dataset is None else column_names(dataset)
    columns = frozenset(column for name in names if name and (column := find_column(name, present)))
    if dataset is None or not columns:
        return Table({})
    return cache.get(
        (dataset.blob_id, columns),
        load=lambda: load_table(session, dataset, only=columns),
        size_of=lambda table: sum(column.estimated_size() for column in table.columns.values()),
    )


def selected_rows_bytes(rows: SelectedRows) -> int:
    return sum(sample.logits.nbytes + _VECTORS_IN_SAMPLE * sample.rows.nbytes for sample in rows.samples)
