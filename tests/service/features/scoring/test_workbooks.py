"""Workbooks that are uploaded or scored, and the workbook that comes back."""

import re
from datetime import datetime, time, timedelta

import pytest

from tests.support.loans import ok, problem, put, score
from tests.support.workbooks import Formatted, cells_by_name, values_by_name, workbook

FAILED_ROWS = [
    ["Loans of March"],
    [],
    ["ref", "amount", "purpose", "unused"],
    ["a", 900, "car", "#REF!"],
    ["b", "#REF!", "car", 1],
    [],
    ["c", "=B4*1", "car", 2],
    ["d", 900, "#VALUE!", 3],
    ["e", "#N/A", "car", "=1+1"],
]


def post(api, name, rows, query=""):
    return api.post(f"/v1/policies/{name}/score{query}", content=workbook(rows))


def test_an_error_cell_or_an_unsaved_formula_is_a_bad_row_only_where_it_is_read(api, name):
    put(api, name, model="loans", costs={"ratio": 20})
    refusal = problem(post(api, name, FAILED_ROWS), 422, "invalid_record")
    assert refusal["detail"].startswith('Sheet row 5: "amount" is "#REF!" in cell B5')
    assert refusal["parts"]["cell"] == "B5"
    assert len(refusal["errors"]) == 3

    errors = values_by_name(post(api, name, FAILED_ROWS, "?on_error=report").content)["error"]
    assert [error and re.search(r"cell (\w+)", error)[1] for error in errors] == [None, "B5", "B7", "C8", None]
    assert "no saved value" in errors[2]

    results = values_by_name(post(api, name, FAILED_ROWS[:5], "?missing=%23REF!").content)
    without_amount = score(api, name, [{"amount": None, "purpose": "car"}])["results"][0]
    assert results["probability"][1] == pytest.approx(without_amount["probability"])


def test_any_bad_cell_is_named_by_its_address(api, name):
    put(api, name, model="loans", costs={"ratio": 20})
    rows = [["Loans"], ["purpose", "Amount"], ["car", 1], [], ["car", "much"], ["car", 2]]
    assert problem(post(api, name, rows), 422)["detail"].startswith("Sheet row 5 (cell B5): ")


def test_an_upload_with_error_cells_is_refused_with_advice_that_works(api, name):
    path = f"/v1/datasets/{name}"
    assert "(cell B7)" in problem(api.put(path, content=workbook(FAILED_ROWS)), 422, "unsaved_formula")["detail"]
    data = workbook([["amount", "purpose"], [1, "#NAME?"], ["#DIV/0!", "car"], ["#REF!", "car"], [4, "house"]])
    refusal = problem(api.put(path, content=data), 422, "error_cell")
    assert "sheet row 3 (cell A3)" in refusal["detail"]
    dataset = ok(api.put(path + re.search(r"\?missing=\S+", refusal["detail"])[0], content=data), 201)
    assert [(column["type"], column["missing"]) for column in dataset["columns"]] == [("number", 2), ("category", 1)]


def test_an_error_cell_is_no_id_and_a_reused_id_fails_its_row(api, name):
    put(api, name, model="loans", costs={"ratio": 20}, id_field="ref")
    rows = [["ref", "id", "amount", "purpose"], ["a", 1, 1, "car"], ["#N/A", 2, 2, "car"], ["a", 3, 3, "car"]]
    results = values_by_name(post(api, name, rows, "?keep=*&on_error=report").content)
    assert results["id"] == ["a", None, None]
    assert results["input.id"] == [1, 2, 3]
    assert "other values" in results["error"][2]


def test_kept_cells_come_back_as_they_were(api, name):
    put(api, name, model="loans", costs={"ratio": 20})
    columns = {
        "amount": [Formatted(900.5, '"$"0.00'), "much", 7],
        "purpose": ["car", "car", "car"],
        "id": ["1234567890123456781", "1234567890123456782", "12"],
        "at": [time(9, 30), time(0, 0), "late"],
        "waited": [Formatted(timedelta(hours=30), "[h]:mm"), None, None],
        "day": [datetime(2026, 3, 31), datetime(2026, 3, 31, 9, 30), "#REF!"],
        "urgent": [True, False, "TRUE"],
        "zip": [Formatted(501, "00000"), "00502", None],
        "rate": [Formatted(0.075, "0.0%"), 0.5, " padded "],
        "action": ["call", "wait", None],
    }
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    returned = cells_by_name(post(api, name, rows, "?keep=*&on_error=report").content)
    for column, sent in cells_by_name(workbook(rows)).items():
        kept = returned["input.action" if column == "action" else column]
        for attribute in ("value", "data_type", "number_format"):
            assert [getattr(cell, attribute) for cell in kept] == [getattr(cell, attribute) for cell in sent]
    assert [cell.value is None for cell in returned["action"]] == [False, True, False]
