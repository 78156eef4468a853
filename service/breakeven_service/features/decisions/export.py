"""Exports stored decisions as a CSV or Parquet file."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import IO, Any

from breakeven._base.lazy_imports import pl
from breakeven.tables.dates import utc_time
from breakeven.tables.spelling import key_of
from breakeven.tables.write import write_frames
from breakeven_service.db.database import Database
from breakeven_service.features.decisions.log import DecisionChunk, DecisionLog, decided_between, wait_for_span
from breakeven_service.features.decisions.schemas import FileFormat, Span

_BLOCK_BYTES = 2**20


def export_decisions(database: Database, name: str, span: Span, file_format: FileFormat) -> Iterator[bytes]:
    """Writes the decisions of `span` to a file, and returns its bytes in blocks.

    The file is made on disk first, so that a slow reader holds no transaction and a failure is no short file.
    """
    wait_for_span(database, span)
    file = tempfile.TemporaryFile(prefix="breakeven-export-")  # noqa: SIM115 - `_read_and_close` closes it
    with database.read() as session:
        write_frames(_read_frames(DecisionLog(session, name), span), file_format, file)
    return _read_and_close(file)


def _read_and_close(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while block := file.read(_BLOCK_BYTES):
            yield block


def _read_frames(log: DecisionLog, span: Span) -> Iterator[pl.DataFrame]:
    classes = log.live.compiled_policy.classes
    yield pl.DataFrame(schema=_column_types(classes))  # so that a file with no decisions still has its columns
    since, until = span.seconds()
    for chunk in log.read_chunks(decided_between(since, until), with_records=True):
        yield _build_frame(chunk, classes)


def _column_types(classes: tuple[str, ...]) -> dict[str, Any]:
    """The file's columns in order, each with its Polars type."""
    return {
        "id": pl.String,
        "revision": pl.Int64,
        "decided_at": utc_time(),
        "action": pl.String,
        "planned_action": pl.String,
        "explored": pl.Boolean,
        "probability": pl.Float64,
        "model_probability": pl.Float64,
        "threshold": pl.Float64,
        "expected_cost": pl.Float64,
        "action_probability": pl.Float64,
        **{f"probabilities.{label}": pl.Float64 for label in classes},
        **{f"costs.{label}": pl.Float64 for label in classes},
        "outcome": pl.String,
        "outcome_at": utc_time(),
        "record": pl.String,
    }


def _build_frame(chunk: DecisionChunk, classes: tuple[str, ...]) -> pl.DataFrame:
    """One chunk's rows of the file. The `costs` columns are those of the action that was taken."""
    entries = chunk.entries
    action_names = pl.Series(chunk.draft.compiled_policy.costs.actions)
    values: dict[str, Any] = {
        "id": [row.id for row in chunk.rows],
        "revision": [row.revision for row in chunk.rows],
        "decided_at": chunk.decided_at,
        "action": action_names[entries.actions],
        "planned_action": action_names[entries.planned_actions],
        "explored": entries.explored,
        "probability": entries.probability,
        "model_probability": entries.model_probability,
        "threshold": entries.threshold,
        "expected_cost": entries.expected_cost,
        "action_probability": entries.action_probability,
        "outcome": [row.outcome for row in chunk.rows],
        "outcome_at": [row.outcome_at for row in chunk.rows],
        "record": [None if row.record is None else row.record.decode() for row in chunk.rows],
    }

    # The chunk's revision may order and spell the classes otherwise than the live one does.
    class_keys = [key_of(label) for label in chunk.draft.compiled_policy.classes]
    costs = entries.costs_of_taken_actions
    for label in classes:
        index = class_keys.index(key_of(label))
        values[f"probabilities.{label}"] = entries.class_probabilities[:, index]
        values[f"costs.{label}"] = costs[:, index]

    columns = {}
    for name, column_type in _column_types(classes).items():
        columns[name] = pl.Series(values[name], nan_to_null=True).cast(column_type)
    return pl.DataFrame(columns)
