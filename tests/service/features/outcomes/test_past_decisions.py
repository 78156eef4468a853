"""Past decisions, weighted by exploration, in previews and as a dataset."""

import pytest

from tests.support.feedback import decide_while_exploring, monitor, report
from tests.support.loans import ok, train


def test_exploring_identifies_what_blocking_hides_and_closes_the_loop(api, name):
    path = f"/v1/policies/{name}"
    frame = decide_while_exploring(api, name)
    is_fraud = frame["label"] == "fraud"
    flagged = frame["action"] == "flag"
    planned = frame["probability"] > 1 / 11
    assert (frame["explored"] == (planned & ~flagged)).all() and frame["explored"].filter(
        planned
    ).mean() == pytest.approx(0.3, abs=0.04)
    explored = ok(api.get(f"{path}/decisions/{frame.filter('explored')['id'][0]}"))
    assert (explored["action_probability"], explored["planned_action"]) == (0.3, "flag")
    assert explored["expected_cost"] == pytest.approx(10 * explored["probability"])

    report(api, name, frame.filter(~flagged))
    account = monitor(api, name, 20_000)["outcomes"]
    assert account["realised_cost"] == pytest.approx(
        (10 * (is_fraud & ~flagged).cast(int) + (flagged & ~is_fraud)).mean(), abs=0.02
    )
    assert (
        account["realised_prior"] == pytest.approx(is_fraud.mean(), abs=0.015)
        and is_fraud.filter(~flagged).mean() < 0.11
    )

    preview = ok(api.post(f"{path}/preview", json={"prior": 0.15, "decisions": {}}))
    assert preview["current"]["recall"] == pytest.approx(planned.filter(is_fraud).mean(), abs=0.04)
    assert preview["cost_change_per_record"] < 0

    dataset = ok(api.post(f"{path}/datasets", json={"name": name + "kept", "more_fields": ["country"]}), 201)
    assert [column["name"] for column in dataset["columns"]] == [
        "country",
        "risk",
        "label",
        "decision_weight",
        "decided_at",
    ]
    assert dataset["rows"] == (~flagged).sum()
    retrained = train(api, name, dataset=name + "kept", weight="decision_weight")
    assert retrained["training_prior"] == pytest.approx(account["realised_prior"])
    assert ok(api.post(f"{path}/preview", json={"version": 2, "decisions": {}}))["cost_change_per_record"] < 0
