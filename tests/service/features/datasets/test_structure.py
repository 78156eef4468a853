"""A file's structure by every way in: advice that works, errors that name the line, and bounds on memory."""

import io
import json
import re
from importlib.resources import files

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from breakeven.errors import InvalidInput
from breakeven.tables.file_options import FILE_OPTIONS
from breakeven.tables.write import write_table
from breakeven_service.cli.remedies import describe
from tests.support.files import advised_options, parquet_of, zip_of
from tests.support.loans import ok, problem, put

HEADER = "id,shop,amount,purpose\n"
ROWS = "1,a,900,car\n2,b,800,house\n3,c,9000,car\n"
CLEAN = HEADER + ROWS


def probabilities(response):
    assert response.status_code == 200, response.text
    return pl.read_csv(response.content)["probability"].to_list()


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (ROWS, ["column_names=a,b,c"]),
        (",X1,X2,X3\n" + CLEAN, ["header_row=2"]),
        (HEADER + "no.,,EUR,\n" + ROWS, ["header_row=2", "column_names=a,b,c"]),
        ("shop,amount,purpose\n" + ROWS, ["header_row=1", "column_names=a,b,c"]),
        (CLEAN + "Total,,10700,\n", ["skip_footer=1"]),
        (CLEAN + "(3 rows)\n", ["skip_footer=1"]),
        (CLEAN.replace(",a,", ',"Big Shop,').replace(",c,", ',screens 14",'), ["quoting=none"]),
        (CLEAN.replace(",a,", ',"The \\"Best\\" Shop",'), ["quoting=backslash"]),
    ],
)
def test_following_the_advice_gives_the_clean_files_answers(api, policy, name, text, advice):
    query = "&".join(advice).replace("a,b,c", HEADER.strip())
    for method, path in (("PUT", f"/v1/datasets/{name}"), ("POST", f"{policy}/score")):
        refusal = problem(api.request(method, path, content=text), 422)
        assert set(advice) <= set(advised_options(refusal["detail"]))
    dataset = ok(api.put(f"/v1/datasets/{name}?{query}", content=text), 201)
    assert dataset["rows"] == 3
    assert [column["type"] for column in dataset["columns"]] == ["number", "category", "number", "category"]
    expected = probabilities(api.post(f"{policy}/score", content=CLEAN))
    assert probabilities(api.post(f"{policy}/score?{query}", content=text)) == expected

    error = InvalidInput(refusal["code"], "", remedy=refusal["remedy"], parts=refusal["parts"])
    assert all(f"--{option.replace('_', '-')}" in describe(error) for option in advice)


@pytest.mark.parametrize("query", ["delimiter=ab", 'delimiter="', "header_row=-1", "quoting=single"])
def test_a_wrong_option_is_refused(api, name, query):
    assert query.partition("=")[0] in json.dumps(problem(api.put(f"/v1/datasets/{name}?{query}", content=CLEAN), 422))


def test_the_console_offers_every_option():
    script = (files("breakeven_service") / "console" / "files.js").read_text()
    assert set(re.findall(r"^    (\w+): \{", script, re.MULTILINE)) == set(FILE_OPTIONS)


def test_a_bad_record_is_named_by_its_line_and_pointed_to_by_its_number(api, policy):
    text = "Loans\n\n" + CLEAN.replace("800", "much").replace("9000", "more")
    refusal = problem(api.post(f"{policy}/score", content=text), 422, "invalid_record")
    assert refusal["detail"].startswith('Line 5: "amount" is "much"')
    assert refusal["parts"] == {"record": 1, "line": 5}
    assert [fault["pointer"] for fault in refusal["errors"]] == ["/records/1/amount", "/records/2/amount"]
    assert refusal["errors"][1]["detail"].startswith("Line 6: ")
    workbook = write_table(pl.DataFrame({"amount": ["900", "much"], "purpose": ["a\nb", "car"]}), "xlsx")
    assert problem(api.post(f"{policy}/score", content=workbook), 422)["detail"].startswith("Sheet row 3 (cell A3): ")


def test_a_bad_outcome_is_named_by_its_line(api, name):
    put(api, name, model="loans", costs={"ratio": 20}, id_field="id")
    for row in (",1", "b,perhaps"):
        refusal = problem(api.post(f"/v1/policies/{name}/outcomes", content=f"id,label\na,1\n\n{row}\n"), 422)
        assert refusal["detail"].startswith("Line 4: ")


def test_a_reused_id_is_named_by_its_line(api, name):
    put(api, name, model="loans", costs={"ratio": 20}, id_field="id")
    path = f"/v1/policies/{name}/score"
    probabilities(api.post(path, content=CLEAN))
    refusal = problem(api.post(path, content=CLEAN.replace("800", "801")), 409, "id_reused")
    assert refusal["errors"][0]["detail"].startswith("Line 3: ")


def test_a_zip_archive_and_an_unused_nested_field_are_scored(api, policy):
    expected = probabilities(api.post(f"{policy}/score", content=CLEAN))
    assert probabilities(api.post(f"{policy}/score", content=zip_of({"t.csv": CLEAN}))) == expected
    lines = pl.read_csv(CLEAN.encode()).with_columns(meta=pl.struct("shop")).write_ndjson()
    answer = api.post(f"{policy}/score", content=lines)
    assert pl.read_ndjson(io.BytesIO(answer.content))["probability"].to_list() == expected
    kept = pl.read_ndjson(io.BytesIO(api.post(f"{policy}/score?keep=meta", content=lines).content))
    assert kept["meta.shop"].len() == len(expected)


def test_a_small_file_of_much_repeated_text_is_refused(api, policy):
    note = pa.DictionaryArray.from_arrays(np.zeros(65_000, np.int32), ["x" * 100_000])
    table = pa.table({"amount": np.ones(65_000), "purpose": ["car"] * 65_000, "note": note})
    problem(api.post(f"{policy}/score", content=parquet_of(table, store_schema=False)), 413, "too_large")
