"""Archives, formats that are not read, and JSON with nested fields."""

import bz2
import gzip
import json
import lzma
import zipfile

import polars as pl
import pytest

from breakeven.errors import InvalidInput, TooLarge
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file, read_with_format
from breakeven.tables.write import write_table
from tests.support.files import zip_of

CSV = b"a,y\n1,0\n2,1\n"


@pytest.mark.parametrize(
    ("files", "file_format"),
    [
        ({"t.csv": CSV}, "csv"),
        ({"data/": b"", "data/t.csv": CSV, "__MACOSX/data/._t.csv": b"\0", ".DS_Store": b"\0"}, "csv"),
        ({"t.csv.gz": gzip.compress(CSV)}, "csv"),
        ({"t.parquet": write_table(pl.read_csv(CSV), "parquet")}, "parquet"),
    ],
)
def test_a_zip_archive_of_one_file_is_that_file(files, file_format):
    table, found_format = read_with_format(zip_of(files), ReadOptions())
    assert table.columns["a"].cast(pl.Int64).to_list() == [1, 2]
    assert found_format == file_format


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (zip_of({"train.csv": CSV, "test.csv": CSV}), 'zip archive of 2 files: "train.csv", "test.csv"'),
        (zip_of({"t.csv": CSV}, zipfile.ZIP_BZIP2), "unusual way"),
        (zip_of({"t.csv": CSV})[:-9], "damaged"),
        (b"% Iris\n%\n\n@RELATION iris\n@attribute a real\n@data\n1\n", "ARFF"),
        (b"<!DOCTYPE html>\n<html>Sign in, please</html>", "HTML"),
        (b'<?xml version="1.0"?>\n<rows/>', "XML"),
        (b'# exported today\n{"a": 1}\n{"a": 2}\n', "Line 1 is not a JSON object"),
        (CSV + b"3\0,1\n", "Line 4 has a NUL"),
        (bz2.compress(CSV), "bzip2"),
        (lzma.compress(CSV), "xz"),
        (b"SQLite format 3\0" + bytes(99), "SQLite"),
        (b"\x80\x05\x95" + bytes(99), "pickle"),
        (b"\x7fELF" + bytes(99), "no other format that is read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(data, says):
    with pytest.raises(InvalidInput, match=says):
        read_file(data, ReadOptions())


def test_a_zip_archive_is_held_to_the_limit():
    with pytest.raises(TooLarge, match="unpacks"):
        read_file(zip_of({"t.csv": CSV * 1000}), ReadOptions(max_bytes=1000))


def test_a_nested_field_leaves_the_others_readable():
    lines = b'{"a": 1, "meta": "flat"}\n' * 6000 + b'{"a": 2, "meta": {"source": ["web"]}}\n'
    table = read_file(lines, ReadOptions())
    assert table.columns["a"][-1] == "2"
    assert table.columns["meta"].dtype == pl.Binary  # not its flat values alone


def test_an_object_that_first_comes_late_has_no_values_before():
    lines = b'{"a": 1, "card": null}\n' * 6000 + b'{"a": 2, "card": {"is_new": true, "bank": {"code": 1.50}}}\n'
    table = read_file(lines, ReadOptions())
    assert {name: column[5999:].to_list() for name, column in table.columns.items()} == {
        "a": ["1", "2"],
        "card.is_new": [None, "true"],
        "card.bank.code": [None, "1.50"],
    }


@pytest.mark.parametrize("keys", [[f"k{number}" for number in range(3000)], ["k" * 400, "a"]])
def test_an_object_whose_keys_are_data_has_no_columns(keys):
    lines = "".join(f'{{"a": 1, "map": {{"{key}": 1}}}}\n' for key in keys)
    table = read_file(lines.encode(), ReadOptions())
    assert {name: column.dtype for name, column in table.columns.items()} == {"a": pl.String, "map": pl.Binary}


def test_a_field_in_two_cases_of_one_object_is_unreadable_alone():
    table = read_file(b'[{"headers": {"Accept": "a", "accept": "b", "host": "c"}}]', ReadOptions())
    assert table.columns["headers.Accept"].dtype == pl.Binary
    assert table.columns["headers.host"].to_list() == ["c"]


def test_a_wide_nested_table_is_refused_before_its_columns_are_filled():
    lines = "".join(json.dumps({f"o{row}": dict.fromkeys(map(str, range(400)), 1)}) + "\n" for row in range(100))
    with pytest.raises(TooLarge) as refusal:
        read_file(lines.encode(), ReadOptions())
    assert refusal.value.parts["columns"] == 100 + 5 * 399


@pytest.mark.parametrize(("needed", "rows"), [(("card.country", "amount"), 1), (("sku", "amount"), 2), ((), 2)])
def test_the_needed_fields_tell_a_record_with_a_list_from_a_list_of_records(needed, rows):
    document = b'{"amount": 9, "card": {"country": "DE"}, "items": [{"sku": 1, "amount": 4}, {"sku": 2, "amount": 5}]}'
    assert read_file(document, ReadOptions(needed_fields=needed)).rows == rows
