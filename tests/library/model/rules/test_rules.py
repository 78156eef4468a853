"""The one representation: its words, its trees, and the check of a stored one."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from breakeven._base.serialisation import pack, unpack
from breakeven.errors import InvalidInput
from breakeven.model.check import check_rules
from breakeven.model.form import Feature
from breakeven.model.rule_form import CategoryCondition, RangeCondition, Rule
from breakeven.model.rules.cuts import roundest_cut
from breakeven.model.rules.measures import weighted_laplace_precision
from breakeven.model.rules.text import rule_text
from breakeven.model.rules.trees import RuleMatcher
from breakeven.training.rule_learners.rule_set import rule_fires

FEATURES = (
    Feature("Amount (€)", "number"),
    Feature("kind", "category", ("a or b", "car", "missing")),
    Feature("paid", "datetime"),
    Feature("new", "number", flag=True),
)
MARCH = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
TEXTS = {
    RangeCondition(0, low=5000.0): "Amount (€) > 5000",
    RangeCondition(0, high=-0.25): "Amount (€) <= -0.25",
    RangeCondition(0, 0.0, 12.5): "0 < Amount (€) <= 12.5",
    RangeCondition(0, high=12.5, missing=True): "Amount (€) <= 12.5 or missing",
    RangeCondition(0, 0.0, 12.5, missing=True): "0 < Amount (€) <= 12.5 or missing",
    RangeCondition(0, 0.0, 0.0, missing=True): "Amount (€) is missing",
    RangeCondition(0): "Amount (€) is not missing",
    CategoryCondition(1, (1,), names=("Car",)): "kind is Car",
    CategoryCondition(1, (0, 2)): 'kind is "a or b" or "missing"',
    CategoryCondition(1, (1,), missing=True): "kind is car or missing",
    CategoryCondition(1, (1,), excluded=True, missing=True): "kind is not car",
    CategoryCondition(1, (1,), excluded=True): "kind is neither car nor missing",
    CategoryCondition(1, (), missing=True): "kind is missing",
    CategoryCondition(1, (), excluded=True): "kind is not missing",
    RangeCondition(2, low=MARCH): "paid > 2026-03-01",
    RangeCondition(2, high=MARCH + 5400): "paid <= 2026-03-01T01:30",
    RangeCondition(2, low=22.0, part="hour"): "time of paid > 22:00",
    RangeCondition(2, low=4.0, part="weekday"): "weekday of paid is Saturday to Sunday",
    RangeCondition(2, 2.0, 3.0, part="month"): "month of paid is March",
    RangeCondition(2, high=2.0, part="day"): "day of paid <= 2",
    RangeCondition(3, low=0.0): "new is 1",
}


@pytest.mark.parametrize(("condition", "text"), TEXTS.items(), ids=TEXTS.values())
def test_a_condition_reads_in_the_users_names_and_units(condition, text):
    assert rule_text(Rule((condition,)), FEATURES) == text


def test_alternatives_are_bracketed_and_exceptions_follow():
    rule = Rule(
        (RangeCondition(0, low=5.0, missing=True), RangeCondition(3, high=0.0)), ((CategoryCondition(1, (1,)),),)
    )
    assert rule_text(rule, FEATURES) == "(Amount (€) > 5 or missing) and new is 0, unless kind is car"


def conjunctions(most):
    return st.lists(st.sampled_from(list(TEXTS)), min_size=1, max_size=most).map(tuple)


@given(
    st.lists(st.builds(Rule, conjunctions(3), st.lists(conjunctions(3), max_size=3).map(tuple)), min_size=1, max_size=4)
)
def test_the_trees_fire_exactly_where_the_rules_hold(rules):
    random = np.random.default_rng(0)
    values = [
        [np.nan, -1e300, -0.25, 0, 3, 12.5, 5000, 5001],
        [np.nan, -1, 0, 1, 2, 3],
        [np.nan, MARCH, MARCH + 5400, *(MARCH + 3600 * random.integers(-2000, 2000, 12))],
        [np.nan, 0, 1],
    ]
    rows = np.column_stack([random.choice(each, 300) for each in values])
    stored = [unpack(pack(rule), Rule) for rule in rules]
    check_rules(stored, FEATURES)
    held = [(rule_text(rule, FEATURES), rule_fires(rule, rows, FEATURES)) for rule in rules]
    fired = [[each.text for each in own] for own in RuleMatcher(stored, FEATURES).fired(rows)]
    assert fired == [[text for text, mask in held if mask[row]] for row in range(len(rows))]


@pytest.mark.parametrize(
    "rule",
    [
        Rule(()),
        Rule((RangeCondition(4),)),
        Rule((RangeCondition(-1),)),
        Rule((RangeCondition(1),)),
        Rule((RangeCondition(0, 2.0, 1.0),)),
        Rule((RangeCondition(0, part="hour"),)),
        Rule((RangeCondition(2, low=1e300),)),
        Rule((CategoryCondition(0, ()),)),
        Rule((CategoryCondition(1, (3,)),)),
        Rule((CategoryCondition(1, (0,), names=("a", "b")),)),
        Rule((RangeCondition(0),), ((),)),
        Rule((RangeCondition(0),), ((RangeCondition(0),),) * 4),
        Rule((RangeCondition(0),), precision=1.5),
    ],
)
def test_a_damaged_rule_is_refused(rule):
    with pytest.raises(InvalidInput, match="rule is malformed"):
        check_rules([rule], FEATURES)


@given(st.lists(st.floats(-1e100, 1e100), min_size=2, max_size=2, unique=True).map(sorted))
def test_a_cut_lies_in_its_gap(gap):
    assert gap[0] <= roundest_cut(*gap, is_time=False) < gap[1]


def test_a_cut_is_the_shortest_to_write():
    gaps = [(4987.2, 5140.0), (0.2999, 0.304), (-3.0, 2.0), (3.0, 4.0), (1.23, 1.29)]
    assert [roundest_cut(*gap, is_time=False) for gap in gaps] == [5000, 0.3, 0, 3, 1.25]
    assert roundest_cut(MARCH - 200_000, MARCH + 300_000, is_time=True) == MARCH


def test_precision_has_one_more_row_of_each_class_at_its_weight():
    is_positive = np.arange(10) < 4
    covered = np.isin(np.arange(10), [0, 1, 2, 9])
    assert weighted_laplace_precision(covered, is_positive, np.ones(10)) == pytest.approx(4 / 6)
    assert weighted_laplace_precision(covered, is_positive, np.where(is_positive, 1.0, 10.0)) == pytest.approx(4 / 24)
