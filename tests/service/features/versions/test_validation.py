import polars as pl
import pytest

from tests.support.loans import ok, problem, put, train, upload
from tests.support.streams import stream, with_stolen_cards


@pytest.mark.sqlite_only
def test_what_was_found_is_answered_and_not_inherited(api, name):
    frame = with_stolen_cards(stream())
    upload(api, name, frame)
    first = train(api, name, dataset=name, target="y", effort="fast", outcome_delay_days=7, labels_as_of="2024-03-01")
    validation = first["validation"]
    assert (validation["scheme"], validation["time"], validation["group"]) == ("time", "when", "card_id")
    assert first["rows"] + validation["young_rows"] == len(frame) > first["rows"]
    assert "last_time" not in validation
    assert (first["settings"]["time"], first["settings"]["group"]) == (None, None)

    export = api.get(f"/v1/models/{name}/versions/1/export").content
    assert ok(api.post(f"/v1/models/{name}copy/imports?wait=true", content=export), 201)["validation"] == validation

    upload(api, f"{name}b", frame.rename({"when": "at"}))
    second = train(api, name, dataset=f"{name}b")
    assert (second["validation"]["time"], second["rows"]) == ("at", len(frame))
    assert (second["settings"]["outcome_delay_days"], second["settings"]["labels_as_of"]) == (7, None)


@pytest.mark.sqlite_only
def test_a_stated_time_that_matters_is_required_and_a_policy_is_not_moved_to_it_unawares(api, name):
    upload(api, name, stream(effect=lambda days: 2.5 * (days % 1 < 0.25) - 1))
    train(api, name, dataset=name, target="y", effort="fast", time="when", ignore=["when"])
    put(api, name, model=name, costs={"ratio": 10})
    train(api, name, ignore=None)

    problem(api.patch(f"/v1/policies/{name}", json={"version": 2}), 409, "new_fields")
    ok(api.patch(f"/v1/policies/{name}?accept_new_fields=true", json={"version": 2}))
    response = api.post(f"/v1/policies/{name}/score", json={"records": [{"x": 1}]})
    assert response.status_code == 422 and "when" in response.text


@pytest.mark.sqlite_only
def test_a_record_may_lack_a_stated_time_that_matters_little_unless_the_policy_reads_it(api, name):
    frame = stream(6000, effect=lambda days: 1.2 * (days % 1 < 0.25))
    upload(api, name, frame.with_columns(x=pl.col("x") + 2.5 * pl.col("y")))
    train(api, name, dataset=name, target="y", effort="fast", time="when")
    put(api, name, model=name, costs={"ratio": 10})

    path = f"/v1/policies/{name}/score"
    records = [{"x": 2, "when": "2024-04-01T03:00:00"}, {"x": 2}, {"x": 2, "When": "2024-04-01T15:00:00"}]
    night, unknown, day = (each["probability"] for each in ok(api.post(path, json={"records": records}))["results"])
    assert night > max(unknown, day)
    as_table = api.post(path, content="x\n2\n", headers={"Content-Type": "text/csv"})
    assert pl.read_csv(as_table.content)["probability"][0] == pytest.approx(unknown)

    costs = {"false_positive": 1, "false_negative": '10 if when > "2024-01-01" else 5'}
    ok(api.patch(f"/v1/policies/{name}?accept_new_fields=true", json={"costs": costs}))
    assert api.post(path, json={"records": [{"x": 1}]}).status_code == 422


@pytest.mark.parametrize(
    "settings",
    [{"validation": "time"}, {"outcome_delay_days": -1}, {"outcome_delay_days": True}, {"labels_as_of": "last May"}],
)
def test_a_wrong_setting_is_refused_before_any_job(api, name, settings):
    response = api.post(f"/v1/models/{name}/versions", json={"dataset": "loans", "target": "defaulted", **settings})
    assert problem(response, 422, "invalid_input")["errors"][0]["pointer"] == f"/{next(iter(settings))}"
