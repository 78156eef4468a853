import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from breakeven.errors import InvalidInput
from breakeven.model.records import RecordDecoder
from tests.support.validation_data import Payments

BASIS = Payments(400)
RECORD = {"amount": 50, "country": "de", "branch": 2, "fee due": 3, "vip": True, "größe": None, "channel": "Web"}


def chooser_of(formula):
    costs = {"false_positive": "amount / 10", "false_negative": formula}
    return BASIS.solve(costs=costs, cost_fields=["fee due", "vip", "größe", "channel", "x", "y"]).chooser


def cost(formula, **record):
    chooser = chooser_of(formula)
    decoder = RecordDecoder(chooser.readers, absent_is_missing=False)
    rows = decoder.decode(json.dumps({"records": [RECORD | record]}).encode(), {})
    value = chooser.costs_of(rows)[0, 0, 1]
    return chooser.explain_missing_cost(rows[0]) if math.isnan(value) else value


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (" 0.1 * Amount\n+ 2", 7),
        ("-2 ** 2 + amount / 4", 8.5),
        ("min(amount, 20, 30) + max(1, branch) + abs(-1) + log(exp(2)) + sqrt(9)", 28),
        ("`fee due` * 2", 6),
        ('100 if country == "DE" else 1', 100),
        ("100 if ' fr' == country else 10 if channel != 'web' else 1", 1),
        ('5 * (country in ["AT", "DE"]) + (country not in ("DE",))', 5),
        ('(branch == "2") + (branch in [1, 2]) + (10 < amount <= 50) + (amount > 50) + (amount >= 50)', 4),
        ("1 if vip and not amount < 0 else 2", 1),
        ("1 + (vip == true)", 2),
        ("9 if missing(größe) else größe", 9),
        ("1 if missing(größe) or größe > 5 else 2", 1),
        ("7 if amount > 0 else 1 / 0", 7),
        ('1 + (channel == "a # `b`")', 1),
    ],
)
def test_what_a_formula_can_say(formula, expected):
    assert cost(formula) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "record", "field", "says"),
    [
        ("amount + größe", {}, "größe", "has no value"),
        ("min(größe, 5)", {}, "größe", "has no value"),
        ("1 if größe > 5 else 2", {}, "größe", "has no value"),
        ('1 if country == "DE" else 2', {"country": None}, "country", "has no value"),
        ("1 / `fee due`", {"fee due": 0}, "fee due", "not a finite number"),
        ("log(`fee due`)", {"fee due": -1}, "fee due", "not a finite number"),
        ("`fee due` ** 9999", {}, "fee due", "not a finite number"),
    ],
)
def test_a_cost_that_cannot_be_worked_out_names_its_field(formula, record, field, says):
    fault = cost(formula, **record)
    name = fault.field
    detail = fault.detail
    assert name == field and says in detail and formula[:2] in detail


@pytest.mark.parametrize(
    ("formula", "position", "says"),
    [
        ("amount +", 9, "cannot be read"),
        ("  amount * * 2", 12, "cannot be read"),
        ("country = 'DE'", 9, "cannot be read"),
        ("größe + amout", 9, 'Did you mean "amount"'),
        ("1 + `fee dew`", 5, 'Did you mean "fee due"'),
        ("2 * label", 5, "is the target"),
        ("1 + country", 5, "is a category"),
        ("country > 'DE'", 1, "has no order"),
        ("amount == 'lots'", 11, "holds a finite number"),
        ("1 + 'a'", 5, "no usable number"),
        ("1e999", 1, "no usable number"),
        ("1 + mni(1, 2)", 5, 'Did you mean "min"'),
        ("min(amount)", 1, "two values"),
        ("amount # + 5", 8, "no meaning"),
        ("amount ^ 2", 8, "a power"),
        ("amount % 2", 1, "not allowed"),
        ("1,000", 1, "not allowed"),
        ("amount.real", 1, "no field"),
        ("(amount + 1).real", 1, "not allowed"),
        ("__import__('os')", 1, "no function"),
        ("[x for x in amount]", 1, "not allowed"),
        ("(lambda: 1)()", 1, "not allowed"),
        ("1" * 1001, 1001, "at most 1,000 characters"),
        ("-" * 60 + "amount", 51, "nested"),
        ("(0<" * 20 + "amount" + "<1)" * 20, 1, "steps"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_found_when_the_policy_is_saved(formula, position, says):
    with pytest.raises(InvalidInput, match=f"position {position}: .*{says}") as error:
        chooser_of(formula)
    assert error.value.faults[0].pointer == "/costs/false_negative"


expressions = st.recursive(
    st.sampled_from(["x", "y", "0", "2", "0.5"]),
    lambda parts: st.builds(
        str.format,
        st.sampled_from(
            [
                *(f"({{}} {op} {{}})" for op in ("+", "-", "*", "<", "<=", ">", ">=", "==", "!=")),
                "-{}",
                "(not {})",
                "min({}, {})",
                "max({}, {}, {})",
                "abs({})",
                "({} if {} else {})",
                "({} < {} <= {})",
            ]
        ),
        parts,
        parts,
        parts,
    ),
    max_leaves=12,
)


@given(expressions, st.integers(-3, 3), st.floats(-9, 9))
def test_formulas_mean_what_they_mean_in_python(formula, x, y):
    assert cost(formula, x=x, y=y) == eval(formula, {"x": x, "y": y})


@given(st.text("ax1 .,+-*/()[]<=!'\"`\\#\n\0é{}:_ifelsnot", max_size=12))
def test_any_text_is_a_formula_or_a_clear_mistake(text):
    try:
        assert len(chooser_of(text).costs_of(np.zeros((1, 9)))) == 1
    except InvalidInput as error:
        assert error.code == "invalid_formula"


def test_constant_formulas_are_fixed_costs():
    with pytest.raises(InvalidInput, match="always win"):
        BASIS.solve(costs={"false_positive": "1 - 1", "false_negative": "5"})
    with pytest.raises(InvalidInput, match="not a finite number"):
        BASIS.solve(costs={"false_positive": "1 / 0", "false_negative": "5"})


def test_a_category_that_no_row_has_is_pointed_out():
    warnings = BASIS.solve(costs={"false_positive": 1, "false_negative": '9 if country == "DEU" else 20'}).warnings
    assert len(warnings) == 1 and '"deu"' in warnings[0].detail


def test_a_mistake_gives_its_remedy_and_parts_as_data():
    with pytest.raises(InvalidInput) as error:
        chooser_of("amount ^ 2")
    assert error.value.remedy == "Write a power as x ** 2."
    assert error.value.parts == {"formula": "amount ^ 2", "position": 8, "value": "^"}
