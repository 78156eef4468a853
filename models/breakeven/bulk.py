"""A table of records in, a table of results out."""

import io
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from breakeven.decider import Decider, Result
from breakeven.decision.choice import ACTION, BY_CLASS, THRESHOLD
from breakeven.errors import Fault, InvalidInput, pointer, shown
from breakeven.scorer.encode import EncodedTable, encode_table
from breakeven.scorer.records import MAX_FAULTS, invalid_records
from breakeven.scorer.values import UNSEEN, unseen_warning
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.table import column_named

TableFormat = Literal["csv", "arrow", "parquet"]

_CHUNK_CELLS = 2**16  # stays in the processor's cache between being gathered and being scored
_STARTS_FORMULA = r"^\s*[=@]|^[\t\r]|^\s*[-+].*[^0-9.,eE+-]|^\s*[-+].*[0-9.][-+]"


def decide_table(
    decider: Decider, table: RawTable, options: ReadOptions, *, keep: Sequence[str] = (), report_errors: bool = False
) -> pl.DataFrame:
    """A row for each row, in order. With `report_errors`, a bad row has an `error` and no other result."""
    kept = {(name := column_named(asked, table.columns, at="/keep")): table.columns[name] for asked in keep}
    encoded = encode_table(table, decider.readers, options, absent_is_missing=decider.rule.absent_is_missing)
    faults = _faults(decider, encoded, most=table.rows if report_errors else MAX_FAULTS)
    if faults and not report_errors:
        raise invalid_records([faults[row] for row in sorted(faults)[:MAX_FAULTS]])
    step = max(_CHUNK_CELLS // len(decider.readers) // 256, 1) * 256
    starts = range(0, max(table.rows, 1), step)
    fields = np.concatenate([decider.decide(encoded.rows(start, start + step))[:BY_CLASS] for start in starts], axis=1)
    results = pl.DataFrame(dict(zip(Result.__struct_fields__, fields, strict=True))).with_columns(
        action=pl.Series(decider.rule.costs.actions).gather(fields[ACTION].astype(np.uint32)),
        threshold=pl.Series(fields[THRESHOLD], nan_to_null=True),
        warning=_warnings(decider, encoded, table.rows),
    )
    if report_errors:
        errors = _no_text(table.rows).scatter(list(faults), [fault.detail for fault in faults.values()])
        results = results.select(pl.when(errors.is_null()).then(pl.all()), error=errors)
    if clashes := [name for name in kept if name in results.columns]:
        raise InvalidInput(
            "invalid_input", f"The results have a column {shown(clashes[0])} too. Rename yours to keep it.", at="/keep"
        )
    return pl.DataFrame(kept | results.to_dict())


def write_table(frame: pl.DataFrame, kind: TableFormat) -> bytes:
    file = io.BytesIO()
    if kind == "arrow":
        frame.write_ipc_stream(file, compat_level=pl.CompatLevel.oldest())
    elif kind == "parquet":
        frame.write_parquet(file, compression="snappy", statistics=False)
    else:
        header = pl.DataFrame([_inert(pl.Series(frame.columns))]).transpose()
        header.write_csv(file, include_header=False)
        columns = {str(place): _inert(column.alias("")) for place, column in enumerate(frame.get_columns())}
        pl.DataFrame(columns).write_csv(file, include_header=False)
    return file.getvalue()


def _inert(column: pl.Series) -> pl.Series:
    """Puts a ' before text that a spreadsheet would run as a formula."""
    if column.dtype != pl.String or not (is_live := column.str.contains("(?s)" + _STARTS_FORMULA)).any():
        return column
    return ("'" + column).zip_with(is_live.fill_null(False), column)


def _no_text(rows: int) -> pl.Series:
    return pl.repeat(None, rows, dtype=pl.String, eager=True)


def _faults(decider: Decider, encoded: EncodedTable, *, most: int) -> dict[int, Fault]:
    """The first fault of each bad row."""
    faults: dict[int, Fault] = {}
    for place, bad in encoded.bad.items():
        feature = decider.readers[place].feature
        for row in np.flatnonzero(bad)[:most].tolist():
            detail = f"{encoded.why_bad(row, place, feature)} Correct it, or leave the cell empty for no value."
            faults.setdefault(row, Fault(pointer("records", row, feature.name), detail))
    return faults


def _warnings(decider: Decider, encoded: EncodedTable, rows: int) -> pl.Series:
    texts = [
        pl.when(pl.Series(unseen)).then(pl.lit(unseen_warning(reader.feature)))
        for reader, column in zip(decider.readers, encoded.columns, strict=True)
        if reader.feature.type == "category" and (unseen := column == UNSEEN).any()
    ]
    if not texts:
        return _no_text(rows)
    return pl.select(pl.concat_str(texts, separator=" ", ignore_nulls=True).replace("", None)).to_series()
