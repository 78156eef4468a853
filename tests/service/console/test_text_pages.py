"""Training on text, and reading which words moved a decision, in Chromium."""

from playwright.sync_api import expect

from tests.support.claims import claims
from tests.support.loans import put, upload
from tests.support.server import Instance


def test_train_on_text_and_try_a_record(page, tmp_path):
    with Instance(tmp_path) as instance:
        api = instance.serve()
        upload(api, "claims", claims(500))
        page.goto(f"{api.base_url}/#/datasets/claims")
        expect(page.locator("tr", has_text="remarks")).to_contain_text("Text")
        page.get_by_label("Column to predict").select_option("fraud")
        page.get_by_text("More options").click()
        page.get_by_label("Effort").select_option("fast")
        page.get_by_role("button", name="Train").click()
        expect(page.locator(".bars")).to_contain_text("remarks", timeout=90_000)

        put(api, "claims", model="claims", costs={"ratio": 5})
        page.goto(f"{api.base_url}/#/policies/claims/try")
        page.get_by_label("remarks").fill("<b>voiture</b>\nBRÛLÉE")
        page.get_by_role("button", name="Decide").click()
        expect(page.get_by_text("remarks: “BRÛLÉE”")).to_be_visible()
        page.screenshot(path=tmp_path / "try.png", full_page=True)
