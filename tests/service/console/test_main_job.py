"""The main job, in Chromium."""

import polars as pl
from playwright.sync_api import expect

from tests.support.loans import loans, ok
from tests.support.server import Instance


def train(page, workbook):
    page.get_by_role("link", name="Upload a file").click()
    page.get_by_label("File", exact=True).set_input_files(workbook)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("cell", name="<script>", exact=True)).to_be_visible(timeout=20_000)
    page.get_by_label("Column to predict").select_option("defaulted")
    page.get_by_text("More options").click()
    page.get_by_label("Effort").select_option("fast")
    page.get_by_role("button", name="Train").click()
    page.get_by_role("button", name="Create the policy").click(timeout=60_000)


def edit(page, api):
    page.get_by_label("Cost of a miss, in false alarms", exact=True).fill("25")
    expect(page.get_by_text("The draft beside the live policy")).to_be_visible()
    ok(api.patch("/v1/policies/loans", json={"cost_unit": "EUR"}))
    page.get_by_role("button", name="Save and go live").click()
    page.get_by_role("button", name="keep my changes").click()
    expect(page.get_by_text("revision 2 is live")).to_be_visible()
    page.get_by_role("button", name="Save and go live").click()
    expect(page.get_by_text("Revision 3 is live. It")).to_be_visible()
    policy = ok(api.get("/v1/policies/loans"))
    assert (policy["costs"], policy["cost_unit"]) == ({"ratio": 25}, "EUR")


def score(page, workbook):
    page.get_by_role("link", name="Try a record").click()
    page.get_by_role("button", name="Decide").click()
    expect(page.get_by_text("What moved the chance")).to_be_visible()
    page.get_by_role("link", name="Score a file").click()
    page.get_by_label("File", exact=True).set_input_files(workbook)
    with page.expect_download() as download:
        page.get_by_role("button", name="Score and download").click()
    decisions = pl.read_excel(download.value.path().read_bytes(), columns=["amount", "action"])
    assert decisions["amount"].equals(loans()["amount"]) and set(decisions["action"]) == {"pass", "flag"}
    page.get_by_role("link", name="Monitor").click()
    expect(page.get_by_text("1,501").first).to_be_visible()


def test_from_a_workbook_to_decisions(page, tmp_path):
    workbook = tmp_path / "loans.xlsx"
    loans().rename({"purpose": "<script>"}).write_excel(workbook)
    with Instance(tmp_path) as instance:
        api = instance.serve()
        page.goto(str(api.base_url))
        train(page, workbook)
        edit(page, api)
        score(page, workbook)
        page.get_by_role("link", name="Revisions").click()
        page.get_by_text("Roll back to this").last.click()
        page.get_by_role("button", name="Roll back to revision 1").click()
        expect(page.get_by_text("Revision 4 is live, with the model and costs of revision 1")).to_be_visible()
