"""From a policy's decisions to a new version, in Chromium."""

from playwright.sync_api import expect

from tests.support.feedback import decide, monitor, report
from tests.support.loans import loans, ok, put, train, upload
from tests.support.server import Instance, eventually


def test_the_monitor_leads_to_a_version_that_the_policy_can_take(page, tmp_path):
    with Instance(tmp_path) as instance:
        api = instance.serve()
        upload(api, "loans", loans(600))
        train(api, "loans", dataset="loans", target="defaulted", ignore=["amount"], strategy="logistic")
        costs = {"false_negative": "amount", "false_positive": 100}
        put(api, "live", model="loans", costs=costs, id_field="ref", keep_records=True)
        decided = decide(api, "live", loans(500, seed=1).drop_nulls())
        report(api, "live", decided.rename({"defaulted": "label"}))
        monitor(api, "live", len(decided))

        page.goto(f"{api.base_url}/#/policies/live/monitor")
        page.get_by_label("Dataset name").fill("decided")
        page.get_by_role("button", name="Make the dataset").click()
        expect(page.get_by_label("Column to predict")).to_have_value("defaulted")
        expect(page.get_by_label("Learn from purpose")).to_be_checked()
        for column in ("amount", "decided_at", "decision_weight"):
            expect(page.get_by_label(f"Learn from {column}")).not_to_be_checked()
        page.get_by_label("Model name").fill("loans")
        page.get_by_role("button", name="Train", exact=True).click()

        eventually(lambda: api.get("/v1/models/loans/versions/2").is_success)
        version = ok(api.get("/v1/models/loans/versions/2"))
        assert [feature["name"] for feature in version["features"]] == ["purpose"]
        assert version["settings"]["weight"] == "decision_weight"
        assert ok(api.patch("/v1/policies/live", json={"version": "latest"}))["version"] == 2
