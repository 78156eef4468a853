"""The structure of delimited text: where rows are, which is the header, and what quotes mean."""

import csv
import io
import random

import pytest

from breakeven.errors import InvalidInput
from breakeven.tables.delimited import read_sheet
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from tests.support.files import advised_options

ROWS = "1,900,car\n2,800,house\n3,700,car\n"
TABLE = {"id": ["1", "2", "3"], "amount": ["900", "800", "700"], "purpose": ["car", "house", "car"]}
CLEAN = "id,amount,purpose\n" + ROWS
NAMES = ("id", "amount", "purpose")


def read(text, **options):
    return read_file(text.encode(), ReadOptions(**options))


def cells(table):
    return {name: column.to_list() for name, column in table.columns.items()}


def places(table):
    return [table.describe_row(row) for row in range(table.rows)]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (CLEAN, [2, 3, 4]),
        (CLEAN.rstrip(), [2, 3, 4]),
        ("sep=,\r\nLoans\r\n\r\n" + CLEAN.replace("\n", "\r\n"), [5, 6, 7]),
        (CLEAN.replace("\n", "\r"), [2, 3, 4]),
        (CLEAN.replace("\n", "\n\n"), [3, 5, 7]),
        (CLEAN.replace("\n2", "\n,,\n2"), [2, 4, 5]),
        (CLEAN.replace("house", '"a\nbig\nhouse"'), [2, 3, 6]),
        (CLEAN.replace("purpose", '"the\npurpose"'), [3, 4, 5]),
        ('\n{"a": 1}\n\n{"a": 2}\n{"a": 3}', [2, 4, 5]),
    ],
)
def test_a_row_is_described_by_its_line(text, lines):
    table = read(text)
    assert places(table) == [f"line {line}" for line in lines]
    assert table.part(1, 9).after_rows(100).row_parts(1) == {"line": lines[2]}


def test_a_sheets_row_counts_once_however_many_lines_it_has():
    text = ',,\n"Loans\nof March",,\n' + CLEAN.replace("house", '"a\nhouse"')
    assert places(read_sheet(text, ReadOptions())) == ["sheet row 4", "sheet row 5", "sheet row 6"]
    assert places(read_sheet(text, ReadOptions(header_row=3, skip_footer=1))) == ["sheet row 4", "sheet row 5"]


def test_other_rows_are_counted():
    table = read('[{"a": 1}, {"a": 2}]')
    assert places(table) == ["row 1", "row 2"]
    assert table.after_rows(10).row_parts(1) == {"row": 12}


def test_cells_and_lines_are_those_of_the_standard_library():
    generator = random.Random(0)
    for _ in range(150):
        rows = [[str(number), "".join(generator.choices('ab,"\n\\é', k=4)) + "x"] for number in range(5)]
        file = io.StringIO()
        writer = csv.writer(file, lineterminator=generator.choice(["\n", "\r\n"]), quoting=generator.choice([0, 1]))
        writer.writerow(["id", "note"])
        lines = []
        for row in rows:
            file.write(generator.choice(["\n", *[""] * 9]))
            lines.append(f"line {file.getvalue().count(chr(10)) + 1}")
            writer.writerow(row)
        table = read(file.getvalue(), quoting="doubled")
        assert cells(table)["note"] == [note for _, note in rows]
        assert places(table) == lines


@pytest.mark.parametrize(
    "text",
    [
        "Report,March 2026\n" + CLEAN,
        "Report,March 2026,\n,,\n" + CLEAN,
        "Report,Loans\nMade,2026-03-31\n" + CLEAN,
        "Loans,,March\n" + CLEAN,
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "   ").replace("\n", " \n "),
        '"id"\t"amount"\t"purpose"\n"1"\t1\t900\t"car"\n"2"\t2\t800\t"house"\n"3"\t3\t700\t"car"\n',
        '"id" "amount" "purpose"\n"a" 1 900 "car"\n"b" 2 800 "house"\n"c" 3 700 "car"\n',
    ],
)
def test_titles_spaces_and_row_names_give_the_table_and_a_warning(text):
    table = read(text)
    assert cells(table) == TABLE
    assert table.warnings


def test_a_title_above_columns_of_words():
    assert list(read("Report,March,\nname,city,late\nAda,Rome,yes\nBo,Rome,no\n").columns) == ["name", "city", "late"]


@pytest.mark.parametrize(
    ("text", "code", "options"),
    [
        (ROWS, "no_header", {"column_names": NAMES}),
        ("Loans\n" + ROWS, "no_header", {"column_names": NAMES}),
        (",X1,X2\n" + CLEAN, "two_headers", {"header_row": 2}),
        (CLEAN.replace("\n1", "\nno.,EUR,\n1"), "two_headers", {"header_row": 2, "column_names": NAMES}),
        (CLEAN + "Total,2400,\n", "footer_row", {"skip_footer": 1}),
        (CLEAN + ",,\nTotal,2400,\n\nSource: the ledger,,\n", "footer_row", {"skip_footer": 2}),
        (CLEAN + "Total funded: 2400,,\n", "footer_row", {"skip_footer": 1}),
        (CLEAN + "\n(3 rows)\nDone\n", "ragged_row", {"skip_footer": 2}),
        ("amount,purpose\n" + ROWS, "ragged_row", {"header_row": 1, "column_names": NAMES}),
    ],
)
def test_the_advice_for_a_header_or_a_footer_gives_the_table(text, code, options):
    with pytest.raises(InvalidInput) as refusal:
        read(text)
    assert refusal.value.code == code
    for name, value in options.items():
        assert f"{name}={'a,b,c' if name == 'column_names' else value}" in advised_options(refusal.value.remedy)
    assert cells(read(text, **options)) == TABLE


@pytest.mark.parametrize(
    "text",
    [
        "39, State-gov, 77516, <=50K\n50, Private, 83311, >50K\n",
        "?,1.5,yes\n3,2.5,no\n4,0.5,no\n",
        "2026-01-05,Ada\n2026-01-06,Bo\n",
        "vhigh,small,low,unacc\nvhigh,small,med,unacc\nlow,big,low,acc\n",
        "0,0,1\n1,0,1\n",
        "A11 6 1169\nA12 48 5951\n",
    ],
)
def test_a_record_is_never_taken_for_the_header(text):
    with pytest.raises(InvalidInput, match=r"no header: line 1 .*\?header_row=0"):
        read(text)
    table = read(text, header_row=0)
    assert places(table)[0] == "line 1"
    assert table.rows == text.count("\n")
    assert next(iter(table.columns)) == "column_1"


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n5,6,7\n5,1,2\n",
        "name,2025,2026\nAda,5,6\nBo,7,8\n",
        "7,3,y\n5,6,1\n5,6,0\n",
        "name,city\nAda,Rome\nBo,Oslo\n",
        "a,b\nNA,null\n1,2\n3,4\n",
        "firm,amount\nShell,1\nAral,2\nTotal Energy,3\n",
        "loss,amount\nTotal,1\nPartial,2\nPartial,2\nTotal,3\n",
        "name,a,b\nAda Lee,1,2\nBo Ray,1,2\nCy Young,,\n",
        'id,address,y\n1,"1 Main St, Apt 2\nRome, IT",0\n2,"2 Side St\nOslo",1\n',
    ],
)
def test_an_ordinary_table_raises_no_doubt(text):
    table = read(text)
    assert table.rows == len(list(csv.reader(io.StringIO(text)))) - 1
    assert not table.warnings


def test_a_doubt_can_be_overruled():
    assert list(read("7,3\n5,6\n", header_row=1).columns) == ["7", "3"]
    assert read("a,b\nlow,high\n1,2\n", header_row=1).rows == 2
    assert read(CLEAN + "Total,2400,\n", skip_footer=0).rows == 4
    assert read('a,b\n"x,y\nz",1\n', quoting="doubled").rows == 1
    assert list(read("a b c\n1 Main St\n", delimiter=",").columns) == ["a b c"]
    with pytest.raises(InvalidInput, match="no header on line 9"):
        read(CLEAN, header_row=9)


def test_a_footer_can_be_reported_as_a_bad_row():
    table = read(CLEAN + "Total,2400,\n", reports_bad_rows=True)
    assert list(table.faults) == [3]


@pytest.mark.parametrize(("delimiter", "spelling"), [(":", ":"), ("~", "~"), (" ", "space")])
def test_a_lone_column_that_looks_like_several_names_the_delimiter(delimiter, spelling):
    text = "a,b\n1,2\n".replace(",", delimiter)
    assert advised_options(read(text).warnings[0].remedy) == [f"delimiter={spelling}"]
    assert cells(read(text, delimiter=delimiter)) == {"a": ["1"], "b": ["2"]}


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n"])
@pytest.mark.parametrize(
    ("written", "quoting", "shops"),
    [
        (['"Big Shop', "b", 'screens 14"'], "none", None),
        (['"Big Shop', 'screens 14"', "b"], "none", None),
        (['"Big Shop', "b", "c"], "none", None),
        (['"Big" or "Small"', "b", "c"], "none", None),
        (['"The \\"Best\\" Shop"', "C:\\temp", '"x\\\\"'], "backslash", ['The "Best" Shop', "C:\\temp", "x\\"]),
    ],
)
def test_a_quote_never_merges_rows_or_vanishes(delimiter, end, written, quoting, shops):
    rows = [["id", "shop", "y"], *([str(number), shop, "0"] for number, shop in enumerate(written))]
    text = "".join(delimiter.join(row) + end for row in rows)
    with pytest.raises(InvalidInput) as refusal:
        read(text)
    assert f"quoting={quoting}" in advised_options(refusal.value.remedy)
    assert cells(read(text, quoting=quoting))["shop"] == (shops or written)


@pytest.mark.parametrize(
    "text",
    [
        'id,shop,y\r1,"Big,0\r2,b,1\r3,c",0\r',
        'id,shop,y\n1,"Big,0,\n2,b,1,\n3,c",0,\n',
        'id,shop,y\n1,"Big,0\n2,b\n3,c",0\n',
    ],
    ids=["carriage returns", "trailing delimiters", "a ragged row"],
)
def test_stray_quotes_around_untidy_rows_are_found(text):
    with pytest.raises(InvalidInput, match=r"line 2 .*quoting=none"):
        read(text)
    assert read(text, quoting="none", reports_bad_rows=True).rows == 3


def test_stray_quotes_are_found_beside_a_true_cell_of_several_lines():
    clean = 'id,shop,y\n1,"Main Street, 4\nLeeds, UK",0\n2,"a\nb",0\n3,c,1\n'
    assert read(clean).rows == 3
    with pytest.raises(InvalidInput, match=r"line 7 .*quoting=none"):
        read(clean + '4,"Big,0\n5,d,1\n6,14",0\n')


def test_an_unknown_encoding_is_refused_by_its_code():
    with pytest.raises(InvalidInput) as refusal:
        read("a,b\n1,2\n", encoding="klingon")
    assert refusal.value.code == "unknown_encoding"


def test_a_stray_quote_far_down_is_found():
    with pytest.raises(InvalidInput, match=r"line 302 .*quoting=none"):
        read("id,amount,purpose\n" + ROWS * 100 + '4,5,"a" or "b"\n')


def test_stated_names_never_turn_a_header_into_a_record():
    text = "a,b,c\n" + ROWS
    with pytest.raises(InvalidInput) as refusal:
        read(text, column_names=NAMES)
    assert advised_options(refusal.value.remedy) == ["header_row=1", "header_row=0"]
    assert cells(read(text, column_names=NAMES, header_row=1)) == TABLE
    assert read(text, column_names=NAMES, header_row=0).rows == 4


def test_spaces_under_a_title_name_the_delimiter():
    text = "March loans\n" + CLEAN.replace(",", " ")
    assert advised_options(read(text).warnings[0].remedy) == ["delimiter=space"]
    assert cells(read(text, delimiter=" ")) == TABLE


def test_a_cell_may_be_nearly_as_long_as_a_line():
    cell = "-" * 900_000 + "a"
    assert cells(read(f"a,b\n{cell},2\n1,2\n"))["a"] == [cell, "1"]


@pytest.mark.parametrize(
    ("text", "line", "rows"),
    [
        ('id,"size,y\n1,5,0\n2,14",1\n3,4,0\n', 1, 3),
        ('Sizes\nid,y,"name\n1,0,a\n2,1,14"\n3,0,b\n4,0,c\n', 2, 4),
        ('shop\n"Big\nb\n14"\nd\n', 2, 4),
    ],
)
def test_stray_quotes_are_found_in_the_header_and_in_a_lone_column(text, line, rows):
    with pytest.raises(InvalidInput, match=rf"line {line} .*quoting=none"):
        read(text)
    assert read(text, quoting="none").rows == rows
    assert read(text, quoting="doubled").rows == rows - 2


@pytest.mark.parametrize("first_row", ["1,2,3", "10,20,30"])
def test_a_first_row_that_counts_upwards_may_be_a_record(first_row):
    text = f"{first_row}\n4,5,6\n7,8,9\n"
    with pytest.raises(InvalidInput, match="header_row=0"):
        read(text)
    assert read(text, header_row=0).rows == 3
    assert list(read(text, header_row=1).columns) == first_row.split(",")
