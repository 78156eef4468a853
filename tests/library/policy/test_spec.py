"""The spec is the one definition of the settings: the API, the estimator and an export all follow it."""

from dataclasses import fields

import pytest

from breakeven import BreakevenClassifier
from breakeven.client.promotion import select_stated_settings
from breakeven.errors import InvalidInput
from breakeven.policy.schemas import check_settings
from breakeven.policy.spec import PolicySpec
from tests.support.loans import loans


def costs_with_actions(count):
    return {"actions": {f"action {index}": {"0": index, "1": count - index} for index in range(count)}}


BAD_SETTINGS = {
    "25 actions": {"costs": costs_with_actions(25)},
    "one action": {"costs": costs_with_actions(1)},
    "a nameless action": {"costs": {"actions": {"": {"0": 0, "1": 1}, "flag": {"0": 1, "1": 0}}}},
    "a bare array": {"costs": [[0, 1], [5, 0]]},
    "two spellings": {"costs": {"ratio": 5, "threshold": 0.2}},
    "half a spelling": {"costs": {"false_positive": 1}},
    "a negative ratio": {"costs": {"ratio": -1}},
    "a huge cost": {"costs": {"false_positive": 1, "false_negative": 1e16}},
    "a ratio as text": {"costs": {"ratio": "5"}},
    "a tiny threshold": {"costs": {"threshold": 1e-200}},
    "a misspelt key": {"costs": {"ration": 5}},
    "reversed costs": {"costs": {"false_positive": -1, "false_negative": -5}},
    "an unknown field": {"costs": {"false_positive": 1, "false_negative": "defaulted_"}},
    "a tiny prior": {"prior": 1e-200},
    "a prior of 1": {"prior": 1},
    "a boolean prior": {"prior": True},
    "a tiny prior by class": {"prior": {"1": 1e-200}},
    "no segments": {"prior": {"by": "purpose", "values": {}}},
    "too many segments": {"prior": {"by": "purpose", "values": {str(index): 0.1 for index in range(2001)}}},
    "a tiny rate": {"constraints": {"max_rate": {"flag": 1e-200}}},
    "a recall above 1": {"constraints": {"min_recall": 1.5}},
    "an unknown constraint": {"constraints": {"max_recall": 0.5}},
    "no catches": {"catches": []},
    "catches as text": {"catches": "flag"},
    "an unknown catch": {"catches": ["block"]},
}


@pytest.fixture(scope="module")
def fitted():
    frame = loans()
    return BreakevenClassifier(effort="fast").fit(frame.drop("defaulted"), frame["defaulted"])


@pytest.mark.parametrize("case", BAD_SETTINGS)
def test_the_estimator_and_the_api_refuse_the_same_settings(fitted, policy, case):
    settings = {"costs": {"ratio": 20}, "prior": None, "constraints": None, "catches": None} | BAD_SETTINGS[case]
    with pytest.raises(InvalidInput) as by_api:
        policy.update(**settings)
    with pytest.raises(ValueError) as by_estimator:
        fitted.set_params(**settings).predict(loans(1).drop("defaulted"))
    assert by_estimator.value.code == by_api.value.code
    assert [fault.pointer for fault in by_estimator.value.faults] == [fault.pointer for fault in by_api.value.faults]
    if by_api.value.code == "invalid_input":
        assert by_estimator.value.detail == by_api.value.detail


def test_the_most_actions_that_are_allowed_pass():
    assert len(check_settings({"costs": costs_with_actions(20)})["costs"]["actions"]) == 20


def test_a_key_that_json_cannot_spell_is_refused():
    with pytest.raises(InvalidInput, match="prior"):
        check_settings({"prior": {(0, 1): 0.5}})


def test_a_new_policy_has_the_specs_defaults_and_an_export_leaves_them_out(policy):
    revision = policy.set(model=policy.get()["model"], costs={"ratio": 3}, cost_fields=[], constraints={})
    for setting in fields(PolicySpec):
        if setting.name not in ("costs", "prior", "cost_fields", "constraints"):
            assert revision[setting.name] == setting.default
    assert select_stated_settings(revision) == {"model": revision["model"], "costs": {"ratio": 3}}
    assert select_stated_settings(policy.update(on_store_failure="answer"))["on_store_failure"] == "answer"
