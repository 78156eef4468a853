"""A rule model's page, its report and associations. Screenshots are left in the tests' folder."""

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.support.loans import ok, put, train, upload
from tests.support.planted import orders, payments
from tests.support.server import Instance

MARKUP = "<b>age</b>"
A_JOB = 90_000


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("rare")) as instance:
        yield instance.serve()


def test_rules_are_shown_named_in_a_decision_and_reported_on(page, api, tmp_path):
    upload(api, "paid", payments(others=0)[0].rename({"age": MARKUP}))
    train(api, "paid", dataset="paid", target="fraud", strategy="pnrule")
    put(api, "paid", model="paid", costs={"ratio": 4})
    rule = f"country is BR and {MARKUP} is missing"
    page.goto(f"{api.base_url}/#/policies/paid/try")
    page.get_by_label("country").fill("BR")
    page.get_by_label(MARKUP).fill("")
    page.get_by_role("button", name="Decide").click()
    expect(page.locator("section", has_text="The rule that fired")).to_contain_text(rule, ignore_case=True)
    page.screenshot(path=tmp_path / "try.png", full_page=True)

    page.goto(f"{api.base_url}/#/models/paid/1")
    expect(page.locator("section", has_text="Its rules").get_by_role("row")).to_have_count(4)
    expect(page.get_by_label("An event is caught if")).to_have_value("paid")
    page.screenshot(path=tmp_path / "version.png", full_page=True)
    page.get_by_role("button", name="Find the rare cases").click()
    case = page.get_by_role("row").filter(has_text=rule).filter(has_text="What sets it apart")
    case.get_by_text("What sets it apart").click(timeout=A_JOB)
    expect(case.get_by_role("listitem")).to_have_count(2)
    expect(page.get_by_text("flags above 20%")).to_be_visible()
    expect(page.get_by_role("img", name="Where the misses gather")).to_be_visible()
    page.screenshot(path=tmp_path / "report.png", full_page=True)

    report = ok(api.get(f"/v1/jobs/{page.url.rpartition('/')[2]}"))["result"]
    held_out = ok(api.post("/v1/policies/paid/evaluation"))["performance"]
    assert report["all_positives"]["model_recall"] == pytest.approx(held_out["recall"])
    assert len(report["cases"]) == 3 and report["error_concentration"] > 0.5


def test_associations_are_asked_for_and_listed(page, api, tmp_path):
    upload(api, "orders", orders(4000, bundles=[(("caviar", MARKUP), 12)], products=50).cast({"order": pl.Int64}))
    page.goto(f"{api.base_url}/#/datasets/orders")
    page.get_by_role("link", name="Rare associations").click()
    page.get_by_label("Items come from").select_option("product")
    page.get_by_label("Baskets").select_option("order")
    page.get_by_label("What items are worth").fill("caviar")
    page.get_by_role("button", name="Find associations").click()
    expect(page.get_by_role("alert")).to_contain_text("an equals sign")
    page.screenshot(path=tmp_path / "form.png", full_page=True)
    page.get_by_label("What items are worth").fill("caviar = 80")
    page.get_by_role("button", name="Find associations").click()
    expect(page.get_by_role("row").filter(has_text=MARKUP)).to_contain_text("960", timeout=A_JOB)
    page.screenshot(path=tmp_path / "associations.png", full_page=True)
