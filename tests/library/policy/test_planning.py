"""Constraints against the true rates of simulated worlds, and what is said when the rows cannot support them."""

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import eye, hstack, kron

from benchmarks.constraints import CASES, LabelledFile, Truth, World, binary, true_rates
from breakeven.decision.constraints.auction import find_cap_prices
from breakeven.decision.regions import threshold_of
from breakeven.errors import InvalidInput
from breakeven.evaluation.reports import evaluate
from breakeven.policy.solve import solve
from breakeven.policy.spec import PolicySpec
from tests.support.validation_data import THREE_ACTIONS, Payments


def solve_in(world, seed, costs, constraints):
    return solve(
        PolicySpec(costs=costs, constraints=constraints, prior=world.stated_prior()), LabelledFile(world, seed)
    )


def codes_of(warnings):
    return [warning.code for warning in warnings]


@pytest.mark.parametrize(
    "case",
    [
        "2% cap, 2,000 rows",
        "recall 0.9, 2,000 rows",
        "precision 0.3, negatives weigh 20",
        "1% false positives, the same rows",
        "recall 0.9, thinned, priors by segment",
        "5% cap, the same rows",
    ],
)
def test_constraints_hold_within_their_tolerance_and_their_intervals_cover(case):
    world, costs, constraints = CASES[case]
    truth = Truth(world)
    held = 0
    covered = 0
    for seed in range(30):
        solution = solve_in(world, seed, costs, constraints)
        [result] = solution.constraints
        [rate] = true_rates(solution, truth.decide(solution.chooser, world)[0])
        miss = rate - result.bound if result.constraint.startswith("max") else result.bound - rate
        held += miss <= min(result.bound / 5, 0.05)
        covered += result.low <= rate <= result.high
    assert held >= 28
    assert covered >= 26


@pytest.mark.parametrize("constraints", [{"min_precision": 0.5}, {"max_rate": {"flag": 0.002}}], ids=str)
def test_what_one_unseen_negative_would_break_is_refused_with_the_rows_to_upload(constraints):
    thinned = binary(0.002, 1000, kept=0.002)
    with pytest.raises(
        InvalidInput, match=r"too few to show.*Upload a labelled dataset with about [\d,]+ negatives"
    ) as error:
        solve_in(thinned, 0, {"ratio": 500}, constraints)
    assert error.value.parts["rows_needed"] > 10 * error.value.parts["rows"]

    [alternative] = error.value.parts["alternatives"]
    bound = alternative["attainable"]
    relaxed = {"max_rate": {"flag": bound}} if "max_rate" in constraints else {"min_precision": bound}
    assert solve_in(thinned, 0, {"ratio": 500}, relaxed).constraints[0].bound == bound


def test_a_precision_that_no_model_could_show_asks_for_rows_even_where_these_miss_it():
    rows = LabelledFile(binary(0.002, 1000, kept=0.002), seed=0)
    rows.labels[rows.log_likelihoods[:, 1].argmax()] = 0
    with pytest.raises(InvalidInput, match=r"not even a perfect model.*Upload"):
        solve(PolicySpec(costs={"ratio": 500}, constraints={"min_precision": 0.5}, prior=0.002), rows)


def test_a_margin_is_kept_only_where_rows_are_few_and_a_large_one_is_pointed_out():
    few, many = (solve_in(binary(0.05, rows), 0, {"ratio": 20}, {"max_rate": {"flag": 0.02}}) for rows in (800, 20_000))
    assert 0.008 < few.constraints[0].expected < 0.016
    assert codes_of(few.warnings) == ["constraint_has_margin"]
    assert many.constraints[0].expected == pytest.approx(0.02, rel=0.005)
    assert many.warnings == []


def test_a_cap_that_does_not_bind_asks_only_for_the_rows_that_would_show_it():
    costs, constraints = {"threshold": 0.99999}, {"max_rate": {"flag": 0.001}}
    with pytest.raises(InvalidInput) as error:
        solve_in(binary(0.05, 3000), 0, costs, constraints)
    assert error.value.parts["rows_needed"] == 6000
    assert solve_in(binary(0.05, 6000), 0, costs, constraints).constraints[0].price == 0


def test_a_search_that_is_cut_short_says_so_and_offers_no_less_than_the_other_constraints_give(monkeypatch):
    monkeypatch.setattr("breakeven.policy.plan_messages._MAX_WORK", -1)
    rows = Payments(4000)
    cap = {"max_rate": {"flag": 0.1}}
    under_cap = evaluate(rows.sample(), rows.solve(costs={"ratio": 20}, constraints=cap).chooser).performance
    with pytest.raises(InvalidInput, match="a short search") as error:
        rows.solve(costs={"ratio": 20}, constraints=cap | {"min_recall": 0.9})
    [alternative] = error.value.parts["alternatives"]
    assert alternative["attainable"] == pytest.approx(under_cap.intervals["recall"][0], abs=1e-4)


def test_a_segment_with_no_negative_in_the_file_still_has_its_positives_counted():
    rows = LabelledFile(World(((0.99, 0.01), (0.9, 0.1)), 400, kept=0.01), seed=0)
    rows.labels[rows.segments == 1] = 1
    prior = {"by": "segment", "values": {"s1": 0.1}, "default": 0.01}
    found = evaluate(rows.sample(), solve(PolicySpec(costs={"ratio": 20}, prior=prior), rows).chooser)
    assert 0.01 < found.prior < 0.012


@pytest.mark.parametrize("threshold", [0.97, 0.995, 0.99999])
def test_a_precision_that_is_already_met_leaves_the_cut_alone(threshold):
    solution = Payments(4000).solve(costs={"threshold": threshold}, constraints={"min_precision": 0.6})
    assert solution.constraints[0].price == 0
    assert threshold_of(solution.chooser) == pytest.approx(threshold)


@pytest.mark.parametrize(
    ("cells", "least_total"),
    [
        (lambda rank: (1, 1), 0.009),
        (lambda rank: (1 + rank / 100,) * 2, 0.009),
        (lambda rank: (rank / 10, 10 - rank), 0.08),
    ],
    ids=["identical", "parallel", "crossing"],
)
def test_nine_caps_beside_a_free_action_are_met_and_used(cells, least_total):
    rows = Payments(10_000)
    teams = {f"team {rank}": dict(zip(rows.classes, cells(rank), strict=True)) for rank in range(1, 10)}
    costs = {"actions": {"pass": {"legit": 0, "fraud": 100}} | teams}
    solution = rows.solve(costs=costs, constraints={"max_rate": dict.fromkeys(teams, 0.01)})
    rates = evaluate(rows.sample(), solution.chooser).performance.action_rates
    assert max(rates[team] for team in teams) <= 0.01 + 1e-9
    assert 1 - rates["pass"] > least_total


@pytest.mark.parametrize("first_cap", [np.inf, 0.6])
def test_the_auction_reaches_the_linear_programmes_optimum(first_cap):
    rng = np.random.default_rng(0)
    costs = rng.normal(size=300) + 0.05 * rng.normal(size=(6, 300))
    costs[0] = 0.5
    weights = np.full(300, 1 / 300)
    caps = np.array([first_cap, 0.05, 0.1, 0.1, 0.1, 0.15])
    actions = (costs + find_cap_prices(costs, weights, caps)[:, None]).argmin(axis=0)
    best = linprog(costs.ravel() / 300, kron(eye(6), [weights]), caps.clip(max=1), hstack([eye(300)] * 6), np.ones(300))
    assert (np.bincount(actions, weights, 6) <= caps + 1e-9).all()
    assert np.choose(actions, costs).mean() == pytest.approx(best.fun, abs=1e-5)


def test_caps_on_every_action_that_leave_too_little_room_are_refused():
    with pytest.raises(InvalidInput, match="best attainable"):
        Payments(1000).solve(costs={"ratio": 20}, constraints={"max_rate": {"pass": 0.5, "flag": 0.3}})


@pytest.mark.parametrize(
    ("costs", "constraints", "baseline"),
    [
        ({"ratio": 100}, None, "flag"),
        ({"ratio": 100}, {"max_rate": {"flag": 0.05}}, "pass"),
        ({"ratio": 100}, {"max_rate": {"flag": 0.99}}, "pass"),
        ({"ratio": 100}, {"min_precision": 0.4}, "pass"),
        ({"ratio": 100}, {"max_false_positive_rate": 0.05}, "pass"),
        ({"ratio": 100}, {"max_rate": {"flag": 0.1}, "min_recall": 0.5}, "pass"),
        ({"ratio": 2}, {"min_recall": 0.95}, "flag"),
        (THREE_ACTIONS, {"max_rate": {"review": 0.02}}, "approve"),
    ],
    ids=str,
)
def test_savings_are_against_a_constant_action_that_the_constraints_allow(costs, constraints, baseline):
    rows = Payments(5000)
    performance = evaluate(rows.sample(), rows.solve(costs=costs, constraints=constraints).chooser).performance
    assert performance.best_constant_action == baseline
    assert performance.savings > 0


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    ("costs", "codes"),
    [
        ({"ratio": 1e-6}, ["flags_none"]),
        ({"ratio": 1e9}, ["flags_all"]),
        ({"false_positive": "1e9 * amount", "false_negative": 1}, ["flags_none"]),
        ({"ratio": 20}, []),
    ],
    ids=str,
)
def test_a_policy_that_flags_none_or_all_says_so(costs, codes, pooled):
    rows = Payments(2000)
    solution = solve(PolicySpec(costs=costs), rows, pooled=pooled)
    assert [code for code in codes_of(solution.warnings) if code != "rows_pooled"] == codes
    assert codes_of(evaluate(rows.sample(), solution.chooser).warning_details) == codes
