import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from breakeven._base.logits import logits_from_probabilities
from breakeven.decision import choice
from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import build_cost_matrix
from breakeven.decision.priors import class_priors, reweight_to_priors, shift_probabilities
from breakeven.decision.regions import bands_of, check_costs_leave_a_choice, model_threshold_of, threshold_of
from breakeven.decision.summary import summarise_policy
from breakeven.errors import InvalidInput

CLASSES = ("legit", "fraud")
seeds = st.integers(0, 2**32)


def chooser(costs, trained=0.5, deployed=0.5):
    priors = {"training_priors": (1 - trained, trained), "priors": (1 - deployed, deployed)}
    return Chooser(CompiledPolicy(classes=CLASSES, costs=build_cost_matrix(costs, CLASSES), **priors))


def decided(chooser, *probabilities):
    return chooser.choose(logits_from_probabilities(np.array([[1 - p, p] for p in probabilities])), None)


def problem_of(seed):
    random = np.random.default_rng(seed)
    actions, classes = random.integers(2, 6, 2)
    return (
        random.normal(0, 3, (50, classes)),
        random.normal(0, 2, (1, classes)),
        random.normal(0, 9, (50, actions, classes)),
    )


def test_the_cut_is_a_probability_and_not_the_odds():
    assert threshold_of(chooser({"false_positive": 1, "false_negative": 5})) == pytest.approx(1 / 6, abs=1e-15)


def test_a_ratio_of_ten_passes_8_percent_and_flags_10():
    assert decided(chooser({"ratio": 10}), 0.08, 0.10)[choice.ACTION].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("trained", "deployed", "before", "after"), [(0.5, 0.01, 0.9, 1 / 12), (0.0351, 0.0042, 0.5, 0.10389856)]
)
def test_known_prior_shifts(trained, deployed, before, after):
    result = decided(chooser({"ratio": 3}, trained, deployed), before)[:, 0]
    assert result[choice.PROBABILITY] == pytest.approx(after, abs=5e-9)
    assert result[choice.MODEL_PROBABILITY] == pytest.approx(before)


@pytest.mark.parametrize(("amount", "cut"), [(0, 0.090909), (10, 0.079755), (100, 0.044586), (1000, 0.023256)])
def test_known_cuts_with_gains(amount, cut):
    costs = {"false_positive": 5, "true_negative": -0.02 * amount, "false_negative": amount, "true_positive": -50}
    assert threshold_of(chooser(costs)) == pytest.approx(cut, abs=5e-7)


def test_the_worked_example_of_the_api():
    policy = chooser({"ratio": 50}, 0.1, 0.02)
    assert decided(policy, 0.2)[: choice.BY_CLASS, 0] == pytest.approx([1, 0.04390, 0.2, 0.01961, 0.9561], abs=1e-5)
    assert summarise_policy(policy) == "assumes 1 in 50 is fraud; flags above 1.96%"


@pytest.mark.parametrize("cut", [0.2, 0.1, 0.3, 0.5, 0.7, 0.01])
def test_a_tie_goes_to_the_first_action(cut):
    assert decided(chooser({"threshold": cut}), cut, cut * (1 + 1e-9))[choice.ACTION].tolist() == [0, 1]


def test_the_model_threshold_is_the_same_cut_before_the_shift():
    policy = chooser({"ratio": 20}, 0.1, 0.02)
    assert decided(policy, model_threshold_of(policy))[choice.PROBABILITY, 0] == pytest.approx(1 / 21)


def test_probabilities_stay_strictly_inside_zero_and_one():
    results = chooser({"ratio": 5}, 0.5, 0.001).choose(np.array([[0.0, -1e4], [0.0, 1e4]]), None)
    probabilities = results[[choice.PROBABILITY, choice.MODEL_PROBABILITY]]
    assert ((probabilities > 0) & (probabilities < 1)).all()


@given(seeds)
def test_the_choice_is_the_brute_force_minimum(seed):
    logits, shift, costs = problem_of(seed)
    p = np.exp(logits + shift) / np.exp(logits + shift).sum(axis=1, keepdims=True)
    expected = np.einsum("rk,rak->ra", p, costs)
    results = choice.choose(logits, shift, costs, np.zeros(costs.shape[1:]))
    assert (results[choice.ACTION] == expected.argmin(axis=1)).all()
    assert results[choice.EXPECTED_COST] == pytest.approx(expected.min(axis=1))
    assert pytest.approx(np.hstack([p, expected])) == results[choice.BY_CLASS :].T


@given(seeds, st.floats(1e-9, 1e9))
def test_scaling_all_costs_changes_no_action(seed, scale):
    logits, shift, costs = problem_of(seed)
    plain, scaled = (choice.choose(logits, shift, each, np.zeros(costs.shape[1:])) for each in (costs, costs * scale))
    assert (plain[choice.ACTION] == scaled[choice.ACTION]).all()


@given(seeds, st.integers(2, 6))
def test_shifting_a_prior_and_back_is_the_identity(seed, classes):
    here, there, *probabilities = np.random.default_rng(seed).dirichlet(np.ones(classes), 20)
    assert shift_probabilities(shift_probabilities(np.array(probabilities), here, there), there, here) == pytest.approx(
        np.array(probabilities)
    )


@pytest.mark.parametrize(
    ("costs", "says"),
    [
        ({"false_positive": 0, "false_negative": 5}, '"flag" would always win'),
        ({"false_positive": 1, "false_negative": 5, "true_positive": 5}, '"pass" would always win'),
    ],
)
def test_costs_that_leave_no_sound_choice_are_refused(costs, says):
    with pytest.raises(InvalidInput, match=says):
        check_costs_leave_a_choice(chooser(costs))


@given(seeds)
def test_bands_say_where_each_action_wins(seed):
    random = np.random.default_rng(seed)
    cells = random.integers(0, 9, (5, 2)).astype(float)
    policy = chooser(
        {"actions": {str(action): dict(zip(CLASSES, row, strict=True)) for action, row in enumerate(cells)}}
    )
    bands = bands_of(policy)
    p = random.random(200)
    assert (bands[0].low, bands[-1].high) == (0, 1) and len({band.action for band in bands}) == len(bands)
    expected = [int(next(band.action for band in bands if band.low < each <= band.high)) for each in p]
    assert (np.column_stack([1 - p, p]) @ cells.T).argmin(axis=1).tolist() == expected


def test_classes_that_a_prior_leaves_out_keep_their_proportions():
    classes = ("a", "b", "c")
    base = np.array([0.6, 0.3, 0.1])
    assert class_priors(0.4, classes, base) == pytest.approx([0.4, 0.2, 0.4])
    assert class_priors({"A": 0.2}, classes, base) == pytest.approx([0.2, 0.6, 0.2])
    with pytest.raises(InvalidInput, match=r"add up to 1\.1"):
        class_priors({"a": 0.5, "b": 0.3, "c": 0.3}, classes, base)


def test_weights_give_each_class_its_prior_whatever_the_sample():
    labels = np.array([0, 0, 1, 1, 1])
    weights = np.array([1.0, 3, 1, 1, 2])
    assert reweight_to_priors(np.array([0.9, 0.1]), labels, weights) == pytest.approx(
        [0.225, 0.675, 0.025, 0.025, 0.05]
    )
