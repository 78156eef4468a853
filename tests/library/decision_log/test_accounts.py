"""Accounts of past decisions, against a slow computation over each decision, with asymmetric costs."""

import math
import statistics

import numpy as np
import pytest

from breakeven.decision.choice import choose
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import build_cost_matrix
from breakeven.decision_log import entries as entries_module
from breakeven.decision_log.accounts import build_account
from breakeven.decision_log.batch_means import design_effect, sum_residuals
from breakeven.decision_log.entries import Entries, Exploration
from breakeven.decision_log.totals import NO_OUTCOME, Design, pool_totals, sum_decisions

CLASSES = ("legit", "fraud")
POLICY = CompiledPolicy(
    classes=CLASSES, costs=build_cost_matrix({"ratio": 10}, CLASSES), training_priors=(0.9, 0.1), priors=(0.9, 0.1)
)
PASS = 0
FLAG = 1
RECORDS = 4000


@pytest.fixture(autouse=True)
def seeded_exploration(monkeypatch):
    monkeypatch.setattr(entries_module, "_random", np.random.default_rng(1))


def decide(exploration=None):
    """Entries whose four costs all differ, also from record to record, with those costs and the true labels."""
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-2.5, 1.5, RECORDS)
    labels = (rng.random(RECORDS) < 1 / (1 + np.exp(-log_odds))).astype(np.int64)
    logits = np.column_stack([np.zeros(RECORDS), log_odds])
    costs = np.array([[-0.5, 20.0], [3.0, 1.0]]) * rng.uniform(0.5, 1.5, (RECORDS, 2, 2))
    decisions = choose(logits, np.zeros((1, 2)), costs, np.zeros((2, 2)))
    return Entries.from_decisions(POLICY, decisions, logits, costs, exploration), costs, labels


def totals_of(entries, labels, exploration=None):
    return {Design(POLICY.costs.actions, exploration): sum_decisions(entries, labels)}


def test_with_every_outcome_the_figures_are_plain_means():
    entries, costs, labels = decide()
    account = build_account(totals_of(entries, labels))
    paid = [costs[row, action, labels[row]] for row, action in enumerate(entries.actions)]
    assert account.realised_cost == pytest.approx(statistics.mean(paid))
    assert account.realised_cost_bounds == pytest.approx((account.realised_cost, account.realised_cost))
    assert account.realised_prior == pytest.approx(labels.mean())
    assert account.expected_cost == pytest.approx(entries.expected_cost.mean())

    for action, name in enumerate(POLICY.costs.actions):
        group = [cost for cost, taken in zip(paid, entries.actions, strict=True) if taken == action]
        assert account.by_action[name].decisions == len(group)
        assert account.by_action[name].realised_cost == pytest.approx(statistics.mean(group))
    low, high = account.realised_cost_interval
    assert (high - low) / 2 == pytest.approx(1.96 * statistics.pstdev(paid) / math.sqrt(RECORDS), rel=0.05)

    for row in account.calibration:
        in_bin = (row.low <= entries.probability) & (entries.probability < row.high)
        assert row.decisions == in_bin.sum()
        assert row.probability == pytest.approx(entries.probability[in_bin].mean())
        assert row.observed == pytest.approx(labels[in_bin].mean())


def test_an_action_without_outcomes_leaves_only_bounds():
    entries, costs, labels = decide()
    account = build_account(totals_of(entries, np.where(entries.actions == FLAG, NO_OUTCOME, labels)))
    possible = []
    for row, action in enumerate(entries.actions):
        possible.append(costs[row, FLAG] if action == FLAG else [costs[row, PASS, labels[row]]])
    bounds = (statistics.mean(map(min, possible)), statistics.mean(map(max, possible)))
    assert account.realised_cost_bounds == pytest.approx(bounds)
    assert (account.realised_cost, account.realised_cost_interval, account.realised_prior) == (None, None, None)
    assert account.by_action["pass"].realised_cost is not None
    assert len(account.unidentified) == 1 and '"flag"' in account.unidentified[0]


def test_explored_decisions_stand_for_those_that_were_flagged():
    exploration = Exploration(source=FLAG, target=PASS, share=0.2)
    entries, costs, labels = decide(exploration)
    reported = np.where(entries.actions == FLAG, NO_OUTCOME, labels)
    account = build_account(totals_of(entries, reported, exploration))
    passed = np.flatnonzero(entries.actions == PASS)
    explored = np.flatnonzero(entries.explored)
    flagged = RECORDS - len(passed)
    cost_of_passed = sum(costs[row, PASS, labels[row]] for row in passed)
    cost_of_flagged = flagged * statistics.mean(costs[row, FLAG, labels[row]] for row in explored)
    assert account.realised_cost == pytest.approx((cost_of_passed + cost_of_flagged) / RECORDS)
    assert account.realised_prior == pytest.approx((labels[passed].sum() + flagged * labels[explored].mean()) / RECORDS)
    assert account.unidentified == []


def test_the_totals_of_parts_pool_to_those_of_the_whole():
    entries, _, labels = decide()
    is_early = np.arange(RECORDS) < 1000
    parts = [totals_of(entries.select(mask), labels[mask]) for mask in (is_early, ~is_early)]
    [pooled] = pool_totals(parts).values()
    np.testing.assert_allclose(pooled, sum_decisions(entries, labels))


def decide_on_amounts(rng, records, *, mean_log_odds, spread, exploration=None):
    """A miss costs a log-normal amount, and a false alarm 3. Also each decision's true probability."""
    log_odds = rng.normal(mean_log_odds, 1.8, records)
    logits = np.column_stack([np.zeros(records), log_odds])
    costs = np.zeros((records, 2, 2))
    costs[:, PASS, 1] = rng.lognormal(4 - spread**2 / 2, spread, records)
    costs[:, FLAG, 0] = 3
    decisions = choose(logits, np.zeros((1, 2)), costs, np.zeros((2, 2)))
    return Entries.from_decisions(POLICY, decisions, logits, costs, exploration), 1 / (1 + np.exp(-log_odds))


@pytest.mark.parametrize(
    ("records", "mean_log_odds", "spread", "explored_share", "lost_positives"),
    [
        pytest.param(400, -7, 0, None, 0, id="rare"),
        pytest.param(2000, -7, 1.5, None, 0, id="rare and heavy-tailed"),
        pytest.param(3000, -4.5, 1.5, 0.08, 0, id="explored"),
        pytest.param(3000, -3, 1, None, 0.02, id="some positives are never reported"),
    ],
)
def test_the_interval_of_the_realised_cost_covers(records, mean_log_odds, spread, explored_share, lost_positives):
    rng = np.random.default_rng(0)
    exploration = explored_share and Exploration(source=FLAG, target=PASS, share=explored_share)
    traffic = {"mean_log_odds": mean_log_odds, "spread": spread, "exploration": exploration}
    truth = decide_on_amounts(rng, 500_000, **traffic)[0].expected_cost.mean()
    covered = []
    for _ in range(300):
        entries, probabilities = decide_on_amounts(rng, records, **traffic)
        labels = (rng.random(records) < probabilities).astype(np.int64)
        is_unknown = rng.random(records) < lost_positives * labels
        if exploration:
            is_unknown |= entries.actions == FLAG
        account = build_account(totals_of(entries, np.where(is_unknown, NO_OUTCOME, labels), exploration))
        if account.realised_cost_interval:
            low, high = account.realised_cost_interval
            assert 0 <= low <= account.realised_cost <= high
            covered.append(low <= truth <= high)
    assert len(covered) > 150 and 0.92 <= np.mean(covered) <= 0.99


def test_the_interval_covers_when_positives_come_in_bursts():
    rng = np.random.default_rng(0)
    entries, probabilities = decide_on_amounts(rng, 4000, mean_log_odds=-5, spread=0)
    rows = np.arange(4000)
    bad_day_probabilities = np.minimum(10 * probabilities, 1)
    mean_probabilities = 0.1 * bad_day_probabilities + 0.9 * probabilities
    truth = np.vecdot(entries.costs_of_taken_actions, np.column_stack([1 - mean_probabilities, mean_probabilities]))
    covered = []
    for _ in range(200):
        is_bad_day = (rng.random(80) < 0.1)[rows // 50]
        labels = (rng.random(4000) < np.where(is_bad_day, bad_day_probabilities, probabilities)).astype(np.int64)
        block_sums = [sum_residuals(entries.select(part), labels[part]) for part in (rows < 700, rows >= 700)]
        accounts = [
            build_account(totals_of(entries, labels), design_effect=effect) for effect in (1, design_effect(block_sums))
        ]
        covered.append([low <= truth.mean() <= high for low, high in (a.realised_cost_interval for a in accounts)])
    as_independent, by_batches = np.mean(covered, axis=0)
    assert as_independent < 0.85 and 0.9 <= by_batches <= 0.99


def test_a_pattern_in_the_scores_is_no_burst_before_any_miss():
    logits = np.column_stack([np.zeros(1000), np.linspace(-10, -6, 1000)])
    costs = np.array([[[0.0, 50.0], [1.0, 0.0]]])
    decisions = choose(logits, np.zeros((1, 2)), costs, np.zeros((2, 2)))
    entries = Entries.from_decisions(POLICY, decisions, logits, costs, None)
    assert design_effect([sum_residuals(entries, np.zeros(1000, np.int64))]) < 1.1


def test_with_no_miss_so_far_the_interval_allows_for_a_few():
    logits = np.tile([0.0, -8.0], (1000, 1))
    costs = np.array([[[0.0, 50.0], [1.0, 0.0]]])
    decisions = choose(logits, np.zeros((1, 2)), costs, np.zeros((2, 2)))
    entries = Entries.from_decisions(POLICY, decisions, logits, costs, None)
    account = build_account(totals_of(entries, np.zeros(1000, np.int64)))
    assert account.realised_cost_interval == pytest.approx((0, 50 * 1.96**2 / 1000), abs=1e-3)
