import io
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter
from openpyxl.utils.datetime import MAC_EPOCH

from breakeven.errors import InvalidInput, TooLarge
from breakeven.tables.infer import typed_table
from breakeven.tables.options import ReadOptions
from breakeven.tables.read import read_file
from breakeven.tables.sheet_cells import cells_from_text
from breakeven.tables.write import write_table
from tests.support.workbooks import Formatted, book_of, cells_by_name, saved, values_by_name, workbook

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


def text_of(data, **options):
    return {name: column.to_list() for name, column in read_file(data, ReadOptions(**options)).columns.items()}


def with_markup_replaced(data, old, new):
    """The workbook as another program might have written it."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


PLAIN_CELLS = [
    (Formatted(1.25, "[hh]:mm:ss"), "108000"),
    (time(9, 30), "09:30:00"),
    (date(2026, 3, 31), "2026-03-31 00:00:00"),
    (datetime(2026, 3, 31, 9, 30, 15, 250_000), "2026-03-31 09:30:15.250"),
    (True, "true"),
    ("00501", "00501"),
    (Formatted(1234.5, "#,##0.00"), "1234.5"),
    (Formatted(7.5, '0.0"%"'), "7.5"),
    ("#DIV/0!", "#DIV/0!"),
]
TELLING_CELLS = [
    (Formatted(501, "00000"), "00501"),
    (Formatted(0.075, "0.0%"), "7.5%"),
    (Formatted(9000.5, "#,##0.00 [$€-407]"), "9000.5 €"),
    (Formatted(1.25, "h:mm"), "108000"),
    (Formatted(90 / 86400, "mm:ss"), "90"),
    ("=1+1", "=1+1"),
]
RARER_CELLS = [
    (Formatted(-0.25, "[h]:mm"), "-21600"),
    (Formatted(1.25, 'd "days" h:mm'), "108000"),
    (Formatted(1234567, "00000"), "1234567"),
    (Formatted(501, "0000#"), "00501"),
    (Formatted(501, "#00000"), "00501"),
    (Formatted(5, "###0"), "5"),
    (Formatted(12345678, r"000\-00\-0000"), "012-34-5678"),
    (Formatted(42, '"ID-"0000'), "ID-0042"),
    (Formatted(-12, '_("$"* #,##0_);_("$"* (#,##0)'), "-12 $"),
    (Formatted(3, "[$-409]0.00"), "3"),
    (datetime(1885, 5, 4), "1885-05-04 00:00:00"),
]


@pytest.mark.parametrize("cases", [PLAIN_CELLS, PLAIN_CELLS + TELLING_CELLS + RARER_CELLS], ids=["quick", "detailed"])
@pytest.mark.parametrize("counts_from_1904", [False, True])
def test_each_cell_is_read_as_what_the_sheet_shows(cases, counts_from_1904):
    book = book_of([[f"c{index}" for index in range(len(cases))], [value for value, _ in cases]])
    if counts_from_1904:
        book.epoch = MAC_EPOCH
    assert list(text_of(saved(book)).values()) == [[text] for _, text in cases]


@pytest.mark.parametrize(("value", "text"), [*TELLING_CELLS, RARER_CELLS[-1]], ids=str)
def test_one_telling_cell_is_enough_to_have_the_details_read(value, text):
    assert text_of(workbook([["id", "x"], ["a", value]]))["x"] == [text]


def test_durations_codes_and_units_get_their_types():
    rows = [
        ["waited", "zip", "rate", "fee"],
        [Formatted(1.25, "[h]:mm"), Formatted(501, "00000"), Formatted(0.07, "0%"), Formatted(1.125, '"$"0.00')],
        [time(9, 30), Formatted(90210, "00000"), 0.005, 2],
    ]
    options = ReadOptions(decimal=",")
    columns = typed_table(read_file(workbook(rows), options), options).columns
    assert {name: column.to_list() for name, column in columns.items()} == {
        "waited": [108_000, 34_200],
        "zip": ["00501", "90210"],
        "rate": [0.07, 0.005],
        "fee": [1.125, 2],
    }


def test_a_long_whole_number_keeps_the_digits_that_the_file_has():
    data = workbook([["id", "x"], [771, 1], [772, 2]])
    data = with_markup_replaced(data, b"<v>77", b"<v>123456789012345678")
    assert text_of(data)["id"] == ["1234567890123456781", "1234567890123456782"]


def test_a_formula_is_its_saved_value_unless_that_only_holds_its_place():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["saved", "placeholder", "blank"])
        for row, value in enumerate([0, 5], start=1):
            sheet.write_formula(row, 0, f"={value}+0", None, value)
            sheet.write_formula(row, 1, "=2+2")
            sheet.write_formula(row, 2, '=""', None, "EMPTY")
    data = with_markup_replaced(file.getvalue(), b"EMPTY", b"")
    text = text_of(data)
    assert text["saved"] == ["0", "5"]
    assert text["placeholder"] == ["=2+2", "=2+2"]
    assert not any(text["blank"])
    saved_by_excel = with_markup_replaced(data, b' fullCalcOnLoad="1"', b"")
    assert text_of(saved_by_excel)["placeholder"] == ["0", "0"]


def test_a_last_row_of_unsaved_formulas_is_not_lost():
    assert text_of(workbook([["a", "b"], [1, 2], ["=A2", "=B2"]]), skip_footer=0)["b"] == ["2", "=B2"]


def test_a_cell_that_is_merged_across_rows_is_in_each():
    book = book_of([["Loans"], [], ["region", "amount", "fee"], ["north", 1, 5], [None, 2, 6], [None, 3, 7]])
    book.active.merge_cells("A1:C2")
    book.active.merge_cells("A4:A5")
    table = read_file(saved(book), ReadOptions())
    assert table.columns["region"].to_list() == ["north", "north", None]
    assert "merged" in str(table.warnings)


def test_a_row_is_named_as_the_sheet_numbers_it():
    rows = [["Loans of March"], [], ["id", "note", "amount"], [1, "two\nlines", 5], [], [2, "b", 6]]
    table = read_file(workbook(rows, first_row=2, first_column=25), ReadOptions())
    assert [table.describe_row(row) for row in range(table.rows)] == ["sheet row 5", "sheet row 7"]
    assert table.part(1, 2).describe_row(0, "amount") == "sheet row 7 (cell AA7)"


def test_a_lone_column_keeps_its_rows_apart():
    table = read_file(workbook([["x"], [1], [], ["a\rb"], [3]], first_row=3), ReadOptions())
    assert table.columns["x"][-1] == "3"
    assert table.describe_row(table.rows - 1) == "sheet row 7"


def test_a_sheet_with_no_cells_is_empty():
    with pytest.raises(InvalidInput, match="empty"):
        read_file(workbook([]), ReadOptions())


def test_typed_values_are_written_as_their_types_or_else_as_text():
    columns = {
        "id": [1234567890123456781, 7],
        "count": [7, None],
        "code": ["123", "TRUE"],
        "flag": [True, False],
        "clock": [time(9, 30), None],
        "waited": [timedelta(hours=30), None],
        "day": [date(2026, 3, 31), date(1885, 5, 4)],
        "at": [datetime(2026, 3, 31, 9, 30, tzinfo=UTC), None],
        "price": [Decimal("1200.50"), None],
        "large": [1.2345678901234568e18, float("inf")],
        "nothing": [None, None],
    }
    assert values_by_name(write_table(pl.DataFrame(columns), "xlsx")) == columns | {
        "id": ["1234567890123456781", "7"],
        "day": [datetime(2026, 3, 31), "1885-05-04 00:00:00"],
        "at": [datetime(2026, 3, 31, 9, 30), None],
        "large": ["1.2345678901234568e+18", "inf"],
    }


def test_each_cell_of_a_text_file_gets_its_own_type():
    mixed = pl.Series(["1.5", "tbd", "TRUE", "09:30", "2026-03-31", "2026-02-31", None])
    codes = pl.Series(["007", "123", *[None] * 5])
    frame = pl.DataFrame(
        {
            "mixed": cells_from_text(mixed, point_is_decimal=True),
            "doubtful": cells_from_text(mixed, point_is_decimal=False),
            "codes": cells_from_text(codes, point_is_decimal=True),
        }
    )
    cells = cells_by_name(write_table(frame, "xlsx"))
    assert [cell.value for cell in cells["mixed"]][:6] == [
        1.5,
        "tbd",
        True,
        time(9, 30),
        datetime(2026, 3, 31),
        "2026-02-31",
    ]
    assert cells["doubtful"][0].value == "1.5"
    assert [cell.value for cell in cells["codes"][:2]] == ["007", "123"]
