"""A table of records in, a table of results out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.lazy_imports import pl
from breakeven.decision.choice import ACTION
from breakeven.decision_log.entries import tell_apart
from breakeven.decision_log.ids import id_fault, id_of
from breakeven.errors import MAX_FAULTS, Fault, InvalidInput, invalid_records, pointer, quote
from breakeven.model.encode import encode_table
from breakeven.model.explain import Explainer
from breakeven.scoring.batch import Identity, LogAnnotations, Result
from breakeven.scoring.pipeline import Decider
from breakeven.tables.cells import Cells
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable, find_column
from breakeven.tables.table import column_named
from breakeven.tables.write import TableFormat, check_fits, write_table

_CHUNK_CELLS = 2**16  # stays in the processor's cache between being gathered and being scored
_GAP = "An empty row above this one was left out."
_MARKS = ("id", "explored", "replayed", "stored", "revision")


@dataclass(frozen=True, kw_only=True)
class TableRequest:
    """With `report_errors`, a bad row has an `error` and no other result. `keep` are columns to carry through.

    `keep=["*"]` is all of them, unless one has that name.
    """

    options: ReadOptions
    format: TableFormat = "arrow"
    keep: Sequence[str] = ()
    report_errors: bool = False


class TableBatch:
    """A `Batch` whose answer has a row for each row of `table`, in order."""

    def __init__(
        self,
        decider: Decider,
        table: RawTable,
        request: TableRequest,
        explainer: Explainer | None = None,
        identity: Identity | None = None,
    ) -> None:
        self._decider, self._table, self._request = decider, table, request
        self._explainer, self._identity = explainer, identity
        self._kept = self._kept_columns()
        check_fits(table.rows, request.format)
        if explainer is not None:
            decider.check_explainable(table.rows)
        absent_is_missing = decider.rule.absent_is_missing
        self._encoded = encode_table(table, decider.readers, request.options, absent_is_missing=absent_is_missing)
        self.used = self._encoded.used
        self.faults = {row: Fault(pointer("records", row), detail) for row, detail in table.faults.items()}
        self._most_faults = table.rows if request.report_errors else MAX_FAULTS
        self._note_bad_cells()
        self._ids = [] if identity is None else table_ids(table, identity.names, self.faults, most=self._most_faults)
        self.logits, self.fields = self._decided()
        if self.faults and not request.report_errors:
            raise invalid_records([self.faults[row] for row in sorted(self.faults)[:MAX_FAULTS]])
        self._good: slice | Ints = slice(None)
        if self.faults:
            self._good = np.delete(np.arange(table.rows), list(self.faults))
            self.logits, self.fields = self.logits[self._good], self.fields.take(self._good, axis=1)
        self._unseen = {
            place: unseen
            for place, reader in enumerate(decider.readers)
            if reader.feature.type == "category"
            and decider.unseen_warning(place)
            and (unseen := self._encoded.columns[place][self._good] < 0).any()
        }

    def rows(self) -> Floats:
        return self._encoded.rows()[self._good]

    def rows_to_compare(self, decider: Decider, places: Sequence[int] | None = None) -> Floats:
        numbers = np.arange(self._table.rows)[self._good][slice(None) if places is None else places]
        table, options = self._table, self._request.options
        encoded = self._encoded
        if decider is not self._decider:
            encoded = encode_table(table, decider.readers, options, absent_is_missing=True)
        rows = np.stack([column[numbers] for column in encoded.columns], axis=1)
        for place, bad in encoded.bad.items():
            rows[bad[numbers], place] = np.inf
        text = cache(lambda name: Cells(table, options).text(find_column(name, table.columns) or name))
        return tell_apart(rows, decider.readers, lambda row, name: text(name)[int(numbers[row])])

    def unseen_counts(self) -> dict[int, int]:
        return {
            place: int(unseen.sum())
            for place, unseen in self._unseen.items()
            if place < len(self._decider.scorer.features)
        }

    def identified(self) -> tuple[list[str], Sequence[bytes | None]]:
        ids = [each for row, each in enumerate(self._ids) if row not in self.faults]
        if self._identity is None or not self._identity.keeps_records or not ids:
            return ids, [None] * len(ids)
        # As they were read, because the options that settled their spelling are not kept.
        cells = Cells(self._table, self._request.options)
        columns = {name: column for name, column in self._table.columns.items() if column.dtype != pl.Binary}
        for reader, values in zip(self._decider.readers, self._encoded.columns, strict=True):
            if (name := find_column(reader.feature.name, columns)) and name not in self._identity.names:
                del columns[name]
                kind = reader.feature.type
                read = (
                    cells.times(name).values
                    if kind == "datetime"
                    else cells.text(name).set(pl.Series(np.isnan(values)), None)
                )
                columns[reader.feature.name] = pl.Series(values, nan_to_null=True) if kind == "number" else read
        return ids, pl.DataFrame(columns)[self._good].write_ndjson().encode().splitlines()

    def number_of(self, place: int) -> int:
        return place if isinstance(self._good, slice) else int(self._good[place])

    def answer(self, marks: LogAnnotations | None = None) -> bytes:
        return write_table(self.frame(marks), self._request.format)

    def frame(self, marks: LogAnnotations | None = None) -> pl.DataFrame:
        results = self._results()
        results = results if marks is None else _marked(results, marks)
        if self._request.report_errors:
            places = np.full(self._table.rows, np.nan)
            places[self._good] = np.arange(len(results))
            errors = _no_text(len(places)).scatter(list(self.faults), [each.detail for each in self.faults.values()])
            results = results.select(pl.all().gather(pl.Series(places, nan_to_null=True).cast(pl.UInt32)), error=errors)
        return pl.DataFrame(self._kept | {name: results[name] for name in results.columns if name not in self._kept})

    def _kept_columns(self) -> dict[str, pl.Series]:
        """Checked first, so that nothing is remembered of a request that cannot be answered."""
        taken = {*Result.__struct_fields__, "warning"} | ({"error"} if self._request.report_errors else set())
        taken |= ({"reasons"} if self._explainer else set()) | (set(_MARKS) if self._identity else set())
        if self._identity is not None and self._identity.names == ("id",):
            taken.remove("id")
        kept, names = {}, self._table.columns
        keeps_all = list(self._request.keep) == ["*"] and "*" not in names
        for name in names if keeps_all else (column_named(asked, names, at="/keep") for asked in self._request.keep):
            if name in taken or name.startswith(("probabilities.", "expected_costs.")):
                detail = f"The results have a column {quote(name)} too. Rename yours to keep it."
                raise InvalidInput("invalid_input", detail, at="/keep")
            kept[name] = self._table.columns[name]
            if self._request.format in ("csv", "tsv", "xlsx") or kept[name].dtype == pl.Binary:
                text = Cells(self._table, self._request.options).text(name)  # which refuses what cannot be written
                kept[name] = kept[name] if kept[name].dtype == pl.String else text
        return kept

    def _note_bad_cells(self) -> None:
        for place, bad in self._encoded.bad.items():
            feature = self._decider.readers[place].feature
            for row in np.flatnonzero(bad)[: self._most_faults].tolist():
                detail = (
                    f"{self._encoded.why_bad(row, place, feature)} Correct it, or leave the cell empty for no value."
                )
                self.faults.setdefault(row, Fault(pointer("records", row, feature.name), detail))

    def _decided(self) -> tuple[Floats, Floats]:
        decider, logits, fields = self._decider, [], []
        step = max(_CHUNK_CELLS // len(decider.readers) // 256, 1) * 256
        for start in range(0, max(self._table.rows, 1), step):
            rows = self._encoded.rows(start, start + step)
            logits.append(decider.scorer.logits(rows))
            fields.append(decider.chooser.choose(logits[-1], rows))
            if not decider.chooser.has_fixed_costs and (
                self._request.report_errors or len(self.faults) < 2 * MAX_FAULTS
            ):
                for row, fault in decider.cost_faults(rows, fields[-1], first=start, most=self._most_faults).items():
                    self.faults.setdefault(row, fault)
        return np.concatenate(logits), np.concatenate(fields, axis=1)

    def _results(self) -> pl.DataFrame:
        decider, fields = self._decider, self.fields
        columns: dict[str, Any] = dict(zip(Result.__struct_fields__, fields, strict=False))
        columns["action"] = pl.Series(decider.rule.costs.actions).gather(fields[ACTION].astype(np.uint32))
        for key, by_name in decider.by_name(fields, explain=self._explainer is not None).items():
            columns |= {f"{key}.{name}": values for name, values in by_name.items()}
        if self._explainer is not None:
            reasons = self._explainer.reasons(self.rows())
            texts = ["; ".join(map(str, row)) for row in reasons]
            columns["reasons"] = pl.Series(texts, dtype=pl.String)
        columns["warning"] = _no_text(len(self.logits))
        rows_by_warning = {decider.unseen_warning(place): unseen for place, unseen in self._unseen.items()}
        if self._table.gaps:
            rows_by_warning[_GAP] = np.isin(np.arange(self._table.rows), self._table.gaps)[self._good]
        if rows_by_warning:
            warnings = (pl.when(pl.Series(rows)).then(pl.lit(text)) for text, rows in rows_by_warning.items())
            columns["warning"] = pl.select(
                pl.concat_str(warnings, separator=" ", ignore_nulls=True).replace("", None)
            ).to_series()
        return pl.DataFrame(columns, nan_to_null=True)


def table_ids(table: RawTable, names: Sequence[str], faults: dict[int, Fault], *, most: int) -> list[str]:
    """Each row's id. Up to `most` rows that have none are added to `faults`."""
    columns = []
    for name in names:
        if (found := find_column(name, table.columns)) is None:
            raise InvalidInput(
                "absent_id", f"The table has no column {quote(name)}, which identifies a decision. Add it."
            )
        cells = table.columns[found]
        values = cells.to_list() if cells.dtype.is_float() else Cells(table, ReadOptions()).text(found).to_list()
        columns.append(values)
    ids = [id_of(values) or "" for values in zip(*columns, strict=True)]
    for row in [row for row, each in enumerate(ids) if not each][:most]:
        faults.setdefault(row, id_fault(names, [column[row] for column in columns], row))
    return ids


def _no_text(rows: int) -> pl.Series:
    return pl.repeat(None, rows, dtype=pl.String, eager=True)


def _marked(results: pl.DataFrame, marks: LogAnnotations) -> pl.DataFrame:
    """A replayed row has the first decision's values, and nulls where that has none."""
    replayed = np.zeros(len(results), bool)
    replayed[places := list(marks.replays)] = True
    columns = results.to_dict() | {
        "explored": pl.Series(marks.explored, dtype=pl.Boolean),
        "revision": pl.repeat(None, len(results), dtype=pl.Int64, eager=True),
    }
    for name in columns.keys() - {"warning"} if places else ():
        key, _, part = name.partition(".")
        values = [each.get(key, {}).get(part) if part else each.get(key) for each in marks.replays.values()]
        columns[name] = columns[name].clone().scatter(places, pl.Series(values, dtype=columns[name].dtype))
    own = {
        "id": pl.Series(marks.ids, dtype=pl.String),
        "replayed": replayed,
        "stored": np.full(len(results), marks.stored),
    }
    return pl.DataFrame(columns | own)
