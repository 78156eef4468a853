from __future__ import annotations

import hashlib
import io
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from breakeven._base.arrays import Floats
from breakeven._base.lazy_imports import pl
from breakeven.errors import InvalidInput, quote, suggestion
from breakeven.tables.options import ColumnType
from breakeven.tables.raw import find_column
from breakeven.tables.spelling import TRUTH, is_truth_pair, key_of


@dataclass(frozen=True)
class Table:
    """Typed columns: Float64 numbers, String categories and UTC times, with null for missing."""

    columns: dict[str, pl.Series]
    warnings: list[str] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def type_of(self, name: str) -> ColumnType:
        dtype = self.columns[name].dtype
        return "category" if dtype == pl.String else "number" if dtype == pl.Float64 else "datetime"

    def digest(self) -> str:
        """The same for the same names and values, whatever file they came in."""
        digest = hashlib.sha256()
        for name, column in self.columns.items():
            digest.update(json.dumps([name, self.type_of(name), len(column)]).encode())
            digest.update(column.is_null().to_numpy().tobytes())
            present = column.drop_nulls()
            if column.dtype == pl.String:
                digest.update(present.str.len_bytes().to_numpy().astype("<u4").tobytes())
                digest.update(present.str.join("").item().encode())
            else:
                digest.update((as_floats(present) + 0.0).astype("<f8").tobytes())
        return "sha256:" + digest.hexdigest()

    def is_spelling_of(self, other: Table) -> bool:
        """Whether they differ in nothing that a model sees: only in case, Unicode form, or the words for no and yes."""
        if self.rows != other.rows or [*map(key_of, self.columns)] != [*map(key_of, other.columns)]:
            return False
        return all(map(_say_the_same, self.columns.values(), other.columns.values()))

    def to_parquet(self) -> bytes:
        file = io.BytesIO()
        pl.DataFrame({str(place): column for place, column in enumerate(self.columns.values())}).write_parquet(
            file, compression_level=1, metadata={"breakeven.columns": json.dumps(list(self.columns))}
        )
        return file.getvalue()

    @classmethod
    def from_parquet(cls, data: bytes, *, only: Collection[str] | None = None) -> Self:
        names = json.loads(pl.read_parquet_metadata(io.BytesIO(data))["breakeven.columns"])
        wanted = {str(place): name for place, name in enumerate(names) if only is None or name in only}
        frame = pl.read_parquet(io.BytesIO(data), columns=list(wanted))
        return cls({name: frame.get_column(place).alias("") for place, name in wanted.items()})


def _say_the_same(one: pl.Series, other: pl.Series) -> bool:
    if pl.String not in (one.dtype, other.dtype) or not one.is_null().equals(other.is_null()):
        return one.equals(other, check_dtypes=True)
    pairs = pl.DataFrame({"one": one, "other": other}).drop_nulls().unique()
    is_flag = len(pairs) <= 100 and all(is_truth_pair(set(map(key_of, own))) for own in pairs.get_columns())
    keys = ((key_of(a), key_of(b)) for a, b in pairs.iter_rows())
    return all(TRUTH[a] == TRUTH[b] if is_flag else a == b for a, b in keys)


def column_named(asked: str, names: Collection[str], *, at: str) -> str:
    if (name := find_column(asked, names)) is None:
        raise InvalidInput(
            "unknown_column", f"The table has no column {quote(asked)}. {suggestion(asked, names)}", at=at
        )
    return name


def as_floats(column: pl.Series) -> Floats:
    """Numbers as they are and times as seconds since 1970, with NaN for missing."""
    if column.dtype == pl.Float64:
        return column.to_numpy()
    return np.asarray(column.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6)
