"""What the console says of codes and of gaps between dates, in Chromium."""

from playwright.sync_api import expect

from tests.support.loans import put, train, upload
from tests.support.server import Instance
from tests.support.shops import sales, visits


def test_a_version_lists_them_and_a_reason_names_a_gap(page, tmp_path):
    frame = sales(1500).with_columns(visits(1500, seed=1).rename({"y": "missed", "booked": "<b>booked"}))
    with Instance(tmp_path) as instance:
        api = instance.serve()
        upload(api, "d", frame.with_columns(y=frame["y"] | frame["missed"]).drop("missed"))
        train(api, "m", dataset="d", target="y", effort="fast", validation="random")
        put(api, "p", model="m", costs={"ratio": 5})

        page.goto(f"{api.base_url}/#/models/m/1")
        expect(page.locator("tr", has_text="Read as codes")).to_contain_text("card")
        expect(page.locator("tr", has_text="Gaps between dates")).to_contain_text("days from <b>booked to visit")
        page.screenshot(path=tmp_path / "version.png", full_page=True)

        page.goto(f"{api.base_url}/#/policies/p/try")
        page.get_by_label("card").fill("a new card")
        page.get_by_role("button", name="Decide").click()
        expect(page.get_by_text("days from <b>booked to visit")).to_be_visible()
        expect(page.get_by_text("did not see")).to_have_count(0)
