"""Who may have a model that holds training rows."""

import pytest

from breakeven.scoring.local import LocalPolicy
from tests.support.faults import unpack_first_format
from tests.support.loans import ok, problem, train
from tests.support.stored_format import FIXTURES, RECORDS, recorded_answers


@pytest.mark.sqlite_only
def test_a_model_that_holds_rows_goes_only_to_a_key_that_may_read_its_dataset(instance, tmp_path):
    # The first format's default model holds rows, and its details do not say so.
    restore = instance.command("restore", unpack_first_format(tmp_path / "old.db"))
    assert restore.returncode == 0, restore.stderr
    api = instance.serve()
    api.headers["Authorization"] = f"Bearer {recorded_answers(FIXTURES / 'format-1')['key']}"

    def new_key(name, **settings):
        key = ok(api.post("/v1/keys", json={"name": name, **settings}), 201)["key"]
        return {"Authorization": f"Bearer {key}"}

    limited = new_key("limited", scopes=["score", "write"], policies=["plain"])
    reader = new_key("reader", scopes=["read"])
    download = "/v1/policies/plain/download"

    assert ok(api.get("/v1/models/m/versions/1", headers=limited))["holds_training_rows"] is True
    refusal = problem(api.get(download, headers=limited), 403, "model_holds_rows")
    assert "train the model again" in refusal["detail"]
    ok(api.post("/v1/policies/plain/score", json={"records": RECORDS}, headers=limited))
    ok(api.get("/v1/datasets/d", headers=reader))
    assert LocalPolicy(api.get(download, headers=reader).content).revision == 1

    assert train(api, "m", dataset="d", target="label")["holds_training_rows"] is False
    assert [version["holds_training_rows"] for version in ok(api.get("/v1/models/m/versions"))["items"]] == [
        True,
        False,
    ]
    ok(api.patch("/v1/policies/plain", json={"version": 2}, headers=limited))
    assert LocalPolicy(api.get(download, headers=limited).content).revision == 2
    problem(api.get(f"{download}?revision=1", headers=limited), 403, "model_holds_rows")
    # An export has every held-out row's label and weight, whatever its model holds.
    for number in (1, 2):
        problem(api.get(f"/v1/models/m/versions/{number}/export", headers=limited), 403, "key_limited")
