"""The rare-case report, on scores whose faults are known."""

from dataclasses import asdict

import msgspec
import numpy as np
import polars as pl
import pytest
from scipy.special import logit

from breakeven._base.deadline import Deadline
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import build_cost_matrix
from breakeven.evaluation.sample import Sample
from breakeven.model.encode import infer_feature
from breakeven.studies.rare.diagnosis import error_concentration
from breakeven.studies.rare.report import rare_case_report
from tests.support.planted import as_table, noise, payments

CLASSES = ("legit", "fraud")


def report(frame, probabilities, *, prior=None, seconds=float("inf"), group=None):
    table = as_table(frame)
    labels = frame["fraud"].to_numpy().astype(np.int64)
    logits = np.column_stack([np.zeros(len(frame)), logit(probabilities)])
    sample = Sample(np.arange(len(frame)), labels, np.ones(len(frame)), logits, table)
    shares = [(1 - share, share) for share in (labels.mean(), prior or labels.mean())]
    rule = CompiledPolicy(
        classes=CLASSES, costs=build_cost_matrix({"ratio": 10}, CLASSES), training_priors=shares[0], priors=shares[1]
    )
    features = [infer_feature(name, table) for name in frame.columns if name not in ("fraud", group)]
    found = rare_case_report(sample, Chooser(rule), features, group=group, deadline=Deadline(seconds))
    assert b"null" not in msgspec.json.encode([asdict(case) for case in found.cases])
    return found


def knowing(*cases):
    return np.where(np.any(cases, axis=0), 0.85, 0.005)


def test_it_finds_the_planted_cases_and_the_one_that_the_model_misses():
    frame, cases = payments(20_000, seed=4)
    found = report(frame, knowing(cases["large"], cases["night"]))
    fraud = frame["fraud"].to_numpy() > 0
    assert [case.rows for case in found.cases] == pytest.approx([case.sum() for case in cases.values()], rel=0.05)
    assert [case.model_recall for case in found.cases] == pytest.approx([1, 1, 0], abs=0.05)
    assert all(case.precision_interval[0] < 0.85 < case.precision_interval[1] + 0.03 for case in found.cases)
    missed = found.cases[-1]
    assert missed.rule == "country is BR and age is missing"
    assert missed.positives == (fraud & cases["unknown"]).sum() and missed.confirming_rows < 0.7 * missed.rows
    assert {trait.condition for trait in missed.features} == {"country is BR", "age is missing"}
    assert found.error_concentration_interval[0] > 0.8
    assert found.rarity.trouble == "too_few_positives" and missed.rule in found.rarity.summary
    assert not cases["unknown"][[each.row for each in found.label_noise.rows]].any()


def test_a_feature_outside_the_rule_is_seen_to_set_a_case_apart():
    frame, cases = payments(8000)
    frame = frame.with_columns(pl.col("other0") + 1.0 * cases["large"])
    case = report(frame, knowing(*cases.values())).cases[0]
    assert "other0" not in case.rule and [trait.feature for trait in case.features][2:] == ["other0"]


def test_two_pockets_that_share_a_condition_are_told_apart():
    x, a, b, chance = np.random.default_rng(0).random((4, 20_000))
    pockets = (x > 0.95) & (a > 0.85), (x > 0.95) & (b > 0.85)
    frame = pl.DataFrame({"x": x, "a": a, "b": b, "fraud": (chance < knowing(*pockets)) * 1.0})
    assert [case.precision for case in report(frame, knowing(*pockets)).cases] == pytest.approx([0.85] * 2, abs=0.1)


def test_noise_gives_no_case_no_suspect_and_no_concentration():
    for seed in range(3):
        scores = np.random.default_rng(seed).random(4000) ** 8
        found = report(noise(4000, seed), scores)
        assert (found.cases, found.label_noise.rows, found.error_concentration) == ([], [], 0)
        assert found.rarity.trouble == "no_signal"


def test_an_entitys_rows_do_not_confirm_each_other():
    frame = pl.concat([noise(500, 2).with_columns(customer=np.arange(500.0))] * 12)
    frame = frame.with_columns(other0=np.random.default_rng(0).random(len(frame)))
    assert report(frame, np.full(len(frame), 0.04), group="customer").cases == []


def test_copies_do_not_confirm_each_other_but_equal_rows_of_coarse_features_do():
    copies = pl.concat([noise(500, 2)] * 12)
    assert report(copies, np.full(len(copies), 0.04)).cases == []
    random = np.random.default_rng(0)
    x, y = random.choice(list("abcdefghijkl"), (2, 8000))
    cells = pl.DataFrame({"x": x, "y": y, "fraud": (((x == "a") & (y == "b")) | (random.random(8000) < 0.003)) * 1.0})
    assert [case.rule for case in report(cells, np.full(8000, 0.01)).cases] == ["x is a and y is b"]


def test_flipped_labels_are_listed():
    frame, cases = payments(8000, background=0)
    truth = np.any(list(cases.values()), axis=0)
    flipped = np.isin(np.arange(8000), [*np.flatnonzero(truth)[:7], *np.flatnonzero(~truth)[:12]])
    found = report(frame.with_columns(fraud=(truth ^ flipped) * 1.0), np.where(truth, 0.97, 0.002))
    assert (found.label_noise.positives, found.label_noise.negatives) == (12, 7)
    assert sorted(each.row for each in found.label_noise.rows) == np.flatnonzero(flipped).tolist()
    assert found.rarity.trouble == "small_share"


def test_precision_follows_the_prior_and_few_positives_are_named():
    frame, cases = payments(2000)
    plain, rarer = (report(frame, knowing(*cases.values()), prior=prior) for prior in (None, 0.003))
    odds = [case.precision / (1 - case.precision) for case in (plain.cases[0], rarer.cases[0])]
    assert odds[1] / odds[0] == pytest.approx(0.003 / 0.997 * (1 - plain.prior) / plain.prior)
    assert plain.rarity.trouble == "too_few_positives"


def test_a_spent_budget_still_answers_and_says_so():
    frame, cases = payments(2000)
    found = report(frame, knowing(*cases.values()), seconds=0)
    assert found.cases == [] and "budget_seconds" in found.warnings[0]


@pytest.mark.parametrize(
    ("caught", "expected"),
    [([0, 0, 1, 1, 1, 1], 1), ([1, 1, 1, 1, 0, 0], -1), ([0, 1] * 3, 0), ([0, 1, 0, 1, 1, 1], 0.5), ([1] * 6, 0)],
)
def test_error_concentration_has_its_known_values(caught, expected):
    sizes = np.array([1, 1, 5, 5, 9, 9])
    rng = np.random.default_rng(0)
    assert error_concentration(sizes, np.array(caught) > 0, np.ones(6), rng)[0] == pytest.approx(expected)


def test_a_dense_case_is_not_hidden_by_a_broad_trend_around_it():
    random = np.random.default_rng(1)
    x = random.normal(size=(5, 15_000))
    trend = 1 / (1 + np.exp(3.5 - x[0] - 0.7 * x[1]))
    case = (x[0] > 0.5) & (x[2] > 1.1) & (x[3] < -1.1)
    frame = pl.DataFrame(x.T).with_columns(fraud=(random.random(15_000) < np.where(case, 0.85, trend)) * 1.0)
    densest = max(report(frame, trend).cases, key=lambda each: each.precision)
    assert densest.rows == pytest.approx(case.sum(), rel=0.25) and densest.precision > 0.7
