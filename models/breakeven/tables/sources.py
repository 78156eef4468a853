"""What a caller in Python hands over (frames, files, plain values), in the forms that the rest works on."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from breakeven._base.lazy_imports import pl
from breakeven._base.python_values import ensure_list
from breakeven.errors import InvalidInput, quote
from breakeven.shapes import FileOptions
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable

if TYPE_CHECKING:
    import pandas as pd

File: TypeAlias = str | os.PathLike[str] | bytes  # a path, or a file's content
TableSource: TypeAlias = "pl.DataFrame | pd.DataFrame | File"


def is_pandas(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_arrow(value: object) -> bool:
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(value, pyarrow.Table | pyarrow.RecordBatch)


def content_of(rows: TableSource) -> bytes | None:
    """A file's bytes; None for a frame."""
    if isinstance(rows, str | os.PathLike):
        return Path(rows).read_bytes()
    return rows if isinstance(rows, bytes) else None


def as_file(rows: TableSource) -> bytes:
    """A file as it is, and a frame as an Arrow stream."""
    if (content := content_of(rows)) is not None:
        return content
    from breakeven.tables.write import write_table

    return write_table(pl.DataFrame(raw_table(rows, ReadOptions()).columns), "arrow")


def raw_table(rows: TableSource, options: ReadOptions) -> RawTable:
    """A pandas index is left out."""
    from breakeven.tables.read import from_frame, read_file  # JSON records need none of this

    if (content := content_of(rows)) is not None:
        return read_file(content, options)
    frame: Any = rows
    if is_arrow(frame):
        from breakeven.tables.binary import table_of

        return table_of(frame.to_batches() if hasattr(frame, "to_batches") else [frame], frame.schema)
    if is_pandas(frame):
        columns = {str(place): _from_pandas(name, column) for place, (name, column) in enumerate(frame.items())}
        return RawTable.of(list(map(str, frame.columns)), pl.DataFrame(columns), typed=True, decimal=".")
    if not isinstance(frame, pl.DataFrame):
        raise InvalidInput("invalid_input", f"A {type(frame).__name__} is no table. Give a frame, or a file's path.")
    return from_frame(frame)


def read_options(stated: FileOptions) -> ReadOptions:
    """With no limit on size: the file is the caller's own."""
    allowed: dict[str, Any] = {"decimal": ("point", "comma", ".", ","), "date_order": ("dmy", "mdy")}
    for name, value in stated.items():
        if name not in FileOptions.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if value not in allowed.get(name, (value,)):
            detail = f"{name} is {quote(value)}. Use {allowed[name][0]} or {allowed[name][1]}."
            raise InvalidInput("invalid_input", detail, at=f"/{name}")
    return ReadOptions(
        decimal=None if "decimal" not in stated else "," if stated["decimal"] in ("comma", ",") else ".",
        date_order=stated.get("date_order"),
        encoding=stated.get("encoding"),
        missing=tuple(ensure_list(stated.get("missing", ()))),
        sheet=stated.get("sheet"),
        max_bytes=2**32,
        max_cells=sys.maxsize,
    )


def _from_pandas(name: object, column: Any) -> pl.Series:
    import pyarrow as pa

    try:
        return pl.Series(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        detail = f"Column {quote(str(name))} mixes types, such as numbers and text. Convert it with astype."
        raise InvalidInput("mixed_column", detail) from None
