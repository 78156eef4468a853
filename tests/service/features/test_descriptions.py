"""The routes that describe a dataset, a version and a policy to the console."""

import numpy as np
import pytest

from tests.support.loans import loans, ok


def test_a_columns_commonest_values(api):
    found = ok(api.get("/v1/datasets/loans/values?column=Defaulted"))
    positives = loans()["defaulted"].sum()
    assert found["values"] == [{"value": "0", "rows": 1500 - positives}, {"value": "1", "rows": positives}]


def test_features_have_importances_and_typical_values(api):
    amount, purpose = ok(api.get("/v1/models/loans/versions/1/features"))["features"]
    assert amount["importance"] > purpose["importance"] > 0.2  # as the loans were made
    assert amount["typical"] == pytest.approx(loans()["amount"].median(), rel=0.2)
    assert purpose["categories"] == ["car", "holiday", "house", "study"]


def test_costs_are_given_as_a_full_matrix(api, policy):
    table = {"actions": ["pass", "flag"], "classes": ["0", "1"], "cells": [[0, 20], [1, 0]]}
    assert ok(api.get(f"{policy}/revisions/1/costs")) == table


def test_a_previews_charts_agree_with_its_figures(api, policy):
    preview = ok(api.post(f"{policy}/preview", json={"costs": {"ratio": 40}, "prior": 0.04, "charts": True}))
    charts = preview["charts"]
    proposed = preview["proposed"]
    odds = 1 / 20 * (0.04 / 0.96) / (0.02 / 0.98)
    assert (charts["proposed_cuts"], charts["current_cuts"]) == (
        pytest.approx([1 / 41]),
        pytest.approx([odds / (1 + odds)]),
    )
    assert charts["proposed_flagged"] == pytest.approx(proposed["action_rates"]["flag"])
    curve = charts["cost_by_cut"]
    assert [curve["cost_per_record"][end] for end in (0, -1)] == pytest.approx([40 * 0.04, 0.96])
    at_the_cut = np.interp(charts["proposed_flagged"], curve["flagged"], curve["cost_per_record"])
    assert at_the_cut == pytest.approx(proposed["cost_per_record"], rel=0.03)
    assert sum(charts["distribution"]["positive"]) == pytest.approx(1)
