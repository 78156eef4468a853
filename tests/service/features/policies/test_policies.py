from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.loans import RECORD, ok, problem, score


def test_a_policy_describes_itself(api, policy):
    response = api.get(policy)
    body = ok(response)
    assert response.headers["ETag"] == '"1"'
    assert (body["revision"], body["version"], body["prior"], body["prior_source"]) == (1, 1, 0.02, "stated")
    assert body["costs"] == {"ratio": 20}
    assert body["summary"] == "assumes 1 in 50 is positive; flags above 4.76%"
    assert body["threshold"] == pytest.approx(1 / 21)
    odds = 1 / 20 * (0.98 / 0.02) * body["training_prior"] / (1 - body["training_prior"])
    assert body["model_threshold"] == pytest.approx(odds / (1 + odds))
    assert body in ok(api.get("/v1/policies?limit=1000"))["items"]


@pytest.mark.parametrize(
    "costs", [{"ratio": 4}, {"threshold": 0.2}, {"false_positive": 2, "false_negative": 9, "true_positive": 1}]
)
def test_the_spellings_of_costs_agree(api, policy, costs):
    assert ok(api.patch(policy, json={"costs": costs}))["threshold"] == pytest.approx(0.2)


def test_a_change_holds_from_the_next_request_on_every_worker(api, policy, name):
    before = score(api, name, [RECORD])["results"][0]
    for ratio in range(2, 10):
        revision = ok(api.patch(policy, json={"costs": {"ratio": ratio}, "prior": 1 / (10 * ratio)}))["revision"]
        for _ in range(4):  # a new connection may reach either worker
            answer = ok(api.post(f"{policy}/score", json={"records": [RECORD]}, headers={"Connection": "close"}))
            assert (answer["revision"], answer["results"][0]["threshold"]) == (revision, pytest.approx(1 / (1 + ratio)))
            assert answer["results"][0]["model_probability"] == before["model_probability"]


def test_patch_keeps_null_resets_and_put_says_what_it_dropped(api, policy):
    patched = ok(api.patch(policy, json={"cost_unit": "EUR", "note": "for display"}))
    assert (patched["prior"], patched["note"]) == (0.02, "for display")
    assert patched["changes"] == {"cost_unit": {"from": None, "to": "EUR"}}
    reset = ok(api.patch(policy, json={"prior": None}))
    assert (reset["prior"], reset["prior_source"], reset["warnings"]) == (reset["training_prior"], "training_data", [])
    assert reset["note"] is None
    ok(api.patch(policy, json={"prior": 0.3, "costs": {"false_positive": 1, "false_negative": 9, "true_positive": 1}}))
    warnings = ok(api.put(policy, json={"model": "loans", "costs": {"ratio": 3}}))["warnings"]
    assert [warning.split()[3] for warning in warnings] == ["prior,", "cost_unit,", "costs.true_positive,"]


def test_a_change_says_what_it_dropped_at_any_depth(api, policy):
    ok(api.patch(policy, json={"prior": {"by": "purpose", "values": {"car": 0.1, "house": 0.2}, "default": 0.02}}))
    warnings = ok(api.patch(policy, json={"prior": {"by": "purpose", "values": {"car": 0.3}}}))["warnings"]
    assert [warning.split()[3] for warning in warnings] == ["prior.values.house,", "prior.default,"]


def test_a_put_names_each_setting_of_the_log_that_it_resets(api, policy):
    log_settings = {"id_field": "ref", "keep_records": True, "on_store_failure": "answer", "outcome_delay_days": 3}
    ok(api.patch(f"{policy}?accept_new_fields=true", json=log_settings))
    changed = ok(api.put(policy, json={"model": "loans", "costs": {"ratio": 5}, "prior": 0.02}))
    assert {warning["parts"]["setting"] for warning in changed["warning_details"]} == log_settings.keys()


def test_the_same_settings_again_make_no_revision(api, policy):
    again = ok(api.put(policy, json={"model": "loans", "costs": {"ratio": 20.0}, "prior": 0.02}))
    assert (again["revision"], again["changes"]) == (1, {})


def test_history_and_rollback(api, policy, name):
    first = score(api, name, [RECORD])
    ok(api.patch(policy, json={"costs": {"ratio": 2}, "prior": 0.2}))
    rolled = ok(api.post(f"{policy}/rollback", json={"revision": 1}))
    assert (rolled["revision"], rolled["costs"], rolled["note"]) == (3, {"ratio": 20}, "Rolled back to revision 1.")
    assert score(api, name, [RECORD]) == first | {"revision": 3}
    history = ok(api.get(f"{policy}/revisions"))["items"]
    assert [each["prior"] for each in history] == [0.02, 0.2, 0.02]
    assert ok(api.get(f"{policy}/revisions/2")) == history[1]
    problem(api.post(f"{policy}/rollback", json={"revision": 9}), 422, "revision_not_found")
    problem(api.delete(f"{policy}/revisions/2"), 405)


LOGGED = {
    "id_field": "ref",
    "keep_records": True,
    "on_store_failure": "answer",
    "outcome_delay_days": 30,
    "assume_outcome": {"label": "0", "actions": ["pass"]},
}


def roll_back(api, policy, revision, **options):
    return ok(api.post(f"{policy}/rollback?accept_new_fields=true", json={"revision": revision, **options}))


def kept_settings(answer):
    return [each["parts"]["settings"] for each in answer["warning_details"] if each["code"] == "settings_kept"]


def test_a_rollback_does_not_stop_storing_unless_asked(api, policy, name):
    ok(api.patch(f"{policy}?accept_new_fields=true", json={"costs": {"ratio": 2}, **LOGGED}))
    rolled = roll_back(api, policy, 1)
    assert rolled.items() >= LOGGED.items() and list(rolled["changes"]) == ["costs"]
    assert kept_settings(rolled) == [list(LOGGED)] and all(setting in rolled["warnings"][-1] for setting in LOGGED)
    assert score(api, name, [RECORD | {"ref": 1}])["results"][0]["stored"]
    assert kept_settings(roll_back(api, policy, rolled["revision"])) == []
    asked = roll_back(api, policy, 1, include_log_settings=True)
    assert asked["id_field"] is None and set(asked["changes"]) == set(LOGGED) and kept_settings(asked) == []


def test_a_rollback_does_not_start_storing_unless_asked(api, policy, name):
    exploring = LOGGED | {"outcome_delay_days": 0, "explore": {"from": "flag", "to": "pass", "share": 0.1}}
    ok(api.patch(f"{policy}?accept_new_fields=true", json=exploring))
    ok(api.patch(policy, json={"keep_records": False, "costs": {"ratio": 2}}))
    assert kept_settings(roll_back(api, policy, 2)) == [["keep_records"]]
    score(api, name, [RECORD | {"ref": 1}])
    assert ok(api.get(f"{policy}/decisions/1"))["record"] is None

    ok(api.put(policy, json={"model": "loans", "costs": {"ratio": 2}}))
    rolled = roll_back(api, policy, 2)
    assert rolled["id_field"] is None and rolled["explore"] is None and rolled["costs"] == {"ratio": 20}
    assert [each["code"] for each in rolled["warning_details"]] == ["settings_kept"]
    assert roll_back(api, policy, 2, include_log_settings=True).items() >= exploring.items()


def test_a_rollback_assumes_no_outcome_for_an_action_that_it_takes_away(api, policy):
    actions = {"pass": {"0": 0, "1": 20}, "review": {"0": 1, "1": 1}, "block": {"0": 5, "1": 0}}
    assumption = {"label": "0", "actions": ["pass", "review"]}
    change = LOGGED | {"costs": {"actions": actions}, "assume_outcome": assumption}
    ok(api.patch(f"{policy}?accept_new_fields=true", json=change))
    assert roll_back(api, policy, 1)["assume_outcome"] == {"label": "0", "actions": ["pass"]}


def test_a_stale_etag_is_refused(api, policy):
    etag = api.get(policy).headers["ETag"]
    ok(api.patch(policy, json={"prior": 0.1}, headers={"If-Match": etag}))
    problem(api.patch(policy, json={"prior": 0.2}, headers={"If-Match": etag}), 412, "stale_revision")
    assert ok(api.get(policy))["prior"] == 0.1


def test_of_several_who_create_one_name_only_one_succeeds(api, policy):
    model = ok(api.get(policy))["model"]
    name = f"{policy}-new"

    def create(ratio):
        return api.put(name, json={"model": model, "costs": {"ratio": ratio}}, headers={"If-None-Match": "*"})

    with ThreadPoolExecutor(4) as pool:
        made, *refused = sorted(pool.map(create, [2, 3, 4, 5]), key=lambda answer: answer.status_code)
    for answer in refused:
        problem(answer, 412, "policy_exists")
    assert ok(api.get(name))["costs"] == ok(made, 201)["costs"]


def test_changes_at_the_same_time_lose_nothing(api, policy):
    changes = [{"prior": 0.3}, {"cost_unit": "EUR"}, {"costs": {"ratio": 7}}, {"absent_is_missing": True}]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(
            lambda change: httpx2.patch(api.base_url.join(policy), json=change, trust_env=False, timeout=60), changes
        )
        assert sorted(ok(answer)["revision"] for answer in answers) == [2, 3, 4, 5]
    live = ok(api.get(policy))
    assert all(live[field] == value for change in changes for field, value in change.items())


def test_a_deleted_policy_stops_at_once_and_its_numbers_are_not_reused(api, policy, name):
    score(api, name, [RECORD])
    ok(api.delete(policy), 204)
    problem(api.post(f"{policy}/score", json={"records": [RECORD]}), 404, "policy_not_found")
    problem(api.patch(policy, json={"prior": 0.1}), 404, "policy_not_found")
    assert ok(api.put(policy, json={"model": "loans", "costs": {"ratio": 3}}), 201)["revision"] == 2
    assert score(api, name, [RECORD])["results"][0]["threshold"] == 0.25


def test_making_absent_features_an_error_needs_consent(api, policy, name):
    ok(api.patch(policy, json={"absent_is_missing": True}))
    assert score(api, name, [{}])["results"] == score(api, name, [{"amount": None, "purpose": None}])["results"]
    problem(api.patch(policy, json={"absent_is_missing": None}), 409, "new_fields")


@pytest.mark.parametrize(
    ("body", "where", "says"),
    [
        ('{"prio": 0.1}', "/prio", 'Did you mean "prior"'),
        ('{"costs": {"ration": 5}}', "/costs/ration", 'Did you mean "ratio"'),
        ('{"costs": [[0, 1], [5, 0]]}', "/costs", "orientation"),
        ('{"costs": {"ratio": 5, "threshold": 0.1}}', "/costs", "exactly one"),
        ('{"costs": {"false_positive": 5}}', "/costs", "exactly one"),
        ('{"costs": {"ratio": 0}}', "/costs/ratio", "greater than 0"),
        ('{"costs": {"ratio": true}}', "/costs/ratio", "number"),
        ('{"costs": {"ratio": Infinity}}', "/costs/ratio", "finite"),
        ('{"costs": {"false_positive": 0, "false_negative": 1}}', "/costs", "always win"),
        ('{"costs": null}', "/costs", "no default"),
        ('{"prior": NaN}', "/prior", "NaN"),
        ('{"prior": 0}', "/prior", "greater than 0"),
        ('{"prior": 5e-324}', "/prior", "at least"),
        ('{"prior": 0.1, "prior": 0.2}', "", "twice"),
        ('{"prior": 2}', "/prior", "less than 1"),
        ('{"model": "none"}', "/model", "no model"),
        ('{"version": 99}', "/version", "no version 99"),
        ('{"version": 99999999999999999999}', "/version", "less than"),
        ('{"version": "newest"}', "/version", "latest"),
        ('{"note": "\\u0000"}', "/note", "note is"),
        ('{"note": "\\ud800"}', "", "not JSON"),
        ("{", "", "not JSON"),
        ("[" * 5000, "", "not JSON"),
        ("[]", "", "JSON object"),
        ("", "", "required"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_change_is_pointed_at_and_changes_nothing(api, policy, body, where, says):
    refusal = problem(api.patch(policy, content=body), 422)
    assert [each["pointer"] for each in refusal["errors"]] == [where]
    assert says in refusal["detail"]
    assert ok(api.get(policy))["revision"] == 1
