"""The editor, sign-in and every page, on a policy with several revisions. Screenshots are left in the tests' folder."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.loans import ok, put, train, upload
from tests.support.payments import payments
from tests.support.server import Instance
from tests.support.validation_data import THREE_ACTIONS

ADMIN = "first"
RICH = {
    "model": "fraud",
    "costs": THREE_ACTIONS,
    "prior": {"by": "country", "values": {"DE": 0.03}, "default": 0.06},
    "constraints": {"max_rate": {"review": 0.02}},
    "id_field": "ref",
    "cost_unit": "EUR",
}
PAGES = {
    "policies": "Policies",
    "datasets": "Data",
    "datasets/payments": "payments",
    "models": "Models",
    "models/fraud/1": "fraud",
    **{f"policies/rich{tab}": "rich" for tab in ("", "/try", "/score", "/monitor", "/revisions")},
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("console"), api_key=ADMIN) as instance:
        api = instance.serve()
        api.headers["Authorization"] = f"Bearer {ADMIN}"
        upload(api, "payments", payments(5000, 0).with_columns(constant=1))
        train(api, "fraud", dataset="payments", target="label", effort="fast")
        put(api, "rich", **RICH)
        live = payments(3000, 1).with_row_index("ref").write_csv()
        assert api.post("/v1/policies/rich/score", content=live, headers={"Content-Type": "text/csv"}).is_success
        ok(api.post("/v1/policies/rich/outcomes", content=live))
        ok(api.patch("/v1/policies/rich", json={"constraints": {"max_rate": {"review": 0.03}}, "note": "More staff."}))
        yield api


def sign_in(page, api, path, key=ADMIN):
    page.goto(f"{api.base_url}/#/{path}")
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def key_with(api, scope):
    return ok(api.post("/v1/keys", json={"name": scope, "scopes": [scope]}), 201)["key"]


def test_the_figures_follow_a_drag_and_the_keyboard_and_are_saved_with_a_note(page, api):
    put(api, "plain", model="fraud", costs={"ratio": 2})
    sign_in(page, api, "policies/plain")
    ratio = page.get_by_label("Cost of a miss, in false alarms, slider")
    box = ratio.bounding_box()
    page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 9, box["y"] + box["height"] / 2, steps=8)
    page.mouse.up()
    expect(page.get_by_text("flags above 0.0999%")).to_be_visible()
    page.get_by_label("How common is it today?, slider").press("Home")
    expect(page.get_by_text(re.compile("Assumes 1 in 10,?000 is fraud"))).to_be_visible()
    assert ok(api.get("/v1/policies/plain"))["revision"] == 1
    page.get_by_label("Note").fill("<b>Why</b>")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Revision 2 is live. It")).to_be_visible()
    saved = ok(api.get("/v1/policies/plain"))
    assert (saved["costs"], saved["prior"], saved["note"]) == ({"ratio": 1000}, 0.0001, "<b>Why</b>")
    page.get_by_role("link", name="Revisions").click()
    expect(page.get_by_text("<b>Why</b>")).to_be_visible()


def test_editing_a_cell_keeps_every_other_setting(page, api):
    put(api, "kept", **RICH)
    sign_in(page, api, "policies/kept")
    cell = page.get_by_label("We approve, and it was fraud")
    cell.fill("2 * amout")
    expect(page.get_by_text('Did you mean "amount"')).to_be_visible()
    cell.fill("2 * amount")
    page.get_by_role("button", name="Save and go live").click()
    expect(page.get_by_text("Revision 2 is live. It")).to_be_visible()
    saved = ok(api.get("/v1/policies/kept"))
    assert list(saved["changes"]) == ["costs"] and saved["actions"] == ["approve", "review", "block"]
    assert saved["costs"]["actions"] == THREE_ACTIONS["actions"] | {"approve": {"legit": 0, "fraud": "2 * amount"}}


def test_a_wrong_key_is_refused_and_a_reader_cannot_save(page, api):
    sign_in(page, api, "policies/rich", "wrong")
    expect(page.get_by_text("The key is unknown or revoked")).to_be_visible()
    page.get_by_label("API key").fill(key_with(api, "read"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("row", name=re.compile("Records we review: at most"))).to_be_visible()
    expect(page.get_by_text("for everyone, given the limits")).to_be_visible()
    page.get_by_label("We review, and it was legit").fill("5")
    expect(page.get_by_role("button", name="Discard")).to_be_visible()
    expect(page.get_by_role("button", name="Save and go live")).to_have_count(0)
    assert page.context.cookies() == []


def test_a_key_for_one_policy_edits_that_one(page, api):
    put(api, "own", model="fraud", costs={"ratio": 2})
    key = ok(api.post("/v1/keys", json={"name": "owner", "scopes": ["write"], "policies": ["own"]}), 201)["key"]
    sign_in(page, api, "policies", key)
    page.get_by_role("link", name="own", exact=True).click()
    page.get_by_label("How common is it today?, slider").press("Home")
    page.get_by_role("button", name="Save and go live").click()
    expect(page.get_by_text("Revision 2 is live. It")).to_be_visible()
    expect(page.get_by_role("link", name="Data", exact=True)).to_have_count(0)


def test_a_key_that_only_scores_is_offered_only_that(page, api):
    sign_in(page, api, "policies", key_with(api, "score"))
    expect(page.get_by_role("button", name="Score and download")).to_be_visible()
    expect(page.get_by_role("link", name="Models")).to_have_count(0)


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_every_page_fits_the_screen(page, api, tmp_path, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    sign_in(page, api, "models")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    for path, heading in PAGES.items():
        page.goto(f"{api.base_url}/#/{path}")
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_contain_text(heading)
        page.wait_for_load_state("networkidle")
        page.screenshot(path=tmp_path / f"{path.replace('/', '-')}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
