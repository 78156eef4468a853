"""A key that is limited to some policies learns nothing about any one training row."""

import httpx2
import numpy as np
import polars as pl
import pytest

from tests.support.cards import LATER, SETTINGS, TRAINING, as_records
from tests.support.history_checks import report
from tests.support.loans import RECORD, loans, ok, problem, put, score, train, upload
from tests.support.server import Instance
from tests.support.shops import sales

ROWS = 1500
TABLE = loans(ROWS).with_columns(
    email=pl.format("person{}@example.com", pl.int_range(ROWS)),
    salary=pl.int_range(ROWS) * 37.5 + 20_000.25,
    purpose=pl.when(pl.int_range(ROWS) < 7).then(pl.lit("submarine")).otherwise("purpose"),
)
FORMULA_COSTS = {"false_positive": 2000, "false_negative": "salary"}


@pytest.fixture(scope="module")
def admin(tmp_path_factory, new_database):
    with Instance(tmp_path_factory.mktemp("limited"), new_database(), api_key="first") as instance:
        api = instance.serve()
        api.headers["Authorization"] = "Bearer first"
        upload(api, "d", TABLE)
        train(api, "m", dataset="d", target="defaulted", ignore=["email", "salary"], effort="fast")
        yield api


@pytest.fixture
def limited(admin, name):
    """A client whose key is limited to a new policy, and whose paths start at that policy."""
    put(admin, name, model="m", version=1, costs={"ratio": 9})
    key = ok(admin.post("/v1/keys", json={"name": name, "scopes": ["score", "write"], "policies": [name]}), 201)["key"]
    headers = {"Authorization": f"Bearer {key}"}
    with httpx2.Client(base_url=admin.base_url, headers=headers, timeout=120, trust_env=False) as client:
        client.path = f"/v1/policies/{name}"
        yield client


def change(client, path, **settings):
    return client.patch(f"{path}?accept_new_fields=true", json=settings)


def assert_no_small_step(counts):
    steps = np.diff(np.unique(np.round(counts)))
    assert len(steps) > 1
    assert steps.min() >= 10


@pytest.mark.sqlite_only
def test_it_cannot_choose_what_is_read(admin, limited):
    path = limited.path
    problem(limited.post(f"{path}/preview", json={"target": "email"}), 403, "key_limited")
    problem(limited.post(f"{path}/evaluation", json={"target": "email"}), 403, "key_limited")
    for settings in (
        {"costs": {"false_positive": 1, "false_negative": "salary if email == 'person3@example.com' else 0"}},
        {"costs": {"actions": {"a": {"0": 0, "1": "`AMOUNT`"}, "b": {"0": 1, "1": 0}}}, "cost_fields": ["AMOUNT"]},
        {"prior": {"by": "email", "values": {"person3@example.com": 0.5}}},
    ):
        problem(limited.post(f"{path}/preview", json=settings), 403, "key_limited")
        problem(change(limited, path, **settings), 403, "key_limited")

    ok(change(admin, path, costs=FORMULA_COSTS, prior={"by": "purpose", "values": {"car": 0.1}}))
    for value in ("submarine", "no such purpose"):
        problem(change(limited, path, prior={"by": "purpose", "values": {value: 0.1}}), 403, "key_limited")
    ok(change(limited, path, prior={"by": "purpose", "values": {"house": 0.1}}))
    ok(change(limited, path, costs=FORMULA_COSTS | {"false_positive": "fee"}, cost_fields=["fee"]))
    ok(limited.post(f"{path}/rollback", json={"revision": 1}))

    upload(admin, "with-fee", TABLE.with_columns(fee=pl.col("salary")))
    ok(change(admin, path, evidence_dataset="with-fee"))
    ok(
        change(
            limited, path, evidence_dataset=None, costs=FORMULA_COSTS | {"false_negative": "fee"}, cost_fields=["fee"]
        )
    )
    train(admin, "m", dataset="with-fee", ignore=["email", "salary", "fee"])
    problem(change(limited, path, version="latest"), 403, "key_limited")


@pytest.mark.sqlite_only
def test_it_cannot_read_an_entitys_past(admin, limited, name):
    path = limited.path
    upload(admin, "cards", TRAINING)
    feature = train(admin, "cards", dataset="cards", **SETTINGS)["history"]["features"][0]["name"]
    ok(change(admin, path, model="cards", version=1, id_field="id", keep_records=True))
    score(limited, name, as_records(LATER))
    report(limited, name, dict(LATER.select("id", "fraud").rows()))

    ok(limited.post(f"{path}/evaluation", json={"decisions": {}, "by": "shop"}))
    for route in ("evaluation", "preview"):
        problem(limited.post(f"{path}/{route}", json={"decisions": {}, "by": feature.upper()}), 403, "key_limited")
    costs = {"false_positive": 1, "false_negative": f"`{feature}`"}
    problem(limited.post(f"{path}/preview", json={"decisions": {}, "costs": costs}), 403, "key_limited")
    problem(limited.post(f"{path}/datasets", json={"name": name}), 403, "key_limited")
    problem(limited.get(f"{path}/history/card/c1"), 403, "key_limited")


def test_no_curve_and_no_two_answers_differ_by_a_few_rows(admin, limited, name):
    path = limited.path
    evaluation = ok(limited.post(f"{path}/evaluation"))
    assert_no_small_step(np.array(evaluation["curves"]["gain"]["flagged"]) * ROWS)
    charts = ok(limited.post(f"{path}/preview", json={"charts": True}))["charts"]
    assert_no_small_step(np.array(charts["cost_by_cut"]["flagged"]) * ROWS)

    ok(change(admin, path, costs=FORMULA_COSTS))
    previewed = []
    solved = []
    for step in range(8):
        costs = FORMULA_COSTS | {"false_positive": 4000 + 60 * step}
        preview = ok(limited.post(f"{path}/preview", json={"costs": costs}))
        previewed.append(preview["proposed"]["action_rates"]["flag"] * ROWS)
        preview = ok(limited.post(f"{path}/preview", json={"constraints": {"max_rate": {"flag": 0.1 + step / 300}}}))
        solved.append(preview["policy"]["constraint_results"][0]["expected"] * ROWS)
    assert_no_small_step(previewed)
    assert_no_small_step(solved)

    score(limited, name, [RECORD | {"salary": 1}])
    plan = ok(limited.get(f"{path}/monitor"))["revisions"][0]["planned_action_rates"]
    assert plan == pytest.approx(ok(limited.post(f"{path}/evaluation"))["performance"]["action_rates"])


def test_its_constraints_hold_on_the_real_rows_to_within_a_group(admin, limited):
    path = limited.path
    constraints = {"max_rate": {"flag": 0.1}}
    assert "rows_pooled" in str(ok(change(limited, path, constraints=constraints))["warning_details"])
    rate = ok(admin.post(f"{path}/evaluation"))["performance"]["action_rates"]["flag"]
    assert rate == pytest.approx(0.1, abs=20 / ROWS)

    exact = ok(change(admin, path, cost_unit="EUR"))
    assert ok(change(limited, path, cost_unit="USD"))["constraint_results"] == exact["constraint_results"]


@pytest.mark.sqlite_only
def test_it_cannot_download_the_hashes_of_rare_codes(admin, limited, name):
    upload(admin, name, sales(1500).drop("card"))
    version = train(admin, name, dataset=name, target="y", effort="fast", validation="random")
    assert version["codes"] == [{"columns": ["shop"], "min_rows": 2}]
    ok(change(admin, limited.path, model=name, version=1))
    assert problem(limited.get(f"{limited.path}/download"), 403)["parts"] == {"column": "shop"}


@pytest.mark.sqlite_only
def test_it_is_told_no_rare_value_and_no_cell(admin, limited):
    path = limited.path
    features = limited.get("/v1/models/m/versions/1/features")
    assert "submarine" in admin.get("/v1/models/m/versions/1/features").text
    assert "holiday" in features.text
    assert "submarine" not in features.text
    assert ok(features)["features"][0]["typical"] not in TABLE["amount"]
    problem(limited.get(f"{path}/download"), 403, "policy_names_rare_values")

    upload(admin, "numeric", TABLE.with_columns(purpose=pl.int_range(ROWS) % 7 / 2))
    train(admin, "m", dataset="numeric", ignore=["email", "salary"])
    ok(change(admin, path, version="latest"))
    assert limited.get(f"{path}/download").status_code == 200
    assert "value" in problem(admin.post(f"{path}/preview", json={"version": 1}), 422)["parts"]
    assert not problem(limited.post(f"{path}/preview", json={"version": 1}), 422, "dataset_unsuited").get("parts")


@pytest.mark.sqlite_only
def test_it_gets_none_of_a_versions_warnings(admin, limited):
    version = train(admin, "m", dataset="d", ignore=["salary"], effort="fast")
    assert version["warnings"]
    shown = ok(limited.get(f"/v1/models/m/versions/{version['version']}"))
    assert shown == version | {"warnings": [], "warning_details": []}
    assert ok(limited.get("/v1/models/m/versions"))["items"][-1] == shown


@pytest.mark.parametrize("route", ["preview", "evaluation"])
def test_it_cannot_group_the_labelled_rows(admin, limited, route):
    assert ok(admin.post(f"{limited.path}/{route}", json={"by": "purpose"}))["groups"]
    for by in ("purpose", "month", "no such column"):
        problem(limited.post(f"{limited.path}/{route}", json={"by": by}), 403, "key_limited")
