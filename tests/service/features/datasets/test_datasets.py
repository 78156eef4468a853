import io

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
    assert "COLUMN:TYPE" in problem(api.put(f"/v1/datasets/{name}?types=a:text", content="a\n1\n"), 422)["detail"]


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
    names, query = [], {"limit": 2}
    while query.get("cursor", "") is not None:
        page = ok(api.get("/v1/datasets", params=query))
        names += [item["name"] for item in page["items"]]
        query["cursor"] = page["next"]
    assert names == [item["name"] for item in ok(api.get("/v1/datasets?limit=1000"))["items"]]
    assert len(names) == len(set(names)) >= 4
