"""History in Chromium. Screenshots are left in the tests' folder."""

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.support.cards import LATER, TRAINING
from tests.support.loans import ok

pytestmark = pytest.mark.sqlite_only

CARD = "<b>a/b?"


def request_to_train(page, button):
    """The settings that a button sends. No job is started."""
    page.route("**/v1/models/*/versions", lambda route: route.abort())
    with page.expect_request("**/v1/models/*/versions") as sent:
        page.get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_text("The server did not answer.")).to_be_visible()
    return sent.value.post_data_json


def add_warning(page, path, code, cause, **changes):
    """Has the answers at `path` come with this warning alone."""

    def answer(route):
        details = [{"code": code, "cause": cause, "remedy": "", "parts": {}}]
        route.fulfill(json=route.fetch().json() | {"warnings": [cause], "warning_details": details, **changes})

    page.route(f"**/v1/{path}", answer)


def test_the_training_form_keeps_or_changes_history(page, api, cards, tmp_path):
    page.goto(f"{api.base_url}/#/datasets/cards")
    expect(page.get_by_label("Keep a history of")).to_have_value("card, shop")
    expect(page.get_by_label("Days until an outcome is known")).to_have_value("2")
    page.get_by_label("Column to predict").select_option("fraud")
    page.get_by_label("Keep a history of").fill("card + shop, shop")
    page.get_by_label("Days until an outcome is known").fill("3")
    page.screenshot(path=tmp_path / "form.png", full_page=True)
    sent = request_to_train(page, "Train")
    assert sent["history"] == {"keys": [["card", "shop"], "shop"], "amounts": ["amount"]}
    assert sent["outcome_delay_days"] == 3
    page.get_by_label("Use history").uncheck()
    assert request_to_train(page, "Train")["history"] is False


def test_a_version_that_looks_like_a_stream_offers_history(page, api, cards, tmp_path):
    add_warning(page, "models/cards/versions/1", "history_suggested", "The same <b>card returns.", history=None)
    page.goto(f"{api.base_url}/#/models/cards/1")
    expect(page.get_by_text("The same <b>card returns.")).to_have_count(1)
    page.screenshot(path=tmp_path / "offer.png")
    assert request_to_train(page, "Train again with history") == cards["settings"] | {"history": True}


def test_from_a_version_to_an_erased_entity(page, api, cards, name, tmp_path):
    def count_records():
        return ok(api.get(f"/v1/policies/{name}/history"))["records"] - len(TRAINING)

    page.goto(f"{api.base_url}/#/models/cards/1")
    page.get_by_text("What it knows of each card").click()
    expect(page.locator("li").get_by_text(cards["history"]["features"][0]["name"], exact=True)).to_be_visible()
    page.get_by_label("Policy name").fill(name)
    page.get_by_label("Field that identifies a record").fill("id")
    page.screenshot(path=tmp_path / "version.png", full_page=True)
    page.get_by_role("button", name="Create the policy").click()

    page.get_by_role("link", name="Try a record").click()
    expect(page.get_by_label("time", exact=True)).to_have_value(TRAINING["time"].max().isoformat() + "Z")
    page.get_by_label("id", exact=True).fill("made/up")
    page.get_by_role("button", name="Decide").click()
    expect(page.get_by_label("Add this record to the live past")).to_be_focused()
    assert count_records() == 0
    page.get_by_label("Add this record to the live past").check()
    page.get_by_role("button", name="Decide").click()
    expect(page.get_by_text("This record now counts")).to_be_visible()
    page.screenshot(path=tmp_path / "try.png", full_page=True)
    assert count_records() == 1
    page.get_by_role("button", name="Erase this decision").click()
    expect(page.get_by_text("The decision is erased")).to_be_visible()
    assert count_records() == 0

    page.get_by_role("link", name="Score a file").click()
    expect(page.get_by_label("records to the live past")).to_have_attribute("required", "")
    page.screenshot(path=tmp_path / "score.png", full_page=True)

    LATER.head(3).with_columns(card=pl.lit(CARD)).write_csv(tmp_path / "since.csv")
    page.get_by_role("link", name="History").click()
    expect(page.get_by_text("cannot be downloaded")).to_be_visible()
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "since.csv")
    page.get_by_role("button", name="Add to the past").click()
    expect(page.get_by_text("Added 3 records.")).to_be_visible()
    page.get_by_label("Value of card").fill(CARD)
    page.get_by_role("button", name="Look up").click()
    expect(page.get_by_text(f"“{CARD}” has 3 records")).to_be_visible()
    page.screenshot(path=tmp_path / "history.png", full_page=True)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Erase this entity").click()
    expect(page.get_by_text("Erased what was known")).to_be_visible()
    page.get_by_role("button", name="Look up").click()
    expect(page.get_by_text("so it reads as new")).to_be_visible()

    add_warning(page, f"policies/{name}/monitor?*", "outcomes_stopped", "No outcome has come.")
    page.get_by_role("link", name="Monitor").click()
    expect(page.get_by_text("No outcome has come.")).to_be_visible()
