import re

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import eye, hstack

from breakeven.decision.regions import bands_of, threshold_of
from breakeven.errors import InvalidInput
from breakeven.evaluation.decisions import measure_performance
from breakeven.evaluation.sample import DecidedSample
from tests.support.validation_data import THREE_ACTIONS, Payments

BASIS = Payments()
BY_AMOUNT = {"false_positive": 10, "false_negative": "amount"}


def measured(basis, chooser):
    decided = DecidedSample.from_sample(basis.sample(), chooser)
    return decided, measure_performance(decided, decided.actions)


def value_of(result, performance):
    return performance.action_rates[result.action] if result.action else getattr(performance, result.constraint[4:])


@pytest.mark.parametrize(
    ("costs", "constraints"),
    [
        ({"ratio": 20}, {"max_rate": {"flag": 0.03}}),
        ({"ratio": 20}, {"max_rate": {"pass": 0.5}}),
        ({"ratio": 2}, {"min_recall": 0.9}),
        ({"ratio": 50}, {"min_precision": 0.6}),
        ({"ratio": 50}, {"max_false_positive_rate": 0.01}),
        (THREE_ACTIONS, {"max_rate": {"review": 0.02}}),
        (THREE_ACTIONS, {"max_rate": {"review": 0.02, "block": 0.03}}),
        (THREE_ACTIONS, {"max_rate": {"review": 0.02}, "min_recall": 0.85}),
        (THREE_ACTIONS, {"max_rate": {"review": 0.02}, "min_recall": 0.7, "min_precision": 0.38}),
        (BY_AMOUNT, {"min_recall": 0.75, "max_false_positive_rate": 0.1}),
    ],
    ids=str,
)
def test_constraints_are_met_no_more_than_needed_and_hold_on_new_rows(costs, constraints):
    solution = BASIS.solve(costs=costs, constraints=constraints, prior=0.06)
    _, here = measured(BASIS, solution.chooser)
    _, fresh = measured(Payments(100_000, seed=1), solution.chooser)
    assert any(result.price > 0 for result in solution.constraints)
    for result in solution.constraints:
        slack = (result.expected - result.bound) * (-1 if result.constraint.startswith("max") else 1)
        assert result.expected == pytest.approx(value_of(result, here))
        assert slack >= -1e-9 and (result.price == 0 or slack < 0.02 * result.bound)
        assert abs(value_of(result, fresh) - result.expected) < result.high - result.low


def test_several_prices_come_near_the_linear_programmes_optimum():
    basis = Payments(4000)
    solution = basis.solve(costs=THREE_ACTIONS, constraints={"max_rate": {"review": 0.02, "block": 0.03}})
    decided, _ = measured(basis, solution.chooser)
    weights = decided.weights
    none = np.zeros(4000)
    caps = [np.concatenate([none, weights, none]), np.concatenate([none, none, weights])]
    planned = [result.expected for result in solution.constraints]
    assert planned == pytest.approx([0.02, 0.03], rel=0.06)
    best = linprog((decided.expected_costs * weights).ravel(), caps, planned, hstack([eye(4000)] * 3), np.ones(4000))
    two_rows = 2 * weights.max() * -best.ineqlin.marginals.sum()  # the programme may split a row, and we may not
    assert weights @ np.choose(decided.actions, decided.expected_costs) == pytest.approx(best.fun, abs=two_rows)
    assert [result.price for result in solution.constraints] == pytest.approx(-best.ineqlin.marginals, rel=0.1)


def test_prices_move_the_cut_and_never_the_expected_cost():
    free, loose, tight = (
        BASIS.solve(costs={"ratio": 20}, constraints=each)
        for each in (None, {"max_rate": {"flag": 0.9}}, {"max_rate": {"flag": 0.03}})
    )
    assert (loose.constraints[0].price, threshold_of(loose.chooser)) == (0, threshold_of(free.chooser))
    assert threshold_of(tight.chooser) == pytest.approx((1 + tight.constraints[0].price) / 21)
    assert bands_of(tight.chooser)[1].low == pytest.approx(threshold_of(tight.chooser))
    assert (measured(BASIS, tight.chooser)[0].expected_costs == measured(BASIS, free.chooser)[0].expected_costs).all()


def test_a_cap_is_solved_under_the_policys_prior():
    solution = Payments(sees_country=False).solve(
        costs={"ratio": 200}, constraints={"max_rate": {"flag": 0.02}}, prior=0.01
    )
    decided, _ = measured(Payments(200_000, seed=2, sees_country=False, rates=[0.01] * 3), solution.chooser)
    assert decided.actions.mean() == pytest.approx(0.02, abs=0.003)


def test_tied_scores_move_together():
    basis = Payments(5000)
    basis.logit = basis.logit.round()
    solution = basis.solve(costs={"ratio": 50}, constraints={"max_rate": {"flag": 0.1}})
    assert (
        0.05
        < measured(basis, solution.chooser)[1].action_rates["flag"]
        == pytest.approx(solution.constraints[0].expected)
    )
    assert solution.constraints[0].expected <= 0.1


@pytest.mark.parametrize("costs", [{"ratio": 20}, BY_AMOUNT])
@pytest.mark.parametrize(
    "constraints", [{"max_rate": {"flag": 0.02}, "min_recall": 0.9}, {"min_precision": 0.8, "min_recall": 0.9}]
)
def test_what_cannot_be_met_gives_the_best_attainable_value(costs, constraints):
    basis = Payments(4000)
    with pytest.raises(InvalidInput) as error:
        basis.solve(costs=costs, constraints=constraints)
    fault = next(each for each in error.value.faults if each.pointer == "/constraints/min_recall")
    best = float(re.search(r"is ([\d.]+)\.$", fault.detail)[1])
    assert (
        basis.solve(costs=costs, constraints=constraints | {"min_recall": best}).constraints[1].expected >= best > 0.1
    )
    with pytest.raises(InvalidInput):
        basis.solve(costs=costs, constraints=constraints | {"min_recall": best + 0.03})


def test_a_precision_is_not_met_by_flagging_next_to_nothing():
    basis = Payments(2000)
    basis.logit = np.random.default_rng(0).normal(-3, 0.3, 2000)
    with pytest.raises(InvalidInput, match=r"best attainable is 0\.[012]"):
        basis.solve(costs={"ratio": 20}, constraints={"min_precision": 0.9})


def test_reversed_costs_are_refused_or_pointed_out():
    for miss in (-20, "-amount"):
        with pytest.raises(InvalidInput, match="least likely records would be flagged"):
            BASIS.solve(costs={"false_positive": -1, "false_negative": miss})
    costs = {"actions": {"block": {"legit": 1, "fraud": 0}, "approve": {"legit": 0, "fraud": 10}}}
    assert '"approve" as flagging' in BASIS.solve(costs=costs).warnings[0].detail
    with pytest.raises(InvalidInput, match="catches"):
        BASIS.solve(costs=costs, constraints={"min_recall": 0.9})
    assert BASIS.solve(costs=costs, constraints={"min_recall": 0.9}, catches=["block"]).warnings == []


def test_the_best_attainable_precision_does_not_depend_on_the_one_asked_for():
    basis = Payments(4000)
    found = set()
    basis.logit = np.random.default_rng(0).normal(0.8 * basis.labels) * 0.8 - 3
    for asked in (0.6, 0.75, 0.99):
        with pytest.raises(InvalidInput) as error:
            basis.solve(costs=THREE_ACTIONS, constraints={"min_precision": asked})
        found.add(float(error.value.detail.split()[-1].rstrip(".")))
    assert max(found) - min(found) < 0.002
    for asked in np.linspace(0.1, min(found), 8):
        assert (
            basis.solve(costs=THREE_ACTIONS, constraints={"min_precision": asked}).constraints[0].expected
            >= asked - 1e-9
        )


def test_an_action_that_cannot_win_is_named():
    cells = {"approve": (0, 10), "review": (6, 6), "block": (5, 0)}
    costs = {"actions": {action: dict(zip(BASIS.classes, row, strict=True)) for action, row in cells.items()}}
    assert [warning.detail[:34] for warning in BASIS.solve(costs=costs).warnings] == [
        'The action "review" can never win:'
    ]


@pytest.mark.parametrize("sees_country", [True, False])
@pytest.mark.parametrize(
    "prior", [{"by": "country", "values": {"de": 0.1, "NA": 0.01}}, {"by": "branch", "values": {"1": 0.1, "3.0": 0.01}}]
)
def test_each_segment_gets_its_own_rate_whether_or_not_the_model_sees_it(sees_country, prior):
    chooser = (
        Payments(60_000, sees_country=sees_country).solve(costs={"ratio": 20}, prior=prior | {"default": 0.03}).chooser
    )
    later = Payments(150_000, seed=3, sees_country=sees_country, rates=(0.1, 0.03, 0.01))
    if sees_country:  # the model still believes in the old rates
        later.logit += np.log(np.array([2 / 98 * 9, 5 / 95 * 97 / 3, 11 / 89 * 99]))[later.country]
    decided, _ = measured(later, chooser)
    for country, rate in enumerate((0.1, 0.03, 0.01)):
        inside = later.country == country
        assert decided.probabilities[1, inside].mean() == pytest.approx(rate, rel=0.08)
        assert np.average(later.labels[inside], weights=decided.weights[inside]) == pytest.approx(rate)
