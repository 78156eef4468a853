"""What is done with one part, on whichever thread or machine."""

from __future__ import annotations

import io
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.errors import Fault, InvalidInput, invalid_records, pointer
from breakeven.scoring.bulk.parts import Part
from breakeven.scoring.bulk.summary import Summary
from breakeven.scoring.table_records import TableRequest
from breakeven.tables.cells import Cells
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.spelling import key_of

if TYPE_CHECKING:
    from breakeven.scoring.local import LocalPolicy

INPUT_FILE, INPUT_ROW = "input_file", "input_row"


class DecidedPart(msgspec.Struct):
    """`results` and `rejects` are Arrow files, in which rows count from the part's first.

    `used` is that of `Cells`, as (column, aspect, value). `absent` are the fields that no sparse record named.
    """

    summary: Summary
    results: list[bytes] = []
    rejects: list[bytes] = []
    used: set[tuple[str, str, str]] = set()
    absent: set[str] = set()


@dataclass(frozen=True, kw_only=True)
class Task:
    """`on_error` is `fail`, `report` or `reject`."""

    policy: LocalPolicy
    options: ReadOptions
    keep: list[str]
    explain: bool
    on_error: str

    def needed(self) -> list[str]:
        return [*self.policy.fields, *(name for name in self.keep if name != "*")]

    def decide(self, part: Part, rows_before: int = 0) -> DecidedPart:
        """`rows_before` matters only to the numbers in an error."""
        decided = DecidedPart(Summary())
        for whole in part.tables(self.options):
            if whole.is_sparse:
                decided.absent = {name for name in self.needed() if find_column(name, whole.columns) is None}
                nulls = pl.repeat(None, whole.rows, dtype=pl.String, eager=True)
                whole = replace(whole, columns=whole.columns | dict.fromkeys(sorted(decided.absent), nulls))
            step = self.policy.explained_at_once if self.explain else max(whole.rows, 1)
            for start in range(0, max(whole.rows, 1), step):
                self._add(decided, whole.part(start, start + step), rows_before + decided.summary.rows)
            decided.summary.notes += whole.warnings
        return decided

    def votes(self, columns: list[str], part: Part) -> Counter[tuple[str, Any]]:
        """By each column's key and spelling: how many cells can be read that way."""
        votes: Counter[tuple[str, Any]] = Counter()
        types = {key_of(name): kind for name, kind in self.policy.fields.items()}
        for table in part.tables(self.options):
            for key in columns:
                if (name := find_column(key, table.columns)) and table.columns[name].dtype == pl.String:
                    found = Cells(table, self.options).votes(name, types[key])
                    votes.update({(key, spelling): count for spelling, count in found.items()})
        return votes

    def _add(self, decided: DecidedPart, table: RawTable, rows_before: int) -> None:
        options = replace(self.options, rows_before=rows_before)
        request = TableRequest(options=options, keep=self.keep, report_errors=True)
        batch = self.policy.table_batch(table, request, explain=self.explain)
        if batch.faults and self.on_error == "fail":
            row = min(batch.faults)
            where = batch.faults[row].pointer.split("/", 3)[3:]
            at = "/".join([pointer("records", rows_before + row), *where])
            raise invalid_records([Fault(at, batch.faults[row].detail)])
        results, first = batch.frame(), decided.summary.rows
        decided.used |= {(*key, value) for key, value in batch.used.items()}
        decided.summary.add(Summary.of(results))
        columns = results.to_dict() | {
            "revision": pl.repeat(self.policy.revision, table.rows, eager=True).cast(pl.Int64)
        }
        if self.on_error != "report":
            errors = columns.pop("error")
        if self.on_error == "reject":
            if taken := {INPUT_FILE, INPUT_ROW} & columns.keys():
                detail = f'The results have a column "{min(taken)}" too. Rename yours to keep it.'
                raise InvalidInput("invalid_input", detail, at="/keep")
            columns = {INPUT_ROW: pl.Series(np.arange(first, first + table.rows))} | columns
            if batch.faults:
                bad, is_good = errors.is_not_null().arg_true(), errors.is_null()
                decided.rejects.append(_packed(_rejected(table, bad, columns[INPUT_ROW], errors)))
                columns = {name: column.filter(is_good) for name, column in columns.items()}
        decided.results.append(_packed(columns))


def _rejected(table: RawTable, bad: pl.Series, numbers: pl.Series, errors: pl.Series) -> dict[str, pl.Series]:
    """With their cells as text, so that they can be corrected and scored again."""
    columns = {INPUT_ROW: numbers[bad], "error": errors[bad]}
    some = replace(table, columns={name: column[bad] for name, column in table.columns.items()})
    for name, column in some.columns.items():
        if column.dtype != pl.Binary:
            title = f"input.{name}" if name in (INPUT_FILE, INPUT_ROW, "error") else name
            columns[title] = Cells(some, ReadOptions()).text(name)
    return columns


def _packed(columns: dict[str, pl.Series]) -> bytes:
    pl.DataFrame(columns).write_ipc(file := io.BytesIO())
    return file.getvalue()
