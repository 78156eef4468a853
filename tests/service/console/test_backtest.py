"""A backtest by group, in Chromium."""

import polars as pl
from playwright.sync_api import expect

from tests.support.loans import loans, put, train, upload
from tests.support.server import Instance


def test_a_backtest_shows_each_group_and_the_observed_rate(page, tmp_path):
    later = loans(400, seed=1).with_columns(branch=pl.Series(["<b>north", "south"] * 200))
    with Instance(tmp_path) as instance:
        api = instance.serve()
        upload(api, "loans", loans(600))
        upload(api, "later", later)
        train(api, "loans", dataset="loans", target="defaulted", strategy="logistic")
        put(api, "loans", model="loans", costs={"ratio": 10}, prior=0.02)
        page.goto(f"{api.base_url}/#/policies/loans")
        expect(page.get_by_text("weighted to the prior of 2%")).to_be_visible(timeout=60_000)
        page.get_by_role("link", name="Backtest").click()
        page.get_by_label("Labelled rows").select_option("later")
        page.get_by_label("Group by").fill("branch")
        page.get_by_label("Cost them at").select_option("observed")
        page.get_by_role("button", name="Run the backtest").click()
        rate = later.filter(branch="<b>north")["defaulted"].mean()
        expect(page.locator("tr", has_text="<b>north")).to_contain_text(f"{100 * rate:.3g}%")
        expect(page.get_by_text("by more than chance")).to_be_visible()
        page.screenshot(path=tmp_path / "backtest.png", full_page=True)
