"""Past decisions are evaluated and trained on with the history that they had."""

import polars as pl
import pytest

from tests.support.cards import LATER, PAYMENTS, as_records
from tests.support.history_checks import live, report, trained_probabilities
from tests.support.loans import loans, ok, problem, put, score, train

pytestmark = pytest.mark.usefixtures("cards")

SETTINGS = {"id_field": "id", "keep_records": True, "costs": {"ratio": 10}}
EXPLORE = {"from": "flag", "to": "pass", "share": 0.5}
# No other record has the card "once", so a dataset cannot spell it.
POSTED = LATER.head(200).with_columns(card=pl.when(pl.col("id") % 20 == 0).then(pl.lit("once")).otherwise("card"))


def decide(api, name, records, labels):
    """Reports the outcomes of the records that pass. Returns how many those are."""
    results = score(api, name, records)["results"]
    passed = {result["id"]: label for result, label in zip(results, labels, strict=True) if result["action"] == "pass"}
    return report(api, name, passed)["recorded"]


def replay(api, name):
    """Gives a policy some past records with no ids, and has it decide the rest. Returns its evaluation of those."""
    path = live(api, name, **SETTINGS, explore=EXPLORE)
    ok(api.post(f"{path}/history", content=POSTED.drop("id").write_csv()))
    for day in LATER.slice(len(POSTED)).iter_slices(80):
        decide(api, name, as_records(day), day["fraud"])
    return ok(api.post(f"{path}/evaluation", json={"decisions": {}}))


def test_another_version_is_previewed_with_the_history_that_decisions_had(api, name, cards):
    as_decided = replay(api, name)
    path = f"/v1/policies/{name}"
    export = api.get("/v1/models/cards/versions/1/export").content
    ok(api.post(f"/v1/models/{name}/imports?wait=true", content=export), 201)
    feature = cards["history"]["features"][0]["name"]
    costs = {"false_positive": 1, "false_negative": f"10 + 0 * `{feature}`"}
    preview = ok(api.post(f"{path}/preview", json={"model": name, "costs": costs, "decisions": {}, "by": feature}))
    assert preview["proposed"]["cost_per_record"] == pytest.approx(as_decided["performance"]["cost_per_record"])
    assert len(preview["groups"]) > 1


@pytest.mark.sqlite_only
def test_training_again_sees_the_live_features_and_adds_no_record_twice(api, name):
    as_decided = replay(api, name)
    path = f"/v1/policies/{name}"
    dataset = ok(api.post(f"{path}/datasets", json={"name": name}), 201)
    assert dataset["rows"] == len(PAYMENTS)
    assert dataset["settings"]["history"] == {"keys": ["card", "shop"], "amounts": ["amount"]}
    on_dataset = ok(api.post("/v1/models/cards/versions/1/evaluation", json={"dataset": name}))
    assert on_dataset["metrics"]["brier"] == pytest.approx(as_decided["metrics"]["brier"])

    assert train(api, name, dataset=name, effort="fast")["rows"] == as_decided["rows"]
    ok(api.patch(path, json={"model": name}))
    assert ok(api.get(f"{path}/history"))["records"] == len(PAYMENTS)


@pytest.mark.sqlite_only
def test_history_is_previewed_on_a_policy_that_has_none(api, name):
    put(api, name, model="loans", version=1, **SETTINGS)
    score(api, name, as_records(LATER.with_columns(purpose=pl.lit("car"))))
    report(api, name, dict(LATER.select("id", "fraud").rows()))
    preview = ok(api.post(f"/v1/policies/{name}/preview", json={"model": "cards", "version": 1, "decisions": {}}))
    is_flagged = trained_probabilities(api, PAYMENTS) > 1 / 11
    assert preview["proposed"]["recall"] == pytest.approx(is_flagged[LATER["fraud"].to_numpy() == 1].mean())


@pytest.mark.sqlite_only
def test_history_is_not_learned_from_a_part_of_the_traffic(api, name):
    rows = loans(1000).with_row_index("id")
    put(api, name, model="loans", version=1, explore=EXPLORE, **SETTINGS)
    labelled = decide(api, name, rows.drop("defaulted").to_dicts(), rows["defaulted"])
    assert ok(api.post(f"/v1/policies/{name}/datasets", json={"name": name}), 201)["rows"] == labelled
    refused = api.post(f"/v1/models/{name}/versions", json={"dataset": name, "history": True})
    problem(refused, 422, "history_needs_every_record")
    whole = ok(api.post(f"/v1/policies/{name}/datasets", json={"name": f"{name}-2", "for_history": True}), 201)
    assert whole["rows"] == len(rows)
