"""A large CSV file, which is sent a block at a time, gets the answers of the whole file."""

import gzip
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from breakeven import Client, errors
from breakeven.client.csv_file import read_with_numbers
from breakeven.scoring.bulk.blocks import Block
from breakeven.tables.cells import Cells
from breakeven.tables.csv_layout import Layout
from breakeven.tables.options import ReadOptions
from tests.support.loans import loans, ok
from tests.support.workbooks import workbook

HEADER = "ref,amount,purpose\n"
ROWS = [f"{row:04},{row}.25,car\n" for row in range(1000)]
GERMAN = "ref;amount;purpose\n" + "1;1.100;car\n" * 1500 + "2;2.500,75;house\n"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr("breakeven.scoring.bulk.blocks.BLOCK_BYTES", 2**11)
    monkeypatch.setattr("breakeven.scoring.bulk.blocks._MIN_SAMPLE_BYTES", 2**11)


def with_line(line):
    return "".join([HEADER, *ROWS[:600], line, *ROWS[600:]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows"


@pytest.mark.parametrize(
    "content",
    [
        with_line("").encode(),
        gzip.compress(with_line('x,"1,200.50","two\nlines"\n').encode()),
        with_line("x,much,car\nshort,1\ny,NA,\nz,inf,car\n").encode(),
        (GERMAN + "3;2.500,75;car\n4;1.5;car\n").encode("utf-16"),
        with_line("'=1,2.5,car\n").encode(),
        with_line(",,\nx,2.5,plane\n").encode(),
    ],
    ids=["plain", "quoted and gzipped", "bad rows", "a late decimal mark", "an escaped formula", "an empty row"],
)
def test_blocks_give_the_whole_files_results(policy, path, content):
    path.write_bytes(content)
    for keep in (["ref"], "*"):
        frames = list(policy.score_in_parts(path, keep=keep, on_error="report"))
        assert len(frames) > 3
        assert_frame_equal(pl.concat(frames), policy.score(content, keep=keep, on_error="report"), check_exact=True)


@pytest.fixture(scope="module")
def dated_model(client):
    rows = loans(600).with_columns(
        day=date(2026, 1, 1) + pl.duration(days=pl.int_range(600) % 99 + 99 * pl.col("defaulted"))
    )
    client.train("days-in-blocks", rows, target="defaulted", features=["day", "amount"], effort="fast")
    return "days-in-blocks"


def test_one_slip_in_the_first_block_does_not_set_the_date_order(client, name, dated_model, path):
    policy = client.policy(name)
    policy.set(model=dated_model, costs={"ratio": 20})
    path.write_text("amount,day\n1,01/13/2026\n" + "2,01/06/2026\n" * 800 + "3,13/06/2026\n" * 9)
    assert_frame_equal(policy.score(path, on_error="report"), policy.score(path.read_bytes(), on_error="report"))


@pytest.mark.parametrize("line", ["x,much,car\n", "x,1\n"])
def test_a_late_error_names_its_line_and_what_was_decided(policy, path, line):
    path.write_text(with_line(line))
    with pytest.raises(errors.InvalidInput, match=r"Line 602.* Records before 5\d\d were decided") as caught:
        policy.score(path)
    assert caught.value.parts["line"] == 602


def test_a_late_nul_names_its_line(policy, path):
    path.write_text(with_line("x,1,c\0r\n"))
    with pytest.raises(errors.InvalidInput, match="Line 602 has a NUL"):
        policy.score(path)


def test_a_key_that_only_scores_is_enough_for_a_small_gzipped_file(server, policy, path):
    path.write_bytes(gzip.compress(with_line("").encode()))
    key = ok(server.post("/v1/keys", json={"name": policy.name, "scopes": ["score"]}), 201)["key"]
    with Client(server.url, key=key) as caller:
        assert_frame_equal(caller.policy(policy.name).score(path), policy.score(path))


def test_a_stated_date_order_holds_for_a_day_that_is_part_of_the_id(client, name, dated_model, path):
    policy = client.policy(name)
    policy.set(model=dated_model, costs={"ratio": 20}, id_field=["ref", "day"])
    path.write_text("ref,day,amount\n" + "".join(f"{row},01/06/2026,5.5\n" for row in range(400)))
    expected = policy.download().score([{"day": "2026-01-06", "amount": 5.5}])["results"][0]["probability"]
    assert set(policy.score(path, date_order="mdy")["probability"]) == {expected}


def test_units_that_differ_between_blocks_are_refused(policy, path):
    path.write_text(HEADER + "1,$5,car\n" * 300 + "1,5,car\n" * 600 + "1,€5,car\n" * 300)
    with pytest.raises(errors.InvalidInput) as caught:
        policy.score(path)
    assert caught.value.code == "mixed_units"


def test_a_workbook_in_chunks_keeps_its_error_cells(policy, small_chunks):
    data = workbook([["amount", "purpose"], *[[1, "car"]] * 150, [2, "#REF!"], [3, "car"]])
    results = policy.score(data, on_error="report", keep=["amount"])
    assert results["action"].is_null().arg_true().to_list() == [150]
    assert "cell B152" in results["error"][150]
    assert results["amount"][-2:].to_list() == ["2", "3"]
    with pytest.raises(errors.InvalidInput, match="Sheet row 152"):
        policy.score(data)


@pytest.mark.parametrize(
    "line",
    [
        *(f"a,{cell},b\n" for cell in ["1.5", "", " 2", "2 ", "+3", "1e3", "1e", ".5", "5.", "-", "0x1", "1_0", "1 2"]),
        *(f"a,{cell},b\n" for cell in ["nan", "inf", "1e999", "5%", "1.2.3", "0.1234567890123456789", " ", "1d5"]),
        *["\n", ",,\n", "a,1\n", "a,1,\n", "a,1,b,\n", "a,1,b,c\n", "a,1,b\r\n", "a,1,b\rc,2,d\n", " a,1, b\n"],
    ],
)
def test_the_quick_reader_agrees_with_the_ordinary_one_or_declines(line):
    options = ReadOptions(reports_bad_rows=True)
    data = "".join([*ROWS[:3], line, *ROWS[3:6]]).encode()
    block = Block(data, None, Layout.of(HEADER + ROWS[0], options), lines_before=9, is_last=False)
    quick = read_with_numbers(block, {"amount"})
    assert quick is not None or line != "a,1.5,b\n"
    if quick is None:
        return
    (table,) = block(options)
    amounts = Cells(table, options).numbers("amount")
    assert not table.faults
    assert not amounts.bad.any()
    assert_frame_equal(
        pl.DataFrame(quick.columns), pl.DataFrame(table.columns | {"amount": amounts.values}), check_exact=True
    )
    assert quick.describe_row(quick.rows - 1) == table.describe_row(table.rows - 1)
