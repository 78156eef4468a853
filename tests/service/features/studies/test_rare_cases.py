"""Rules, the rare-case report and associations, on a real server: by HTTP, the client and the command line."""

import io

import numpy as np
import polars as pl
import pytest

from breakeven.errors import InvalidInput
from breakeven_service.cli import main
from tests.support.loans import ok, problem, put, score, train, upload
from tests.support.planted import orders, payments

UNKNOWN_AGE = "country is br and age is missing"
REPORT = "/v1/models/planted/versions/1/rare-cases"
ASSOCIATIONS = "/v1/datasets/planted/associations"


@pytest.fixture(scope="module")
def api(server, client):
    """With the dataset, the rule model and the policy `planted`."""
    upload(server, "planted", payments(others=0)[0])
    train(server, "planted", dataset="planted", target="fraud", strategy="ripper")
    put(server, "planted", model="planted", costs={"ratio": 4})
    put(server, "unplanted", model="loans", costs={"ratio": 4})
    return server


@pytest.fixture
def run(api, monkeypatch, capsys):
    monkeypatch.setenv("BREAKEVEN_URL", api.url)
    monkeypatch.setenv("BREAKEVEN_API_KEY", api.key)

    def run(words, *more):
        with pytest.raises(SystemExit) as caught:
            main([*words.split(), *more])
        out, err = capsys.readouterr()
        assert caught.value.code == 0, err
        return out

    return run


def test_a_rule_model_lists_its_rules_and_names_the_one_that_fired(api, client, run):
    rules = client.rare.rules("planted")
    rule = next(each for each in rules if each["rule"].lower() == UNKNOWN_AGE)
    assert len(rules) == 3 and rule["features"] == ["country", "age"] and rule["rule"] in run("rules planted")
    record = {"Amount EUR": 5, "country": "BR", "age": None, "paid": "2026-05-05T12:00:00Z", "risk": 0}
    fired, quiet = score(api, "planted", [record, record | {"age": 30}], "?explain=true")["results"]
    assert (fired["action"], fired["reasons"][0]["rule"], quiet["action"]) == ("flag", rule["rule"], "pass")
    assert all(reason.keys() == {"feature", "effect"} for reason in quiet["reasons"])
    table = client.policy("planted").score(pl.DataFrame([record]), explain=True)
    assert f"(rule: {rule['rule']})" in table["reasons"][0]
    assert client.rare.rules("loans") == []


@pytest.mark.parametrize("path", [REPORT, ASSOCIATIONS])
def test_a_job_needs_no_body(api, path):
    job = ok(api.post(path), 202)
    assert job["request"]["settings"] == {} and job["kind"] == path.rpartition("/")[2]
    api.post(f"/v1/jobs/{job['id']}/cancel")


def test_an_imported_version_needs_a_dataset_and_takes_a_policys_cut(api, client, run, tmp_path):
    frame = payments(6000, 1, others=0)[0]
    small = frame.with_columns(own=(pl.col("Amount EUR") > 1000) * 0.5 + np.linspace(0, 0.1, 6000))
    client.train("theirs", small, target="fraud", score_column="own")
    exported = client.model("theirs").export()
    client.model("theirs").delete(1)
    client.delete_dataset("theirs")
    client.model("moved").import_file(exported)
    with pytest.raises(InvalidInput, match="no rows to describe"):
        client.rare.report("moved")
    client.policy("moved").set(costs={"ratio": 20}, model="moved")
    new = payments(8000, 2, others=0)[0]
    new.with_columns(own=(pl.col("Amount EUR") > 1000) * 0.5 + np.linspace(0, 0.1, 8000)).write_csv(
        tmp_path / "new.csv"
    )
    lines = run("rare-cases moved --policy moved", str(tmp_path / "new.csv")).splitlines()
    caught = {
        line.split()[-1]: float(line.split()[1].rstrip("%")) for line in lines if line.endswith(('Zealand"', "missing"))
    }
    assert caught['Zealand"'] > 90 and caught["missing"] < 40
    assert client.policy("moved").get()["summary"] in lines[1]


def test_associations_come_from_a_file_of_order_lines(run, tmp_path):
    file = io.BytesIO()
    orders(4000, bundles=[(("caviar", "\x1b[31mvodka"), 12)], products=50).write_parquet(file)
    (tmp_path / "orders.parquet").write_bytes(file.getvalue())
    out = run("associations --item Product --basket order --values", '{"caviar": 80}', str(tmp_path / "orders.parquet"))
    header, line = out.splitlines()
    assert header.split()[3] == "VALUE" and line.split()[3] == "960" and "caviar" in line and "\x1b" not in out


@pytest.mark.parametrize(
    ("path", "body", "at", "words"),
    [
        (REPORT, {"feature": ["age"]}, "/feature", 'Did you mean "features"'),
        (REPORT, {"features": ["agee"]}, "/features/0", 'Did you mean "age"'),
        (REPORT, {"features": ["fraud"]}, "/features", "is the target"),
        (REPORT, {"dataset": "none"}, "/dataset", "no dataset"),
        (REPORT, {"dataset": "loans", "target": "defaulted"}, "/dataset", "lacks"),
        (REPORT, {"policy": "none"}, "/policy", "no policy"),
        (REPORT, {"policy": "unplanted"}, "/policy", '1 of "loans"'),
        (REPORT, {"policy": "planted", "prior": 0.1}, "", "not both"),
        (ASSOCIATIONS, {"item": "country"}, "", "together with basket"),
        (ASSOCIATIONS, {"item": "country", "basket": "Country"}, "/basket", "another basket"),
        (ASSOCIATIONS, {"columns": ["country"]}, "/columns", "two columns"),
        (ASSOCIATIONS, {"ignore": ["land"]}, "/ignore/0", "no column"),
        (ASSOCIATIONS, {"budget_seconds": 0}, "/budget_seconds", "greater than 0"),
    ],
)
def test_a_bad_request_is_refused_before_any_job(api, path, body, at, words):
    refusal = problem(api.post(path, json=body), 422)
    assert refusal["errors"][0]["pointer"] == at and words in refusal["detail"]


def test_jobs_need_the_write_scope_and_things_that_exist(api):
    key = ok(api.post("/v1/keys", json={"name": "rare-reader", "scopes": ["read"]}), 201)["key"]
    for path in (REPORT, ASSOCIATIONS):
        problem(api.post(path, headers={"Authorization": f"Bearer {key}"}), 403)
        problem(api.post(path.replace("planted", "none")), 404)
