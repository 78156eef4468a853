"""Labelling by keyboard, discovery, and learning curves. Screenshots are left in the tests' folder."""

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.labelling.planted import normal, plant
from tests.support.loans import loans, main_job, ok, upload
from tests.support.server import Instance

JOB_MS = 120_000
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("labelling")) as instance:
        api = instance.serve()
        main_job(api)
        yield api


def test_answers_given_by_key_outlive_a_reload_and_make_a_dataset(page, api, tmp_path):
    upload(api, "new", loans(300, seed=4).drop("defaulted").with_columns(note=np.full(300, MARKUP)))
    page.goto(f"{api.base_url}/#/policies/loans")
    page.get_by_role("link", name="Label rows").click()
    page.get_by_label("How many").fill("20")
    page.get_by_role("button", name="Pick the rows").click()
    expect(page.get_by_text("0 of 20 answered")).to_be_visible(timeout=JOB_MS)
    expect(page.get_by_text(MARKUP)).to_be_visible()
    for key in ("0", "0", "ArrowLeft", "1", "x", "1"):
        page.keyboard.press(key)
    page.reload()
    expect(page.get_by_text("4 of 20 answered")).to_be_visible()
    page.get_by_role("button", name="Make the dataset").click()
    expect(page.get_by_text("with 3 of your labels")).to_be_visible()
    page.screenshot(path=tmp_path / "queue.png", full_page=True)
    values = ok(api.get("/v1/datasets/loans-2/values?column=defaulted"))["values"]
    positives = loans()["defaulted"].sum()
    assert [each["rows"] for each in values] == [1500 - positives + 1, positives + 2]
    with page.expect_response("**/versions") as asked:
        page.get_by_role("button", name="Train loans on it").click()
    job = asked.value.json()
    api.post(f"/v1/jobs/{job['id']}/cancel")
    assert [job["request"]["settings"][name] for name in ("dataset", "prior")] == ["loans-2", 0.02]


def test_a_new_group_is_named_and_the_next_batch_is_told(page, api, tmp_path):
    rng = np.random.default_rng(0)
    frame, groups = plant(normal(6)(rng, 800), [25], rng)
    upload(api, "odd", frame)
    page.goto(f"{api.base_url}/#/datasets/odd")
    page.get_by_role("link", name="Discover rare groups").click()
    page.get_by_role("button", name="Look for groups").click()
    expect(page.get_by_text("times as densely")).to_be_visible(timeout=JOB_MS)
    page.keyboard.press("n")
    page.keyboard.type("ring 1\n1")
    expect(page.get_by_role("button", name="ring 1")).to_be_visible()
    page.screenshot(path=tmp_path / "discovery.png", full_page=True)
    with page.expect_response("**/discover") as asked:
        page.get_by_role("button", name="Next batch").click()
    job = asked.value.json()
    api.post(f"/v1/jobs/{job['id']}/cancel")
    assert {each["label"]: groups[each["row"]] for each in job["request"]["labelled"]} == {"ring 1": 1, "ordinary": 0}


def test_learning_curves_are_drawn_with_a_purchase(page, api, tmp_path):
    page.goto(f"{api.base_url}/#/datasets/loans/curves")
    page.get_by_label("Column to predict").select_option("defaulted")
    page.get_by_label("Cost of a miss").fill("8")
    page.get_by_label("Cost of one more “1”").fill("4")
    page.screenshot(path=tmp_path / "curves-form.png", full_page=True)
    page.get_by_role("button", name="Measure").click()
    expect(page.get_by_role("cell", name="The best mix")).to_be_visible(timeout=JOB_MS)
    expect(page.locator("canvas")).to_have_count(3)
    page.screenshot(path=tmp_path / "curves.png", full_page=True)

    job = page.url.rpartition("/")[2]
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete this job").click()
    page.wait_for_url("**/#/datasets")
    assert api.get(f"/v1/jobs/{job}").status_code == 404
