import io
import re

import pytest

from tests.support.loans import loans, ok, problem, upload


def test_an_upload_says_how_it_was_read(api, name):
    frame = loans(200)
    dataset = upload(api, name, frame)
    assert dataset["rows"] == 200
    assert dataset["columns"] == [
        {"name": "amount", "type": "number", "missing": frame["amount"].null_count()},
        {"name": "purpose", "type": "category", "missing": 0},
        {"name": "defaulted", "type": "number", "missing": 0},
    ]
    assert dataset["created_at"].endswith("Z")
    assert ok(api.get(f"/v1/datasets/{name}")) == dataset


@pytest.mark.parametrize("method", ["write_csv", "write_parquet", "write_ndjson"])
def test_the_same_table_again_is_a_200_in_any_format(api, method):
    file = io.BytesIO()
    getattr(loans(), method)(file)
    ok(api.put("/v1/datasets/loans", content=file.getvalue(), headers={"Content-Type": "application/json"}))


def test_another_table_under_the_name_is_a_409(api):
    problem(api.put("/v1/datasets/loans", content=loans(seed=1).write_csv()), 409, "dataset_exists")


def test_types_settle_a_column(api, name):
    dataset = ok(api.put(f"/v1/datasets/{name}?types=a:category,b:category", content="a,b,c\n1,2,3\n"), 201)
    assert [column["type"] for column in dataset["columns"]] == ["category", "category", "number"]
    assert (
        'Did you mean "types"'
        in problem(api.put(f"/v1/datasets/{name}?type=a:category", content="a\n1\n"), 422)["detail"]
    )
    assert "COLUMN:TYPE" in problem(api.put(f"/v1/datasets/{name}?types=a:prose", content="a\n1\n"), 422)["detail"]


def test_a_large_upload_is_read_alike(api, name):
    text = loans(40_000).write_csv()
    assert (
        "line 40002"
        in problem(api.put(f"/v1/datasets/{name}", content=text + "x,car,0\n"), 422, "mixed_column")["detail"]
    )
    assert ok(api.put(f"/v1/datasets/{name}", content=text), 201)["rows"] == 40_000


def test_a_refused_upload_leaves_nothing(api, name):
    problem(api.put(f"/v1/datasets/{name}", content="a,b\n1\n"), 422, "ragged_row")
    problem(api.put(f"/v1/datasets/{name}", content=b"a\n" + b"1\n" * 2**22), 413, "body_too_large")
    problem(api.put(f"/v1/datasets/{name}", content=(b"1\n" * 2**19 for _ in range(9))), 413, "body_too_large")
    problem(api.get(f"/v1/datasets/{name}"), 404, "dataset_not_found")


def test_deleting_names_what_needs_the_dataset(api, name):
    assert "model loans version 1" in problem(api.delete("/v1/datasets/loans"), 409, "dataset_in_use")["detail"]
    upload(api, name, loans(50))
    ok(api.delete(f"/v1/datasets/{name}"), 204)
    upload(api, name, loans(60))


def test_a_list_comes_in_pages(api, name):
    for number in range(3):
        upload(api, f"{name}-{number}", loans(20))
    names = []
    query = {"limit": 2}
    while query.get("cursor", "") is not None:
        page = ok(api.get("/v1/datasets", params=query))
        names += [item["name"] for item in page["items"]]
        query["cursor"] = page["next"]
    assert names == [item["name"] for item in ok(api.get("/v1/datasets?limit=1000"))["items"]]
    assert len(names) == len(set(names)) >= 4


def types_of(dataset):
    return [column["type"] for column in dataset["columns"]]


def test_a_type_is_corrected_by_uploading_again(api, name):
    path = f"/v1/datasets/{name}"
    text = '"branch, old",code,day,rate\n1,007,20261118,5%\n2,12,20261119,7.5%\n'
    first = ok(api.put(path, content=text), 201)
    assert types_of(first) == ["number", "category", "number", "number"]
    [advice] = re.findall(r"\?types=\S+:number", str(first["warnings"]))
    assert types_of(ok(api.put(path + advice, content=text), 201))[1] == "number"

    stated = {"types": "branch, old:category,code:category,day:datetime,rate:category"}
    corrected = ok(api.put(path, params=stated, content=text), 201)
    assert types_of(corrected) == ["category", "category", "datetime", "category"]
    assert ok(api.get(path)) == ok(api.put(path, params=stated, content=text)) == corrected
    problem(api.put(path, params={"types": "rate:number"}, content=text.replace("5%", "6%")), 409, "dataset_exists")


def test_a_dataset_that_a_version_uses_keeps_its_types(api, name):
    before = ok(api.get("/v1/datasets/loans"))
    refusal = problem(api.put("/v1/datasets/loans?types=amount:category", content=loans().write_csv()), 409)
    assert "new name" in refusal["detail"] and ok(api.get("/v1/datasets/loans")) == before
    ok(api.put(f"/v1/datasets/{name}?types=amount:category", content=loans().write_csv()), 201)


def test_a_dataset_says_how_its_columns_were_written(api, name):
    path = f"/v1/datasets/{name}"
    dataset = ok(api.put(f"{path}?missing=-999", content="amount\n€5\n-999\n"), 201)
    assert dataset["columns"][0]["notation"] == {"missing": ["-999"], "unit": "€"}
    assert ok(api.put(f"{path}?missing=-999", content="amount\n€5\n-999\n")) == dataset
    assert "under a new name" in str(ok(api.put(f"{path}?missing=-1", content="amount\n€5\n-1\n"))["warnings"])
