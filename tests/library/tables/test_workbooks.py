import polars as pl
import pytest

from breakeven.errors import InvalidInput, TooLarge
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.write import write_table

FRAME = pl.DataFrame({"text": ["=1+1", "<r>x</r>", "007"], "number": [1e-12, 0.123456789012, 5.0]})


def test_text_stays_text_and_numbers_keep_their_digits():
    columns = read_file(write_table(FRAME, "xlsx"), ReadOptions()).columns
    assert columns["text"].to_list() == FRAME["text"].to_list()
    assert columns["number"].cast(pl.Float64).to_list() == FRAME["number"].to_list()


def test_a_bad_workbook_is_refused():
    data = write_table(FRAME, "xlsx")
    with pytest.raises(InvalidInput, match="damaged"):
        read_file(data[:100] + bytes(len(data) // 2) + data[100 + len(data) // 2 :], ReadOptions())
    with pytest.raises(InvalidInput, match="no sheet"):
        read_file(data, ReadOptions(sheet="other"))
    with pytest.raises(TooLarge, match="unpacks"):
        read_file(data, ReadOptions(max_bytes=100))
