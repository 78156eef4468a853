"""Asking for a monotone feature, and reading what it costs, in Chromium."""

from playwright.sync_api import expect

from tests.support.loans import loans, ok, upload
from tests.support.server import Instance


def test_train_with_a_direction(page, tmp_path):
    with Instance(tmp_path) as instance:
        api = instance.serve()
        upload(api, "loans", loans(600).rename({"amount": "<b>owed"}))
        page.goto(f"{api.base_url}/#/datasets/loans")
        page.get_by_label("Column to predict").select_option("defaulted")
        page.get_by_text("More options").click()
        page.get_by_label("Effort").select_option("fast")
        page.get_by_label("Strategy").select_option("logistic")
        expect(page.get_by_text("It cannot use monotone features.")).to_be_visible()
        page.get_by_label("Strategy").select_option("natural")
        page.get_by_text("Monotone features", exact=True).click()
        page.get_by_label("Direction of <b>owed").select_option("1")
        page.screenshot(path=tmp_path / "form.png", full_page=True)
        page.get_by_role("button", name="Train").click()
        expect(page.locator("tr", has_text="Higher never lowers")).to_contain_text("<b>owed", timeout=90_000)
        expect(page.get_by_text("points of savings")).to_be_visible()
        page.screenshot(path=tmp_path / "version.png", full_page=True)
        assert ok(api.get("/v1/models/loans/versions/1"))["settings"]["monotone"] == {"<b>owed": 1}

        page.goto(f"{api.base_url}/#/datasets/loans")
        expect(page.get_by_label("Direction of <b>owed")).to_be_visible()
        expect(page.get_by_label("Direction of <b>owed")).to_have_value("1")
        page.get_by_label("Column to predict").select_option("defaulted")
        with page.expect_request("**/models/loans/versions") as sent:
            page.get_by_role("button", name="Train").click()
        assert sent.value.post_data_json["monotone"] == {"<b>owed": 1}
