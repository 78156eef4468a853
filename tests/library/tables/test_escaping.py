"""Text that is written as CSV or TSV is no formula, and reads back the same."""

import itertools

import polars as pl
import pytest

from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.write import write_table

TEXTS = ["".join(letters) for size in range(1, 5) for letters in itertools.product("'=-+@1x \t", repeat=size)]


@pytest.mark.parametrize("file_format", ["csv", "tsv"])
def test_every_short_text_reads_back_the_same(file_format):
    frame = pl.DataFrame({"=a": [*TEXTS, None], "'=a": "x", "'b": "-1.5"})
    columns = read_file(write_table(frame, file_format), ReadOptions()).columns
    assert list(columns) == frame.columns
    assert columns["=a"].to_list() == [*TEXTS, None]
    assert columns["'b"][0] == "-1.5"


def test_a_workbook_is_neither_escaped_nor_unescaped():
    frame = pl.DataFrame({"a": ["=1", "'=1"], "b": "x"})
    assert read_file(write_table(frame, "xlsx"), ReadOptions()).columns["a"].to_list() == ["=1", "'=1"]
