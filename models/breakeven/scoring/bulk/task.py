"""What is done with one part, on whichever thread or machine."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import msgspec
import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.errors import Fault, InvalidInput, pointer
from breakeven.scoring.bad_rows import ERROR_COLUMN
from breakeven.scoring.bulk.parts import ColumnSelection, Part
from breakeven.scoring.bulk.spellings import Candidate, SpellingUsed, count_votes
from breakeven.scoring.bulk.summary import Summary
from breakeven.scoring.interface import REVISION_COLUMN
from breakeven.scoring.kept_columns import title_of
from breakeven.scoring.results.assembly import null_text
from breakeven.scoring.table_records import TableBatch, TableRequest
from breakeven.tables.cells import Cells
from breakeven.tables.nested_columns import lies_in_null_object
from breakeven.tables.nesting import fields_of
from breakeven.tables.options import ColumnType, ReadOptions
from breakeven.tables.raw import RawTable, find_column, invalid_rows
from breakeven.tables.spelling import key_of

# With rejects, these columns say where in the input a result or a bad row came from.
INPUT_FILE = "input_file"
INPUT_ROW = "input_row"


class BulkPolicy(Protocol):
    """What scoring files needs of a policy, which must be picklable too. `LocalPolicy` is one."""

    revision: int
    absent_is_missing: bool
    optional_fields: set[str]
    max_explained_records: int

    @property
    def fields(self) -> Mapping[str, ColumnType]:
        """The type of each field that it reads."""

    def table_batch(self, table: RawTable, request: TableRequest, *, explain: bool) -> TableBatch:
        """Decides a table."""

    def to_bytes(self) -> bytes:
        """The policy's file, by which a resumed run tells whether it has changed."""


class DecidedPart(msgspec.Struct):
    """What came of one part. `results` and `rejects` are Arrow files, in which rows count from the part's first."""

    summary: Summary
    results: list[bytes] = []
    rejects: list[bytes] = []
    spellings_used: set[SpellingUsed] = msgspec.field(default_factory=set, name="used")
    # In a format whose records each name their own fields: the needed ones that no record of this part named.
    absent_fields: set[str] = msgspec.field(default_factory=set, name="absent")


@dataclass(frozen=True, kw_only=True)
class Task:
    """A policy, and the options with which to score each part. `on_error` is `fail`, `report` or `reject`."""

    policy: BulkPolicy
    options: ReadOptions
    keep: list[str]
    explain: bool
    on_error: str
    writes_workbook: bool = False  # whose kept cells each have a type of their own

    def column_selection(self) -> ColumnSelection | None:
        """The columns to read, or None for all."""
        if "*" in self.keep:
            return None
        return ColumnSelection(self._needed_columns(), kept_count=len(self.keep))

    def decide(self, part: Part, rows_before: int = 0) -> DecidedPart:
        """Decides a part. `rows_before` is where it starts in its file, and matters only to the numbers in an error."""
        decided = DecidedPart(Summary())
        for table in part.tables(self.options):
            if table.is_sparse:  # a field that this part lacks may be in another, so only the run can refuse it
                absent = {name for name in self._needed_columns() if find_column(name, table.columns) is None}
                absent = {name for name in absent if not fields_of(name, table.columns)}  # an object is there
                null_fields = {name for name in absent if lies_in_null_object(name, table, unread_columns=[])}
                decided.absent_fields = absent - null_fields
                table = replace(table, columns=table.columns | dict.fromkeys(sorted(absent), null_text(table.rows)))
            row_count = max(table.rows, 1)  # an empty table is one empty chunk
            chunk_rows = self.policy.max_explained_records if self.explain else row_count
            for start in range(0, row_count, chunk_rows):
                self._decide_chunk(table.part(start, start + chunk_rows), decided, rows_before + decided.summary.rows)
            decided.summary.notes += [warning.detail for warning in table.warnings]
        return decided

    def count_votes(self, column_keys: list[str], part: Part) -> Counter[Candidate]:
        """For each way to read these columns: how many of the part's cells can be read that way."""
        types = {key_of(name): field_type for name, field_type in self.policy.fields.items()}
        return count_votes(part.tables(self.options), {key: types[key] for key in column_keys}, self.options)

    def _needed_columns(self) -> list[str]:
        kept = [name for name in self.keep if name != "*"]
        return [*self.policy.fields, *kept]

    def _decide_chunk(self, table: RawTable, decided: DecidedPart, rows_before: int) -> None:
        """Decides a table, and adds what comes of it to `decided`."""
        table = table.after_rows(rows_before)
        reserved_names = (INPUT_FILE, INPUT_ROW) if self.on_error == "reject" else ()
        request = TableRequest(
            format="xlsx" if self.writes_workbook else "arrow",
            options=self.options,
            keep=self.keep,
            report_errors=True,
            reserved_names=reserved_names,
        )
        batch = self.policy.table_batch(table, request, explain=self.explain)
        if batch.faults and self.on_error == "fail":
            raise _first_fault_as_error(table, batch.faults, rows_before)

        results = batch.frame()
        first_row = decided.summary.rows
        decided.summary.add(Summary.from_results(results))
        for (column_key, aspect), value in batch.spellings_used.items():
            decided.spellings_used.add(SpellingUsed(column_key, aspect, value))

        columns = results.to_dict()
        columns[REVISION_COLUMN] = pl.repeat(self.policy.revision, table.rows, eager=True).cast(pl.Int64)
        errors = columns[ERROR_COLUMN]
        if self.on_error != "report":
            del columns[ERROR_COLUMN]
        if self.on_error == "reject":
            row_numbers = pl.Series(np.arange(first_row, first_row + table.rows))
            columns = {INPUT_ROW: row_numbers} | columns
            if batch.faults:
                decided.rejects.append(_to_arrow_file(_build_rejects(table, row_numbers, errors)))
                is_good = errors.is_null()
                columns = {name: column.filter(is_good) for name, column in columns.items()}
        decided.results.append(_to_arrow_file(columns))


def _first_fault_as_error(table: RawTable, faults: dict[int, Fault], rows_before: int) -> InvalidInput:
    """The error for a chunk's first bad row, with the row's number in its file."""
    row = min(faults)
    fault = faults[row]
    field_pointer = fault.pointer.removeprefix(pointer("records", row))  # empty if the whole row is at fault
    return invalid_rows(table, {row: Fault(pointer("records", rows_before + row) + field_pointer, fault.detail)})


def _build_rejects(table: RawTable, row_numbers: pl.Series, errors: pl.Series) -> dict[str, pl.Series]:
    """The rows that have an error, with their cells as text, so that they can be corrected and scored again."""
    bad_rows = errors.is_not_null().arg_true()
    details = [table.locate(row, detail) for row, detail in zip(bad_rows, errors[bad_rows], strict=True)]
    rejects = {INPUT_ROW: row_numbers[bad_rows], ERROR_COLUMN: pl.Series(details, dtype=pl.String)}
    bad_table = replace(table, columns={name: column[bad_rows] for name, column in table.columns.items()})
    for name, column in bad_table.columns.items():
        if column.dtype != pl.Binary:
            title = title_of(name, table, (INPUT_FILE, INPUT_ROW, ERROR_COLUMN).__contains__)
            rejects[title] = Cells(bad_table, ReadOptions()).text(name)
    return rejects


def _to_arrow_file(columns: dict[str, pl.Series]) -> bytes:
    file = io.BytesIO()
    pl.DataFrame(columns).write_ipc(file)
    return file.getvalue()
