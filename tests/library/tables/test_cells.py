"""What a cell is taken to mean at upload."""

import io
import itertools
import re
from datetime import UTC, datetime
from urllib.parse import parse_qs

import polars as pl
import pytest

from breakeven.errors import InvalidInput
from breakeven.tables.cells import AmbiguousColumn, Cells
from breakeven.tables.dates import read_date, read_dates
from breakeven.tables.infer import typed_table
from breakeven.tables.notation import Notation
from breakeven.tables.numbers import NumberReadings, read_number, unit_of
from breakeven.tables.options import ReadOptions, split_types
from breakeven.tables.read import read_file
from breakeven.tables.table import Table
from breakeven.tables.write import write_table


def table_of(cells, **options):
    """A table whose column x has these cells: text in a CSV file, or a series in a Parquet file."""
    frame = pl.DataFrame({"x": cells, "y": range(len(cells))})
    file = io.BytesIO()
    if isinstance(cells, pl.Series):
        frame.write_parquet(file)
    else:
        frame.write_csv(file, separator=";")
    options = ReadOptions(**options)
    return typed_table(read_file(file.getvalue(), options), options)


def values_of(cells, **options):
    return table_of(cells, **options).columns["x"].to_list()


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


DATES = {
    "03JAN2024": utc(2024, 1, 3),
    "03jan24": utc(2024, 1, 3),
    "03JAN2024:01:02:03": utc(2024, 1, 3, 1, 2, 3),
    "03-JAN-24 01.02.03.250000 PM": utc(2024, 1, 3, 13, 2, 3, 250000),
    "03/Jan/2024:01:02:03 +0100": utc(2024, 1, 3, 0, 2, 3),
    "Wed, 03 Jan 2024 01:02:03 GMT": utc(2024, 1, 3, 1, 2, 3),
    "Wednesday, January 3, 2024": utc(2024, 1, 3),
    "Wed Jan  3 01:02:03 CET 2024": utc(2024, 1, 3, 0, 2, 3),
    "Wed Jan 03 01:02:03 2024": utc(2024, 1, 3, 1, 2, 3),
    "2024年1月3日": utc(2024, 1, 3),
    "Jan-2024": utc(2024, 1, 1),
    "September 2024": utc(2024, 9, 1),
    "2024-02": utc(2024, 2, 1),
    "02/2024": utc(2024, 2, 1),
    "2024-01-03 01:02:03 CET": utc(2024, 1, 3, 0, 2, 3),
    "2024-07-03 12:02 am PDT": utc(2024, 7, 3, 7, 2),
    "2024-07-03 13:30 pm": utc(2024, 7, 3, 13, 30),
    "03.04.2026": utc(2026, 4, 3),
    "04.25.2026": utc(2026, 4, 25),
    "25. 4. 2026": utc(2026, 4, 25),
    "2026. 04. 03.": utc(2026, 4, 3),
    "3. April 2026": utc(2026, 4, 3),
    "2026-Apr-03": utc(2026, 4, 3),
    "Apr-03-2026": utc(2026, 4, 3),
    "2026-Apr": utc(2026, 4, 1),
    "2026M04": utc(2026, 4, 1),
    "20260403T133005Z": utc(2026, 4, 3, 13, 30, 5),
    "2026-04-03 13:30:05,250": utc(2026, 4, 3, 13, 30, 5, 250000),
    "2026-04-03 13:30:05 +0200 CEST": utc(2026, 4, 3, 11, 30, 5),
    "Fri Apr 03 2026 13:30:05 GMT+0100": utc(2026, 4, 3, 12, 30, 5),
    "April 3, 2026 at 1:30 p.m.": utc(2026, 4, 3, 13, 30),
}
DATES_OF_DIGITS = {
    "20261118": utc(2026, 11, 18),
    "20261118.0": utc(2026, 11, 18),
    "20261118133005": utc(2026, 11, 18, 13, 30, 5),
    "20261118T1330Z": utc(2026, 11, 18, 13, 30),
}
NO_DATES = [
    "2024-07-03 13:30 am",
    "2024-07-03 13:30 a.m.",
    "2024-02-30",
    "2019-20",
    "1234-05",
    "3.4.26",
    "Jan-24",
    "2024-01-03 01:02 IST",
    "May",
]


@pytest.mark.parametrize(("cell", "time"), DATES.items())
def test_dates_as_other_programs_write_them(cell, time):
    assert values_of([cell, "."]) == [time, None]


@pytest.mark.parametrize("cell", NO_DATES)
def test_what_is_no_date(cell):
    with pytest.raises(InvalidInput, match="not a date"):
        values_of([cell], types={"x": "datetime"})


def test_digits_are_a_date_only_if_that_is_stated():
    assert values_of(["20261118"]) == [20261118]
    assert values_of(pl.Series(["20261118"])) == ["20261118"]
    assert values_of(list(DATES_OF_DIGITS), types={"x": "datetime"}) == list(DATES_OF_DIGITS.values())
    for cells in (pl.Series([20261118]), pl.Series([20261118.0])):
        assert values_of(cells, types={"x": "datetime"}) == [utc(2026, 11, 18)]


def test_a_stated_date_order_holds_for_dots():
    assert values_of(["03.04.2026", "03.04.26"], date_order="mdy") == [utc(2026, 3, 4)] * 2
    with pytest.raises(InvalidInput, match="not a date"):
        values_of(["03.04.2026", "31.03.2026"], date_order="mdy")


def test_a_column_in_both_date_orders_is_not_told_to_name_one():
    with pytest.raises(InvalidInput, match="in one order"):
        values_of(["13/01/2026", "01/13/2026"])


def test_one_date_is_read_as_a_column_of_them():
    cells = [*DATES, *DATES_OF_DIGITS, *NO_DATES, "3/4/26", "31/12/69 23:59:59.5-03:30", "", "5"]
    for order, times in read_dates(pl.Series(cells)).items():
        assert [read_date(cell, order) for cell in cells] == times.to_list()


def test_one_number_is_read_as_a_column_of_them():
    digits = ["5", "1,234", "1.234", "1.234,5", "12,34,567.5", "1 234", "1'234.50", ",5", "1e3", "1e999", ".", "1,2,3"]
    forms = [
        "{}",
        "-{}",
        "({})",
        "{}-",
        "\u2212{}",
        "{}%",
        "{} %",
        "€{}",
        "-R${}",
        "({} zł)",
        "{} EUR",
        "kr. {}",
        "1€{}",
    ]
    cells = [form.format(each) for form, each in itertools.product(forms, digits)]
    readings = NumberReadings.of(pl.Series(cells), point_is_decimal=False)
    for mark, numbers in readings.by_mark.items():
        assert [read_number(cell, mark) for cell in cells] == numbers.to_list()
    assert [unit_of(cell) for cell in cells] == readings.units.to_list()


def test_numbers_as_other_programs_write_them():
    assert values_of(["0,50 zł", "1 037,50 zł", "2 PLN", "(3 zł)"]) == [0.5, 1037.5, 2, -3]
    assert values_of(["THB 12.50", "3THB"]) == [12.5, 3]
    assert values_of([".", "1", ".", "2"]) == [None, 1, None, 2]
    assert values_of(["1€50", "2€50"]) == ["1€50", "2€50"]


def comma_separated(text, **options):
    return typed_table(read_file(text.encode(), ReadOptions(**options)), ReadOptions(**options))


@pytest.mark.parametrize("text", ["x,y\n1.100,0\n950,1\n", 'x,y\n1.100,"0,5"\n2.125,1\n'])
def test_a_comma_separated_file_that_hints_at_thousands_is_asked_about(text):
    with pytest.raises(InvalidInput, match=r'"x", line 2, has "1\.100"'):
        comma_separated(text)
    assert comma_separated(text, decimal=",").columns["x"][0] == 1100


@pytest.mark.parametrize("cells", ["1.100 2.500 0", "1.125 950", "1.100 950 0.250", "1.100 950 2.5"])
def test_with_no_such_hint_its_points_are_decimal(cells):
    table = comma_separated("x,y\n" + "".join(f"{cell},0\n" for cell in cells.split()))
    assert table.columns["x"].to_list() == [float(cell) for cell in cells.split()]


def test_a_column_that_is_stated_to_hold_codes_shows_no_decimal_mark():
    table = comma_separated("x;version;rate\n1.100;1.10;0,5\n", types={"version": "category"})
    assert table.columns["x"][0] == 1100


@pytest.mark.parametrize(
    "template",
    [
        "{} kg",
        "{} months",
        "R {}.50",
        "<{}.5",
        "2024-01-{:02} 01:02:03 IST",
        "{}. März 2024",
        "2024_01_{}",
        "20{:02}Q1",
    ],
)
def test_quantities_and_times_that_are_not_read_are_warned_of(template):
    [warning] = table_of([template.format(number) for number in range(1, 25)]).warnings
    assert warning.code == "values_as_category"


@pytest.mark.parametrize("template", ["user{}", "C{:04}", "2024-{:06}", "10.0.0.{}"])
def test_codes_are_not_warned_of(template):
    assert not table_of([template.format(number) for number in range(25)]).warnings


def test_a_failed_calculation_is_never_a_category():
    ratios = table_of(["#DIV/0!", "0.5"] * 3)
    assert ratios.columns["x"].to_list() == [None, 0.5] * 3
    assert "#DIV/0! in 3 cells" in str(ratios.warnings)
    for cells in (["#REF!", "0.5"] * 3, ["inf", "0.5"] * 3, ["#DIV/0!", "0.5", "2"]):
        with pytest.raises(InvalidInput, match="not a finite number"):
            values_of(cells)


def test_na_beside_regions_is_north_america():
    assert values_of(["NA", "EMEA", "APAC", "N/A"]) == ["NA", "EMEA", "APAC", None]
    assert values_of(["NA", "SA", "Asia"]) == ["NA", "SA", "Asia"]
    assert values_of(["NA", "EMEA"], missing=("NA",)) == [None, "EMEA"]
    assert values_of(["NA", "LOW", "HIGH"]) == [None, "LOW", "HIGH"]


def test_a_word_for_no_value_holds_in_any_spelling():
    assert values_of(["a", "-999", "-999.0", "Weiß nicht"], missing=("-999", "weiß nicht")) == ["a", None, None, None]
    assert values_of(["1,5", "-999,0"], missing=("-999",)) == [1.5, None]
    for cells in (["2026-01-01", "31 Dec 9999"], pl.Series([utc(2026, 1, 1), utc(9999, 12, 31)])):
        assert values_of(cells, missing=("9999-12-31",)) == [utc(2026, 1, 1), None]


def advised_options(remedy):
    """Each query that a remedy names, as options."""
    for query in re.findall(r"\?(\S+?)[,.]?(?: |$)", remedy):
        [(option, [value])] = parse_qs(query).items()
        if option == "types":
            yield {"types": dict(entry.rsplit(":", 1) for entry in split_types(value))}
        elif option == "missing":
            yield {"missing": tuple(value.split(","))}
        else:
            yield {option: {"point": ".", "comma": ","}.get(value, value)}


@pytest.mark.parametrize(
    ("cells", "stated", "option_count"),
    [
        (pl.Series([1.0, float("inf"), 2.0, -float("inf")]), {}, 2),
        (pl.Series([0, 2**31 - 1], dtype=pl.Int32).cast(pl.Date), {}, 2),
        (["1", "2", "Infinity", "-inf"], {}, 2),
        (["1", "2", "#REF!"], {}, 2),
        (["1", "2", "a+b & 50%? " + "long " * 9], {}, 2),
        (["1", "2", "one, two"], {}, 1),
        ([*map(str, range(99)), "tbd", "later", "skip"], {"missing": ("skip",)}, 2),
        (["2026-01-01", "2026-01-02", "never"], {}, 2),
        (["1.100", "2"], {}, 2),
        (["03/04/2026"], {}, 2),
    ],
)
def test_each_option_that_an_error_names_gets_the_file_read(cells, stated, option_count):
    with pytest.raises(InvalidInput) as error:
        table_of(cells, **stated)
    advice = list(advised_options(error.value.remedy))
    assert len(advice) == option_count
    for options in advice:
        assert table_of(cells, **stated | options).rows == len(cells)


def test_a_name_in_types_may_hold_a_comma():
    assert split_types("a, b:number, c:d:category,") == ["a, b:number", "c:d:category"]


@pytest.mark.parametrize(
    ("cells", "options", "notation"),
    [
        (["1", "2.5", ""], {}, None),
        (["2026-01-01"], {}, None),
        (["1", "NA"], {}, Notation(missing=("na",))),
        (["1"], {"missing": ("-999",)}, Notation(missing=("-999",))),
        (["7.5%", "25%"], {}, Notation(unit="%", decimal=".")),
        (["1.100,5 EUR", "€2"], {}, Notation(unit="€", decimal=",")),
        (["1.125", "0.5"], {}, Notation(decimal=".")),
        (["(5)"], {}, Notation()),
        (["4/13/2026"], {}, Notation(date_order="mdy")),
    ],
)
def test_a_table_keeps_how_its_columns_were_written(cells, options, notation):
    table = table_of(cells, **options)
    assert table.notations.get("x") == notation
    assert Table.from_parquet(table.to_parquet(), only=["x"]).notations == ({"x": notation} if notation else {})


def test_long_codes_with_a_fraction_of_zeros_stay_apart():
    codes = ["1234567890123456789.00", "1234567890123456790.00"]
    assert values_of(codes) == codes
    assert values_of(["100000000000000000000.00", "2.50"]) == [1e20, 2.5]


def amounts_after_training_with_commas(file):
    table = read_file(file, ReadOptions())
    return Cells(table, ReadOptions(), {"amount": Notation(decimal=",")}).numbers("amount").values.to_list()


@pytest.mark.parametrize("file_format", ["json", "jsonl", "xlsx"])
@pytest.mark.parametrize("ratio", [1, 0.25, 0.125])
def test_text_keeps_the_mark_of_training_beside_true_numbers(file_format, ratio):
    file = write_table(pl.DataFrame({"amount": ["6.464", "950"], "ratio": ratio}), file_format)
    assert amounts_after_training_with_commas(file) == [6464, 950]


def test_a_json_number_is_never_read_with_the_comma_of_training():
    assert amounts_after_training_with_commas(b'[{"amount": 6.464, "ratio": 0.25}]') == [6.464]
    with pytest.raises(AmbiguousColumn):
        amounts_after_training_with_commas(b'[{"amount": "1.100", "ratio": 0.25}, {"amount": 6.464}]')
