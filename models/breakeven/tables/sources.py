"""Turns the tables that a caller in Python hands over (frames, paths and bytes) into files and raw tables."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, clip, quote
from breakeven.shapes import FileOptions
from breakeven.tables.file_options import to_read_options
from breakeven.tables.options import ReadOptions
from breakeven.tables.raw import RawTable

if TYPE_CHECKING:
    import pandas as pd

File: TypeAlias = str | os.PathLike[str] | bytes  # a path, or a file's content
TableSource: TypeAlias = "pl.DataFrame | pd.DataFrame | File"


def is_pandas(value: object) -> bool:
    """Whether it is a pandas frame. If it is, the caller has imported pandas, so this never does."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def is_arrow(value: object) -> bool:
    """Whether it is a pyarrow table or record batch."""
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(value, pyarrow.Table | pyarrow.RecordBatch)


def read_file_content(source: TableSource) -> bytes | None:
    """A file's bytes; None for a frame."""
    if isinstance(source, str | os.PathLike):
        return Path(source).read_bytes()
    return source if isinstance(source, bytes) else None


def as_file(source: TableSource) -> bytes:
    """A file as it is, and a frame as an Arrow stream."""
    content = read_file_content(source)
    if content is not None:
        return content
    from breakeven.tables.write import write_table

    return write_table(pl.DataFrame(raw_table(source, ReadOptions()).columns), "arrow")


def raw_table(source: TableSource, options: ReadOptions) -> RawTable:
    """Reads a file or a frame. A pandas index is left out."""
    from breakeven.tables.read import from_frame, read_file  # JSON records need none of this

    content = read_file_content(source)
    if content is not None:
        return read_file(content, options)
    if is_arrow(source):
        return _from_arrow(source)
    if is_pandas(source):
        return _from_pandas(source)
    if not isinstance(source, pl.DataFrame):
        cause = f"A {type(source).__name__} is no table."
        raise InvalidInput("invalid_input", cause, remedy="Give a frame, or a file's path.")
    return from_frame(source)


def read_options(options: FileOptions) -> ReadOptions:
    """Checks a caller's options. They get no limit on size, because the file is the caller's own."""
    return to_read_options(options, max_bytes=2**32, max_cells=sys.maxsize)


def _from_arrow(table_or_batch: Any) -> RawTable:
    from breakeven.tables.binary import table_from_batches

    batches = table_or_batch.to_batches() if hasattr(table_or_batch, "to_batches") else [table_or_batch]
    return table_from_batches(batches, table_or_batch.schema)


def _from_pandas(frame: Any) -> RawTable:
    import pyarrow as pa

    from breakeven.tables.arrow_columns import flatten_frame, to_series

    columns = {}
    for index, (name, column) in enumerate(frame.items()):
        try:
            cells = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            raise InvalidInput(
                "mixed_column",
                f"Column {quote(str(name))} mixes types, such as numbers and text.",
                remedy="Convert it with astype.",
                parts={"column": clip(name)},
            ) from None
        if not isinstance(cells, pa.ChunkedArray):
            cells = pa.chunked_array([cells])
        # Lists and categories stay as they are, so that `keep` gives them back as they came.
        stays = pa.types.is_nested(cells.type) or _holds_text_categories(cells.type)
        columns[str(index)] = pl.Series(cells) if stays else to_series(cells)
    names = [str(name) for name in frame.columns]
    cells = pl.DataFrame(columns)
    if pl.Struct in cells.dtypes:
        names, cells = flatten_frame(names, cells)
    return RawTable.of(names, cells, typed=True, decimal=".")


def _holds_text_categories(column_type: Any) -> bool:
    import pyarrow as pa

    return pa.types.is_dictionary(column_type) and column_type.value_type in (pa.string(), pa.large_string())
