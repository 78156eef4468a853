"""A table of records in, a table of results out."""

import io
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl

from breakeven.arrays import Floats
from breakeven.decider import Decider, Result
from breakeven.decision.choice import ACTION
from breakeven.errors import Fault, InvalidInput, pointer, shown
from breakeven.explain import Explainer
from breakeven.scorer.encode import EncodedTable, encode_table
from breakeven.scorer.records import MAX_FAULTS, invalid_records
from breakeven.scorer.values import unseen_warning
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable
from breakeven.tables.table import column_named

TableFormat = Literal["csv", "arrow", "parquet"]

_CHUNK_CELLS = 2**16  # stays in the processor's cache between being gathered and being scored
_STARTS_FORMULA = r"^\s*[=@]|^[\t\r]|^\s*[-+].*[^0-9.,eE+-]|^\s*[-+].*[0-9.][-+]"


def decide_table(
    decider: Decider,
    table: RawTable,
    options: ReadOptions,
    *,
    keep: Sequence[str] = (),
    report_errors: bool = False,
    explainer: Explainer | None = None,
) -> pl.DataFrame:
    """A row for each row, in order. With `report_errors`, a bad row has an `error` and no other result."""
    kept = {(name := column_named(asked, table.columns, at="/keep")): table.columns[name] for asked in keep}
    if explainer is not None:
        decider.check_explainable(table.rows)
    encoded = encode_table(table, decider.readers, options, absent_is_missing=decider.rule.absent_is_missing)
    fields, faults = _decided(decider, encoded, most_faults=table.rows if report_errors else MAX_FAULTS)
    if faults and not report_errors:
        raise invalid_records([faults[row] for row in sorted(faults)[:MAX_FAULTS]])
    columns: dict[str, Any] = dict(zip(Result.__struct_fields__, fields, strict=False))
    columns["action"] = pl.Series(decider.rule.costs.actions).gather(fields[ACTION].astype(np.uint32))
    for key, by_name in decider.by_name(fields, explain=explainer is not None).items():
        columns |= {f"{key}.{name}": values for name, values in by_name.items()}
    if explainer is not None:
        reasons = [
            "; ".join(f"{each.feature} {each.effect:+.3g}" for each in row) for row in explainer.reasons(encoded.rows())
        ]
        columns["reasons"] = pl.Series(reasons, dtype=pl.String)
    results = pl.DataFrame(columns | {"warning": _warnings(decider, encoded, table.rows)}, nan_to_null=True)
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


def _decided(decider: Decider, encoded: EncodedTable, *, most_faults: int) -> tuple[Floats, dict[int, Fault]]:
    """The answer of `Decider.decide`, and the first fault of each bad row."""
    step = max(_CHUNK_CELLS // len(decider.readers) // 256, 1) * 256
    parts: list[Floats] = []
    faults: dict[int, Fault] = {}
    for start in range(0, max(len(encoded.columns[0]), 1), step):
        rows = encoded.rows(start, start + step)
        parts.append(decider.decide(rows))
        faults |= decider.cost_faults(rows, parts[-1], first=start, most=most_faults - len(faults))
    return np.concatenate(parts, axis=1), faults | _cell_faults(decider, encoded, most=most_faults)


def _cell_faults(decider: Decider, encoded: EncodedTable, *, most: int) -> dict[int, Fault]:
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
        for reader, column in zip(decider.scorer.readers, encoded.columns, strict=False)
        if reader.feature.type == "category" and (unseen := column < 0).any()
    ]
    if not texts:
        return _no_text(rows)
    return pl.select(pl.concat_str(texts, separator=" ", ignore_nulls=True).replace("", None)).to_series()
