"""From a dataset to a comparison to a version, in Chromium. Screenshots are left in the test's folder."""

from playwright.sync_api import expect

from tests.support.loans import loans, ok, upload
from tests.support.server import Instance


def test_compare_and_train_one(page, tmp_path):
    with Instance(tmp_path) as instance:
        api = instance.serve()
        upload(api, "loans", loans().rename({"defaulted": "<b>late"}))
        page.goto(f"{api.base_url}/#/datasets/loans")
        page.get_by_role("link", name="Compare strategies").click()
        page.get_by_role("button", name="Tick none").click()
        page.get_by_label("Column to predict").select_option("<b>late")
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_role("alert")).to_contain_text("Tick at least one")
        for name in ("logistic", "tree", "inne"):
            page.get_by_label(name, exact=True).check()
        page.get_by_label("Cost of a miss").fill("amout / 100")
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_role("alert")).to_contain_text('Did you mean "amount"')
        page.screenshot(path=tmp_path / "compare.png", full_page=True)
        page.get_by_label("Cost of a miss").fill("amount / 100")
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_role("heading", name="Ranking")).to_be_visible(timeout=90_000)
        page.screenshot(path=tmp_path / "ranking.png", full_page=True)
        result = ok(api.get("/v1/comparisons"))["items"][0]["result"]
        expect(page.get_by_text(result["summary"])).to_be_visible()
        expect(page.get_by_text("<b>late = 1")).to_be_visible()
        expect(page.locator("tbody tr").first).to_contain_text(f"{result['ranking'][0]['savings']:.1%}")
        expect(page.locator("tr", has_text="Isolation by")).to_contain_text("holds rows")
        page.get_by_role("button", name="Train").click()
        expect(page.get_by_role("button", name="Create the policy")).to_be_visible(timeout=90_000)
        assert ok(api.get("/v1/models/loans/versions/1"))["strategy"] == result["winner"]
