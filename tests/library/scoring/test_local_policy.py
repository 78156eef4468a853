import gzip
import json
import pickle

import pytest
from polars.testing import assert_frame_equal

from breakeven import LocalPolicy, errors
from tests.support.loans import RECORD, loans
from tests.support.payments import payments
from tests.support.validation_data import THREE_ACTIONS


@pytest.fixture(scope="module")
def rich(client):
    prior = {"by": "country", "values": {"DE": 0.02}, "default": 0.06}
    client.policy("rich").set(
        model="fraud", costs=THREE_ACTIONS, prior=prior, constraints={"max_rate": {"review": 0.02}}
    )
    return client.policy("rich")


def test_it_gives_exactly_the_servers_answers(policy, rich, tmp_path):
    for remote, frame in ((policy, loans(300, seed=3)), (rich, payments(300, 3))):
        remote.download().save(tmp_path / "saved")
        local = pickle.loads(pickle.dumps(LocalPolicy.load(tmp_path / "saved")))
        records = frame.drop_nulls().to_dicts()
        records[0] |= {"purpose": "boat", "country": "XX"}
        options = {"explain": True, "keep": ["amount"], "on_error": "report"}
        assert local.score(records, explain=True) == remote.score(records, explain=True)
        for rows in (frame, frame.write_csv().encode() + b"x," * (frame.width - 1) + b"x\n"):
            assert_frame_equal(local.score(rows, **options), remote.score(rows, **options), check_exact=True)


def test_it_says_what_only_the_server_does(policy):
    policy.update(id_field="id", explore={"from": "pass", "to": "flag", "share": 0.9}, accept_new_fields=True)
    local = policy.download()
    first = policy.download(1)
    assert (local.revision, first.revision, first.warnings) == (2, 1, [])
    assert "not stored" in local.warnings[0] and "explores" in local.warnings[1]
    assert {result["action"] for result in local.score([RECORD] * 20)["results"]} == {"pass"}


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("rule.classes", ["a", "b", "c"]),
        ("rule.costs.actions", ["only"]),
        ("rule.costs.cells", [[0], [1], [2]]),
        ("rule.costs.cells", [[0, "other"], [1, 1], [2, 0]]),
        ("rule.costs.cells", [[0, "amount.real"], [1, 1], [2, 0]]),
        ("rule.prices", [[0, 0, 0]] * 3),
        ("rule.priors", [1.0]),
        ("rule.training_priors", [1.0, 0.0]),
        ("rule.fields", []),
        ("rule.segments.by", "other"),
        ("rule.segments.shifts", [[0]]),
        ("rule.segments.values", []),
        ("model.columns", []),
        ("typical", [[1.0], [2.0]]),
        ("digest", "sha256:0"),
    ],
)
def test_a_damaged_file_is_refused(rich, place, value):
    document = json.loads(gzip.decompress(rich.download().to_bytes()))
    *path, last = place.split(".")
    part = document["content"]
    for key in path:
        part = part[key]
    assert part[last] != value
    part[last] = value
    with pytest.raises(errors.InvalidInput):
        LocalPolicy(gzip.compress(json.dumps(document).encode()))


def test_another_kind_of_file_is_refused(client, rich):
    for data in (b"", pickle.dumps({}), rich.download().to_bytes()[:-20], client.model("fraud").export()):
        with pytest.raises(errors.InvalidInput):
            LocalPolicy(data)
