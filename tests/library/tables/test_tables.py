import gzip
import io
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

from breakeven.errors import InvalidInput, TooLarge
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.table import Table
from breakeven.tables.write import write_table

CLEAN = "amount,city,day\n1200.5,São Paulo,2026-04-13\n-3,Köln,2026-04-05\n,,2026-01-01\n"


def read(data, **options):
    options = ReadOptions(**options)
    return typed_table(read_file(data.encode() if isinstance(data, str) else data, options), options)


def column(*cells, delimiter=",", **options):
    return (
        read(f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}1\n' for cell in cells), **options)
        .columns["x"]
        .to_list()
    )


def written(method):
    file = io.BytesIO()
    getattr(pl.read_csv(CLEAN.encode(), try_parse_dates=True), method)(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN + ",,\n,,\n",
        "Loans of 2026\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace("1200.5", "1.200,50 €").replace("2026-04-13", "13.04.2026"),
        CLEAN.replace("1200.5", '"$1,200.50"').replace("-3,", "($3),").replace("\n,,", "\nNA,null,"),
        CLEAN.replace("2026-04-13", "4/13/2026").replace("2026-04-05", "4/5/26").replace("2026-01-01", "1 Jan 2026"),
        "".join(f"{index},{line}\n" for index, line in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        gzip.compress(CLEAN.encode(), mtime=0),
        *(
            written(method)
            for method in ("write_parquet", "write_ipc_stream", "write_ipc", "write_ndjson", "write_json")
        ),
        *(pd.read_csv(io.StringIO(CLEAN)).to_json(orient=each, indent=2) for each in ("records", "columns", "split")),
        pd.read_csv(io.StringIO(CLEAN)).to_json(orient="table", index=False),
        b'{"records": %b, "count": 3}' % written("write_json"),
    ],
    ids=lambda _: "",
)
def test_a_file_as_people_save_it_gives_the_clean_table(data):
    table = read(data)
    assert table.columns["amount"].to_list() == [1200.5, -3, None]
    assert table.columns["city"].to_list() == ["São Paulo", "Köln", None]
    assert table.columns["day"][0] == datetime(2026, 4, 13, tzinfo=UTC)
    assert table.digest() == read(CLEAN).digest() == Table.from_parquet(table.to_parquet()).digest()


def test_valid_utf8_is_never_taken_for_another_encoding():
    assert read("a;b\nSão Paulo;€5\n").columns["a"].to_list() == ["São Paulo"]
    assert read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250").columns["a"].to_list() == ["Łódź"]


def test_whole_columns_are_typed():
    assert column(*["1"] * 120_000, "1.5")[-1] == 1.5
    with pytest.raises(InvalidInput, match=r'"x", line 120002, has "oops"'):
        column(*["1"] * 120_000, "oops")


def test_nothing_is_rounded_or_nulled():
    assert column("007", "12") == ["007", "12"]
    assert column("9007199254740993", "1") == ["9007199254740993", "1"]
    assert column("DE", "NA") == ["DE", "NA"]
    assert column("None", "Some", "NA") == ["None", "Some", None]
    assert column("7%", "0.5 %") == [0.07, 0.005]
    assert column("2026-04-05T23:30:00-02:00") == [datetime(2026, 4, 6, 1, 30, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("cells", "remedy", "options", "expected"),
    [
        (["1.100", "2"], "decimal=comma", {"decimal": ","}, [1100, 2]),
        (["03/04/2026"], "date_order=dmy", {"date_order": "dmy"}, [datetime(2026, 4, 3, tzinfo=UTC)]),
        (["1", "2", "tbd"], "missing=tbd", {"missing": ("TBD",)}, [1, 2, None]),
        (["1", "2", "3a"], "types=x:category", {"types": {"X": "category"}}, ["1", "2", "3a"]),
    ],
)
def test_what_reads_two_ways_names_the_option_that_settles_it(cells, remedy, options, expected):
    with pytest.raises(InvalidInput, match=f'Column "x", line .*{remedy}'):
        column(*cells, delimiter=";")
    assert column(*cells, delimiter=";", **options) == expected


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3\n", "Line 3 .* it has 1"),
        ("a,b\n1,2\n3,4,5\n", "Line 3 .* it has 3"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3"),
        ("a,A \n1,2\n", "both named"),
        ("a,,b\n1,2,3\n", "no name"),
        ("a,b\n1,2\n3,4\na,b\n", "header is repeated"),
        ("a,b\n1,2\n3,4\ninf,1\n", "finite"),
        ("a;b\n1,5;1\n2.5;1\n", "not a finite number"),
        ("a,b\n5%,1\n5,1\n", "one unit"),
        ("a,b\n$5,1\n€5,1\n", "one unit"),
        ('{"a": 1}\n{"a": \n', "Line 2"),
        ('{"a": [1], "b": [2], "c": {}}\n', "such as lists"),
        ('{"a.b": 1, "a": {"b": 2}}\n', '"a.b" twice'),
        ('[{"a": 1}, {"a": 2}', "Expecting"),
        ('[{"a": 1}] [{"a": 2}]', "Extra data"),
        ('[{"a": 1}, 2]', "item 2"),
        ('[{"a": 1, "a": 2}]', "stands twice"),
        ('{"a": [1], "b": [1, 2]}', "differ in length"),
        ('[{"a": ' + "[" * 5000, "nested too deeply"),
        ('{"a": 1}\n{"a": ' + "[" * 5000, "Line 2 .* nested too deeply"),
        (b"PAR1 cut short", "damaged"),
        (b"\xff\xff\xff\xff\x10\x00\x00\x00rubbish of some length", "damaged"),
        (b"\x1f\x8b rubbish", "unpacked"),
        (b"PK\x03\x04", "workbook"),
        (bytes(range(256)), "not text"),
    ],
)
def test_a_bad_file_names_the_cause(data, says):
    with pytest.raises(InvalidInput, match=says):
        read(data)


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc_stream"])
def test_no_damaged_byte_ends_the_process(method):
    whole = written(method)
    refused = 0
    for place in range(0, len(whole), 3):
        try:
            read(whole[:place] + bytes([whole[place] ^ 0x7F]) + whole[place + 1 :])
        except (InvalidInput, TooLarge):
            refused += 1
    assert refused > 20


@pytest.mark.parametrize(
    "cells", [pl.Series([2**31 - 1], dtype=pl.Int32).cast(pl.Date), pl.Series([2**62]).cast(pl.Datetime("ms"))]
)
def test_a_time_outside_the_calendar_is_refused(cells):
    with pytest.raises(InvalidInput, match="not a date"):
        read(write_table(pl.DataFrame({"at": cells}), "arrow"))


def test_limits_hold_for_what_a_file_unpacks_to():
    with pytest.raises(TooLarge, match="unpacks"):
        read(gzip.compress(b"a\n" + b"1\n" * 10_000), max_bytes=1000)
    with pytest.raises(TooLarge, match="rows"):
        read(written("write_parquet"), max_cells=40)
    with pytest.raises(TooLarge, match="Line 1"):
        read("," * 2**21)
    with pytest.raises(TooLarge, match="columns"):
        read(",".join(f"c{number}" for number in range(2001)) + "\n")


def test_a_header_is_never_taken_for_a_compressed_file():
    assert read("x^2,b\n1,2\n").columns["x^2"].to_list() == [1]


def test_names_are_never_patterns():
    table = read("*,^a$,a\n1,x,3\n")
    assert {name: cells[0] for name, cells in Table.from_parquet(table.to_parquet()).columns.items()} == {
        "*": 1,
        "^a$": "x",
        "a": 3,
    }


def test_text_written_to_csv_cannot_become_a_formula():
    cells = ["=1+1", "@SUM(A1)", "+cmd|x", "-1+1", " =1", "-12.5", "+49", "a=b", None]
    written = pl.read_csv(write_table(pl.DataFrame({"=name": cells, "n": 1}), "csv"), infer_schema=False)
    assert written["'=name"].to_list() == ["'" + cell for cell in cells[:5]] + cells[5:]
