"""A table of records in, a table of results out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from breakeven._base.arrays import Flags, Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.decision_log.entries import distinguish_values
from breakeven.decision_log.ids import build_id, id_fault
from breakeven.errors import MAX_FAULTS, Fault, InvalidInput, TooLarge, pointer, quote
from breakeven.model.encode import cells_for, encode_table
from breakeven.model.explain import Explainer
from breakeven.scoring.bad_rows import ERROR_COLUMN, insert_bad_rows, warn_of_gaps
from breakeven.scoring.batch import ID_REUSED_REMEDY, Batch, IdentifiedRecords, LogSettings
from breakeven.scoring.history_doubts import history_doubts_by_row
from breakeven.scoring.interface import REVISION_COLUMN
from breakeven.scoring.kept_columns import kept_column, names_to_keep, title_of
from breakeven.scoring.pipeline import Decider
from breakeven.scoring.results.assembly import assemble_frame, null_text
from breakeven.scoring.results.doubts import doubts_by_row
from breakeven.scoring.results.fields import layout_of
from breakeven.scoring.results.sizes import check_repeated_text, json_bytes
from breakeven.scoring.results.unseen import unseen_effects, warnings_by_record
from breakeven.tables.cells import Cells
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column, invalid_rows
from breakeven.tables.sheet_errors import find_failed_cells, without_failed_cells
from breakeven.tables.write import TableFormat, check_fits, write_table

_CHUNK_CELLS = 2**16  # a chunk stays in the processor's cache between being gathered and being scored
_CHUNK_ROW_MULTIPLE = 256


@dataclass(frozen=True, kw_only=True)
class TableRequest:
    """How to read a table, and how to answer it.

    `keep` names the columns to carry through to the results. `["*"]` is all of them, unless one has that name.
    With `report_errors`, a bad row gets an `error` and no other result. Without, it fails the request.
    `reserved_names` are those of columns that the caller will add to the results.
    """

    options: ReadOptions
    format: TableFormat = "arrow"
    keep: Sequence[str] = ()
    report_errors: bool = False
    max_bad_rows: int | None = None  # how many `report_errors` reports, before it refuses the table
    reserved_names: Sequence[str] = ()


class TableBatch(Batch):
    """A batch from a table. Its answer has a row for each of the table's, in order.

    `faults` says, by row number, why a row has no decision. `spellings_used` is `Cells.used`: the decimal marks, date
    orders and units in which the columns were found to be written.
    """

    def __init__(
        self,
        decider: Decider,
        table: RawTable,
        request: TableRequest,
        explainer: Explainer | None = None,
        log_settings: LogSettings | None = None,
    ) -> None:
        self.decider = decider
        self.explainer = explainer
        self.log_settings = log_settings
        self.request = request
        self.reports_errors = request.report_errors
        self._table = table

        # These checks come first, so that nothing is logged of a request that cannot be answered.
        self._kept_columns = self._read_kept_columns()
        check_fits(table.rows, request.format)
        if explainer is not None:
            decider.check_explainable(table.rows)

        absent_is_missing = decider.compiled_policy.absent_is_missing
        self._encoded = encode_table(table, decider.readers, request.options, absent_is_missing=absent_is_missing)
        self.spellings_used = self._encoded.used
        max_bad_rows = table.rows if request.max_bad_rows is None else request.max_bad_rows
        self._fault_limit = max_bad_rows + 1 if request.report_errors else MAX_FAULTS
        self.faults = self._find_unreadable_rows()
        self._ids = []
        if log_settings is not None:
            self._ids = read_table_ids(table, log_settings.id_fields, self.faults, fault_limit=self._fault_limit)
        if decider.history is None:
            self._decide_in_chunks()
        else:
            faults = decider.find_faults_before_history(
                self._encoded.rows(), limit=self._fault_limit + len(self.faults)
            )
            self.faults = faults | self.faults
        if self.faults and not request.report_errors:
            raise invalid_rows(table, self.faults)
        if len(self.faults) > max_bad_rows:
            raise _too_many_bad_rows(self.faults, max_bad_rows)

        self._good_rows: slice | Ints = slice(None)  # a slice copies nothing, in the usual case of no bad row
        if self.faults:
            self._good_rows = np.delete(np.arange(table.rows), list(self.faults))
            if decider.history is None:
                self.logits = self.logits[self._good_rows]
                self.decisions = self.decisions.take(self._good_rows, axis=1)
        self._unseen_masks = self._find_unseen()
        self.has_unseen = len(self._unseen_masks) > 0

    def rows(self) -> Floats:
        return self._encoded.rows()[self._good_rows]

    def rows_to_fingerprint(self, decider: Decider, indices: Sequence[int] | None = None) -> Floats:
        table = self._table
        options = self.request.options
        row_numbers = np.arange(table.rows)[self._good_rows]
        if indices is not None:
            row_numbers = row_numbers[indices]
        encoded = self._encoded
        if decider is not self.decider:
            encoded = encode_table(table, decider.readers, options, absent_is_missing=True)
        rows = np.stack([column[row_numbers] for column in encoded.columns], axis=1)
        for reader_index, is_bad in encoded.bad.items():
            rows[is_bad[row_numbers], reader_index] = np.inf

        @cache
        def column_text(name: str) -> pl.Series:
            return Cells(table, options).text(find_column(name, table.columns) or name)

        return distinguish_values(rows, decider.readers, lambda row, name: column_text(name)[int(row_numbers[row])])

    def values_sent(self, name: str, records: slice) -> Sequence[object]:
        row_numbers = np.arange(self._table.rows)[self._good_rows][records]
        column = find_column(name, self._table.columns)
        if column is None:
            return [None] * len(row_numbers)
        return Cells(self._table, self.request.options).text(column).gather(row_numbers).to_list()

    def identify(self) -> IdentifiedRecords:
        assert self.log_settings is not None
        ids = [decision_id for row, decision_id in enumerate(self._ids) if row not in self.faults]
        if not self.log_settings.keeps_records or not ids:
            return IdentifiedRecords(ids, [None] * len(ids))
        records = self._records_as_read(self.log_settings.id_fields)[self._good_rows]
        return IdentifiedRecords(ids, records.write_ndjson().encode().splitlines())

    def unseen_counts(self) -> dict[int, int]:
        return {reader_index: int(mask.sum()) for reader_index, mask in self._unseen_masks.items()}

    def locate(self, index: int, detail: str) -> str:
        return self._table.locate(self.record_number(index), detail)

    def record_number(self, index: int) -> int:
        if isinstance(self._good_rows, slice):
            return index
        return int(self._good_rows[index])

    def check_size(self) -> None:
        """Refuses the batch if its answer, or the records that the log would keep, would repeat too much text."""
        table = self._table
        is_json = self.request.format in ("json", "jsonl")
        repeated_names = list(self._kept_columns) if is_json else []
        if self.log_settings is not None and self.log_settings.keeps_records:
            repeated_names += table.columns
        more_bytes = table.rows * json_bytes(repeated_names)
        for sentence, mask in self._warnings().items():
            more_bytes += len(sentence.encode()) * int(np.count_nonzero(mask))
        check_repeated_text(
            self, records=table.rows, columns=len(table.columns), names_its_keys=is_json, more_bytes=more_bytes
        )

    def answer(self) -> bytes:
        """The body of the answer, in the request's format."""
        return write_table(self.frame(), self.request.format)

    def frame(self) -> pl.DataFrame:
        """The kept columns, then the results."""
        results = assemble_frame(self, self._warnings())
        if self.request.report_errors:
            results = self._insert_bad_rows(results)
        results = warn_of_gaps(results, self._table.gaps)
        result_columns = {name: results[name] for name in results.columns if name not in self._kept_columns}
        return pl.DataFrame(self._kept_columns | result_columns)

    def _warnings(self) -> dict[str, Flags]:
        """Each warning, with the mask of the decided records that it is for."""
        warnings = warnings_by_record(self.decider, self._unseen_masks)
        for sentence, mask in doubts_by_row(self.decider, self._encoded).items():
            warnings[sentence] = mask[self._good_rows]
        return warnings | history_doubts_by_row(self.history_doubts)

    def _read_kept_columns(self) -> dict[str, pl.Series]:
        """The input columns to carry through, by their names among the results."""
        table = self._table
        request = self.request
        return {
            title_of(name, table, self._is_reserved): kept_column(table, name, request.options, request.format)
            for name in names_to_keep(table, request.keep)
        }

    def _is_reserved(self, name: str) -> bool:
        """Whether the results need this column name for themselves."""
        if name == ERROR_COLUMN:
            return self.request.report_errors
        if name == "id" and self.log_settings is not None and self.log_settings.id_fields == ("id",):
            return False  # the input's column says the same as the result's
        return name == REVISION_COLUMN or name in self.request.reserved_names or layout_of(self).reserves(name)

    def _find_unreadable_rows(self) -> dict[int, Fault]:
        """By row number, the first thing wrong with each row that is malformed or has a bad cell."""
        faults = {row: Fault(pointer("records", row), detail) for row, detail in self._table.faults.items()}
        if self._table.sheet_columns:
            cells = cells_for(self._table, self.decider.readers, self.request.options)
            faults = find_failed_cells(cells, (reader.feature.name for reader in self.decider.readers)) | faults
        first_bad_readers = np.full(self._table.rows if self._encoded.bad else 0, -1, np.int32)
        for reader_index, is_bad in reversed(self._encoded.bad.items()):
            first_bad_readers[is_bad] = reader_index
        for row in np.flatnonzero(first_bad_readers >= 0)[: self._fault_limit].tolist():
            reader_index = int(first_bad_readers[row])
            feature = self.decider.readers[reader_index].feature
            cause = self._encoded.describe_bad_cell(row, reader_index, feature)
            detail = f"{cause} Correct it, or leave the cell empty for no value."
            faults.setdefault(row, Fault(pointer("records", row, feature.name), detail))
        return faults

    def _decide_in_chunks(self) -> None:
        """Decides every row, bad ones too, and adds to `faults` those whose costs have no value."""
        decider = self.decider
        chunk_rows = max(_CHUNK_CELLS // len(decider.readers) // _CHUNK_ROW_MULTIPLE, 1) * _CHUNK_ROW_MULTIPLE
        logit_chunks = []
        decision_chunks = []
        for start in range(0, max(self._table.rows, 1), chunk_rows):  # an empty table is one empty chunk
            rows = self._encoded.rows(start, start + chunk_rows)
            logits = decider.scorer.logits(rows)
            decisions = decider.chooser.choose(logits, rows)
            logit_chunks.append(logits)
            decision_chunks.append(decisions)
            wants_more_faults = len(self.faults) < 2 * self._fault_limit
            if wants_more_faults and not decider.chooser.has_fixed_costs:
                cost_faults = decider.find_cost_faults(rows, decisions, first_record=start, limit=self._fault_limit)
                for row, fault in cost_faults.items():
                    self.faults.setdefault(row, fault)
        self.logits = np.concatenate(logit_chunks)
        self.decisions = np.concatenate(decision_chunks, axis=1)

    def _find_unseen(self) -> dict[int, Flags]:
        """By reader index, where it matters: a mask of the decided records that have an unseen category."""
        masks = {}
        for reader_index, reader in enumerate(self.decider.readers):
            feature = reader.feature
            if feature.type == "category" and not feature.hashed and unseen_effects(self.decider, reader_index):
                is_unseen = self._encoded.columns[reader_index][self._good_rows] < 0
                if is_unseen.any():
                    masks[reader_index] = is_unseen
        return masks

    def _records_as_read(self, id_fields: Sequence[str]) -> pl.DataFrame:
        """The table for the log to keep, with the policy's fields as they were read.

        Their cells would not do, because the options that settled how they are spelled are not kept.
        """
        cells = cells_for(self._table, self.decider.readers, self.request.options)
        columns = {name: column for name, column in self._table.columns.items() if column.dtype != pl.Binary}
        done = set()  # several readers may read one column of text
        for reader, values in zip(self.decider.readers, self._encoded.columns, strict=True):
            feature = reader.feature
            name = find_column(feature.name, columns)
            if not name or name in id_fields or feature.name in done:
                continue
            done.add(feature.name)
            del columns[name]
            if feature.type == "number":
                columns[feature.name] = pl.Series(values, nan_to_null=True)
            elif feature.type == "datetime":
                columns[feature.name] = cells.times(name).values
            else:
                is_missing = pl.Series(np.isnan(values))
                columns[feature.name] = cells.text(name).set(is_missing, None)
        return pl.DataFrame(columns)

    def _insert_bad_rows(self, results: pl.DataFrame) -> pl.DataFrame:
        """Adds a row of nulls for each bad row, and the column that says what is wrong with it."""
        errors = {row: fault.detail for row, fault in self.faults.items()}
        for index in self.annotations.reused:
            decision_id = quote(self.annotations.ids[index])
            errors[self.record_number(index)] = (
                f"The id {decision_id} has a decision on other values. {ID_REUSED_REMEDY}"
            )
        if self.annotations.reused:
            results = results.filter(~np.isin(np.arange(len(results)), list(self.annotations.reused)))
        return insert_bad_rows(results.with_columns(null_text(len(results)).alias(ERROR_COLUMN)), errors)


def _too_many_bad_rows(faults: dict[int, Fault], limit: int) -> TooLarge:
    return TooLarge(
        "too_many_bad_rows",
        f"Over {limit:,} rows are bad, which is more than one answer reports. The first: {faults[min(faults)].detail}",
        remedy="Correct them, or send fewer rows at once.",
        parts={"limit": limit},
    )


def read_table_ids(table: RawTable, names: Sequence[str], faults: dict[int, Fault], *, fault_limit: int) -> list[str]:
    """Each row's decision id, made of the columns `names`, or "" if it has none.

    The first `fault_limit` rows that have none are added to `faults`.
    """
    columns = [_read_id_column(table, name) for name in names]
    ids = [build_id(values) or "" for values in zip(*columns, strict=True)]
    rows_without_id = [row for row, decision_id in enumerate(ids) if not decision_id]
    for row in rows_without_id[:fault_limit]:
        values = [column[row] for column in columns]
        faults.setdefault(row, id_fault(names, values, row))
    return ids


def _read_id_column(table: RawTable, name: str) -> list[object]:
    """The column's values as text. Floats stay floats, so that one that may have been rounded can be refused."""
    column_name = find_column(name, table.columns)
    if column_name is None:
        raise InvalidInput(
            "absent_id",
            f"The table has no column {quote(name)}, which identifies a decision.",
            remedy="Add it.",
            parts={"column": name[:200]},
        )
    column = without_failed_cells(table, column_name)
    if column.dtype.is_float():
        return column.to_list()
    return Cells(replace(table, columns={column_name: column}), ReadOptions()).text(column_name).to_list()
