"""What a release stored opens in every later one. `python -m tests.support.stored_format` writes a new fixture."""

import gzip
import sqlite3
from contextlib import closing

import pytest

from tests.support.loans import ok
from tests.support.server import Instance
from tests.support.stored_format import FIXTURES, assert_holds, observed, observed_history, recorded_answers


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def test_a_stored_database_and_export_give_the_recorded_answers(tmp_path, folder):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/breakeven.db").write_bytes(gzip.decompress((folder / "breakeven.db.gz").read_bytes()))
    recorded = recorded_answers(folder)
    with Instance(tmp_path) as instance:
        api = instance.serve("--no-jobs")
        api.headers["Authorization"] = f"Bearer {recorded.pop('key')}"
        if "history" in recorded:
            assert_holds(recorded.pop("history"), observed_history(api))
        assert_holds(recorded, observed(api))
        evaluation = ok(api.post("/v1/policies/rich/evaluation"))
        is_warned = "segments_sized_by_rows" in [warning["code"] for warning in evaluation["warning_details"]]
        assert is_warned == (folder.name in ("format-1", "format-2"))
        imported = ok(api.post("/v1/models/again/imports", content=(folder / "model.breakeven").read_bytes()), 201)
        assert imported["digest"] == recorded["/v1/models/m/versions/1"]["digest"]


def test_a_released_version_that_was_validated_by_time_warns_of_its_constraints(tmp_path):
    folder = FIXTURES / "format-2"
    path = tmp_path / "data/breakeven.db"
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((folder / "breakeven.db.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE versions SET details = json_set(details, '$.settings.time', 'amount')")
    with Instance(tmp_path) as instance:
        api = instance.serve("--no-jobs")
        api.headers["Authorization"] = f"Bearer {recorded_answers(folder)['key']}"
        answers = [
            api.get("/v1/policies/plain"),
            api.get("/v1/policies/rich"),
            api.post("/v1/policies/rich/preview", json={"prior": 0.03}),
            api.patch("/v1/policies/rich", json={"prior": 0.03}),
            api.patch("/v1/policies/rich", json={"constraints": None}),
        ]
    codes = [[warning["code"] for warning in ok(answer)["warning_details"]] for answer in answers]
    assert [each.count("constraints_need_retraining") for each in codes] == [0, 1, 1, 1, 0]
