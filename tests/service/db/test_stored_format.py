"""What a release stored opens in every later one. `python -m tests.support.stored_format` writes a new fixture."""

import gzip

import pytest

from tests.support.loans import ok
from tests.support.server import Instance
from tests.support.stored_format import FIXTURES, assert_holds, observed, recorded_answers


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def test_a_stored_database_and_export_give_the_recorded_answers(tmp_path, folder):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/breakeven.db").write_bytes(gzip.decompress((folder / "breakeven.db.gz").read_bytes()))
    recorded = recorded_answers(folder)
    with Instance(tmp_path) as instance:
        api = instance.serve("--no-jobs")
        api.headers["Authorization"] = f"Bearer {recorded.pop('key')}"
        assert_holds(recorded, observed(api))
        imported = ok(api.post("/v1/models/again/imports", content=(folder / "model.breakeven").read_bytes()), 201)
        assert imported["digest"] == recorded["/v1/models/m/versions/1"]["digest"]
