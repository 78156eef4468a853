"""Text that a file stores once is counted for each row, in the columns that are read."""

import polars as pl
import pytest

from breakeven.errors import TooLarge
from breakeven.scoring.results.sizes import check_cell_text
from breakeven.tables.raw import RawTable


def test_text_is_bounded_by_the_size_of_its_file():
    frame = pl.select(amount=pl.repeat(1.5, 50_000), ref=pl.lit("A-1"), note=pl.lit("x" * 100_000))
    table = RawTable.of(frame.columns, frame)
    check_cell_text(table, ["amount", "ref"], file_bytes=1000)
    check_cell_text(table, table.columns, file_bytes=2**29)
    with pytest.raises(TooLarge) as refusal:
        check_cell_text(table, table.columns, file_bytes=1000)
    assert refusal.value.parts == {"column": "note", "size_mb": 4768, "limit_mb": 41}
