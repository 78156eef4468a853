import polars as pl
import pytest

from tests.support.loans import RECORD, loans, problem, score
from tests.support.tables import FORMATS, post_table, table_of


def test_an_answer_follows_the_maths(api, policy, name):
    answer = score(api, name, loans(200, seed=1).to_dicts())
    assert list(answer) == ["policy", "revision", "model", "version", "training_prior", "prior", "results", "warnings"]
    trained = answer["training_prior"]
    for result in answer["results"]:
        odds = result["model_probability"] / (1 - result["model_probability"]) * (0.02 / 0.98) * (1 - trained) / trained
        p = odds / (1 + odds)
        assert (result["probability"], result["threshold"]) == pytest.approx((p, 1 / 21), rel=1e-12)
        assert result["action"] == ("flag" if p > 1 / 21 else "pass")
        assert result["expected_cost"] == pytest.approx(min(20 * p, 1 - p))
    assert {result["action"] for result in answer["results"]} == {"pass", "flag"}


def test_a_record_gets_the_same_answer_alone_and_in_any_batch(api, policy, name):
    records = loans(9000, seed=2).to_dicts()
    together = score(api, name, records)["results"]
    assert [score(api, name, [record])["results"][0] for record in records[-20:]] == together[-20:]
    assert score(api, name, records[:100])["results"] == together[:100]
    assert score(api, name, [])["results"] == []


def test_an_unseen_category_scores_as_missing_with_a_warning(api, policy, name):
    answer = score(api, name, [RECORD | {"purpose": purpose} for purpose in (None, "boat", "car", " CAR ")])
    missing, unseen, known, shouted = answer["results"]
    assert missing == unseen and known == shouted
    assert len(answer["warnings"]) == 1 and '"purpose"' in answer["warnings"][0] and "record 1" in answer["warnings"][0]


def test_one_bad_record_fails_the_request_and_reaches_no_log(api, policy, shared):
    response = api.post(f"{policy}/score", json={"records": [RECORD, {"amount": "4111-private"}]})
    pointers = [each["pointer"] for each in problem(response, 422, "invalid_record")["errors"]]
    assert pointers == ["/records/1/amount", "/records/1/purpose"]
    assert "4111-private" in response.text
    assert "4111-private" not in shared.log.read_text()


def test_limits_and_options(api, policy):
    problem(api.post(f"{policy}/score", content=b" " * (4 * 2**20 + 1)), 413, "body_too_large")
    problem(api.post(f"{policy}/score?keep=a", json={"records": []}), 422)
    assert "on_error" in problem(api.post(f"{policy}/score?on_eror=report", json={"records": []}), 422)["detail"]
    problem(api.get(f"{policy}/score"), 405)
    problem(api.post("/v1/policies/a%00b/score", json={"records": []}), 422)


@pytest.mark.parametrize("media_type", FORMATS)
def test_a_table_gets_the_answers_of_json(api, policy, name, media_type):
    odd = pl.DataFrame({"amount": [None, 5.0], "purpose": [None, "boat"]})
    frame = pl.concat([odd, loans(40_000, seed=3).drop("defaulted")])
    sent = frame.with_row_index("id").rename({"amount": " Amount"})
    response = post_table(api, policy, sent, media_type, "?keep=id")
    table = table_of(response)
    assert response.headers["Breakeven-Revision"] == "1"
    assert table["id"].to_list() == list(range(len(frame)))
    assert table.drop("id", "warning").to_dicts() == score(api, name, frame.to_dicts())["results"]
    assert table["warning"].is_not_null().arg_true().to_list() == [1] and '"purpose"' in table["warning"][1]
    assert table_of(post_table(api, policy, sent[:0], media_type)).shape == (0, 6)


@pytest.mark.parametrize("media_type", FORMATS)
def test_a_bad_row_fails_the_table_or_is_reported(api, policy, name, media_type):
    frame = pl.DataFrame({"amount": ["900", "lots", "inf"], "purpose": "car"})
    refusal = problem(post_table(api, policy, frame, media_type), 422, "invalid_record")
    assert [each["pointer"] for each in refusal["errors"]] == ["/records/1/amount", "/records/2/amount"]
    good, bad, _ = table_of(post_table(api, policy, frame, media_type, "?on_error=report")).to_dicts()
    assert good == score(api, name, [RECORD])["results"][0] | {"warning": None, "error": None}
    assert '"lots"' in bad.pop("error") and set(bad.values()) == {None}
    assert table_of(post_table(api, policy, frame[:1], media_type, "?on_error=report"))["error"].to_list() == [None]
    problem(post_table(api, policy, frame.drop("amount"), media_type), 422, "absent_feature")
    problem(post_table(api, policy, frame[:1], media_type, "?keep=none"), 422, "unknown_column")
