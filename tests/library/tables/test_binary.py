"""The types of Parquet, Arrow and frames, and the memory that a small file can ask for."""

import io
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from breakeven.errors import InvalidInput
from breakeven.tables.binary import ParquetGroups, read_arrow_in_parts, read_parquet_in_parts
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.sources import as_file, raw_table
from tests.support.files import arrow_of, parquet_of, zip_of

INDIA = timezone(timedelta(hours=5, minutes=30))
LONG_IDS = [10**17, 10**17 + 1]


def column(source, name="x"):
    return typed_table(raw_table(source, ReadOptions()), ReadOptions()).columns[name].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pa.array([Decimal("900.25"), Decimal("0.1")], pa.decimal32(8, 2)), [900.25, 0.1]),
        (pa.array([Decimal("900.25"), Decimal("0.1")], pa.decimal64(10, 2)), [900.25, 0.1]),
        (pa.array([Decimal("900.25"), Decimal("1e-9")], pa.decimal256(76, 38)), [900.25, 1e-9]),
        (pa.array([5, 0], pa.decimal256(76, 38)), [5, 0]),
        (pa.array(LONG_IDS, pa.decimal128(38, 0)), list(map(str, LONG_IDS))),
        (pa.array(LONG_IDS, pa.decimal128(38, 9)), list(map(str, LONG_IDS))),
        (pa.array(LONG_IDS, pa.decimal256(76, 38)), list(map(str, LONG_IDS))),
        (pa.array([10**45 + 1, 0], pa.decimal256(60, 9)), [str(10**45 + 1), "0"]),
        (pa.array([b"car", "Köln".encode()]), ["car", "Köln"]),
        (pa.array([b"DE", b"FR"], pa.binary(2)), ["DE", "FR"]),
        (pa.array([b"car", b"car"]).dictionary_encode(), ["car", "car"]),
        (pa.array([uuid.UUID(int=255).bytes], pa.uuid()), [str(uuid.UUID(int=255))]),
        (pa.array([86400, -5], pa.duration("s")), [86400, -5]),
        (pa.array([1500, 300], pa.duration("ms")), [1.5, 0.3]),
        (pa.array([datetime(2025, 3, 30, 1, 30, tzinfo=INDIA)]), [datetime(2025, 3, 29, 20, tzinfo=UTC)]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_type_is_read_alike_from_parquet_arrow_and_frames(cells, expected):
    cells = pa.concat_arrays([cells, pa.nulls(1, cells.type)])
    table = pa.table({"x": cells, "y": range(len(cells))})
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    for source in (parquet_of(table), arrow_of(table, compression="zstd"), table, frame, as_file(frame)):
        assert column(source) == [*expected, None]


def test_a_frames_own_types():
    assert column(pl.DataFrame({"x": [timedelta(hours=30)]})) == [108_000]
    assert column(pl.DataFrame({"x": [b"car"]})) == ["car"]
    assert column(pd.DataFrame({"x": pd.to_timedelta(["30h"])})) == [108_000]
    assert column(pd.DataFrame({"x": pd.to_datetime(["2025-03-30T05:30+05:30"])})) == [
        datetime(2025, 3, 30, tzinfo=UTC)
    ]
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], ["a", "b"])
    assert column(arrow_of(pa.table({"x": runs}))) == ["a", "a", "b"]


@pytest.mark.parametrize("cells", [[b"\xff\xfe"], [b"\0\1"], [[1, 2]], [[{"x": 1}]]])
def test_bytes_and_lists_are_refused_only_if_they_are_read(cells):
    data = parquet_of(pa.table({"x": cells, "x.x": [7]}))
    assert raw_table(data, ReadOptions()).columns["x.x"].to_list() == [7]
    assert list(typed_table(raw_table(data, ReadOptions()), ReadOptions()).columns) == ["x.x"]
    with pytest.raises(InvalidInput, match="such as lists"):
        typed_table(raw_table(data, ReadOptions()), ReadOptions(types={"x": "category"}))


def test_far_dates_in_int96(tmp_path):
    days = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2025, 5, 1)]
    path = tmp_path / "spark.parquet"
    path.write_bytes(parquet_of(pa.table({"x": days}), use_deprecated_int96_timestamps=True, store_schema=False))
    assert column(path) == [day.replace(tzinfo=UTC) for day in days]
    assert next(ParquetGroups(path, 0, ["x"]).read([0])).columns["x"].to_list() == days


def test_a_named_range_index_is_a_column_in_whole_and_in_parts(tmp_path):
    ids = range(10, 140_010, 2)
    table = pa.Table.from_pandas(pd.DataFrame({"a": 1}, index=pd.RangeIndex.from_range(ids, name="id")))
    path = tmp_path / "indexed.parquet"
    path.write_bytes(parquet_of(table, row_group_size=40_000))
    groups = ParquetGroups(path, 0, ["a", "id"])
    for parts in (
        [raw_table(path, ReadOptions())],
        list(read_parquet_in_parts(path.read_bytes(), ReadOptions())[1]),
        [*groups.read([0]), *groups.read([1])],
        list(read_arrow_in_parts(io.BytesIO(arrow_of(table, new=pa.ipc.new_file)))),
    ):
        assert pl.concat(part.columns["id"] for part in parts).to_list() == list(ids)
        assert parts[-1].describe_row(parts[-1].rows - 1) == "row 70000"
    assert list(raw_table(parquet_of(table.slice(5, 3)), ReadOptions()).columns) == ["a"]  # the range is stale
    assert list(raw_table(pd.DataFrame({"a": [1]}).to_parquet(), ReadOptions()).columns) == ["a"]


@pytest.mark.parametrize("encoding", [None, "PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_text_within_the_limit_is_read_in_any_encoding(encoding):
    notes = [None, "x" * 5000, *(f"note {number}" for number in range(3000))]
    options = {"use_dictionary": False, "column_encoding": encoding} if encoding else {"dictionary_pagesize_limit": 99}
    data = parquet_of(pa.table({"x": notes}), row_group_size=2000, **options)
    assert raw_table(data, ReadOptions(max_bytes=10**5)).columns["x"].to_list() == notes


def test_one_long_value_among_many_is_counted_once(monkeypatch):
    monkeypatch.setattr("breakeven.tables.parquet_batches._BATCH_ROWS", 100)
    notes = ["x" * 50_000, *(f"note number {number}" for number in range(5000))]
    data = parquet_of(pa.table({"x": notes}), row_group_size=3000)
    assert raw_table(data, ReadOptions(max_bytes=10**5)).columns["x"].to_list() == notes


# Reads each file with 16 MB allowed, where the process may grow by 256 MB, and prints what came of it.
CAPPED_READER = """
import resource, sys
from pathlib import Path
import psutil, pyarrow as pa
from breakeven.errors import BreakevenError
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file

pa.set_memory_pool(pa.system_memory_pool())
warm_up, *paths = map(Path, sys.argv[1:])
read_file(warm_up.read_bytes(), ReadOptions())
cap = psutil.Process().memory_info().data + 2**28
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for path in paths:
    try:
        print(path.name, read_file(path.read_bytes(), ReadOptions(max_bytes=2**22)).rows)
    except BreakevenError as error:
        print(path.name, error.code)
"""


def repeated(value, rows, value_type=None):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), pa.array([value], value_type))


def test_a_small_file_cannot_take_much_memory(tmp_path):
    text = "x" * 100_000
    dictionary = pa.table({"x": repeated(text, 65_000)})
    copies = pa.table({"x": pa.chunked_array([[text] * 100] * 40)})
    zeros = pa.table({"x": np.zeros(2**20), **{str(number): np.zeros(2**20) for number in range(40)}})
    views = pl.Series([text]).gather([0] * 65_000).to_arrow(compat_level=pl.CompatLevel.newest())
    bombs = {
        "dictionary": parquet_of(dictionary, store_schema=False),
        "declared_dictionary": parquet_of(dictionary),
        "bytes": parquet_of(pa.table({"x": repeated(text.encode(), 65_000)}), store_schema=False),
        "prefixes": parquet_of(copies, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"),
        "pages": parquet_of(copies, use_dictionary=False, compression="zstd"),
        "arrow_dictionary": arrow_of(dictionary),
        "arrow_runs": arrow_of(pa.table({"x": pa.RunEndEncodedArray.from_arrays([65_000], [text])})),
        "arrow_views": arrow_of(pa.table({"x": views})),
        "arrow_zstd": arrow_of(zeros, compression="zstd"),
        "arrow_file_lz4": arrow_of(zeros, new=pa.ipc.new_file, compression="lz4"),
        "zip": zip_of({"t.csv": bytes(2**23)}),
    }
    lists = pa.ListArray.from_arrays([0, 65_000], dictionary["x"].chunk(0))
    files = {"unread_lists": parquet_of(pa.table({"x": lists, "y": [1]}), store_schema=False), **bombs}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    command = [sys.executable, "-c", CAPPED_READER, "unread_lists", *files]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert output.splitlines() == ["unread_lists 1", *(f"{name} too_large" for name in bombs)]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "2M", "D", "h", "min", "s"])
def test_a_period_of_pandas_is_its_start(frequency):
    periods = pd.PeriodIndex(["2026-05-17 13:45:10", None, "1960-12-31"], freq=frequency)
    starts = [None if pd.isna(start) else start for start in periods.start_time.tz_localize(UTC)]
    frame = pd.DataFrame({"x": periods, "y": 1})
    assert column(frame) == starts
    assert column(frame.to_parquet()) == starts


def test_periods_are_known_in_a_process_without_pandas(tmp_path):
    pd.DataFrame({"month": [pd.Period("2026-03")], "week": [pd.Period("2026-03-04", "W")]}).to_parquet(tmp_path / "a")
    program = (
        "import sys; from breakeven.tables.sources import *;"
        "month, week = raw_table(sys.argv[1], ReadOptions()).columns.values(); print(month[0], week.dtype)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "a"], text=True)
    assert printed.strip() == "2026-03-01 00:00:00 Binary"
