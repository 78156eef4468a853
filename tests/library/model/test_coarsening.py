import numpy as np
import pytest

from breakeven.model.coarsening import coarsened, round_between
from breakeven.model.explain import typical_values
from breakeven.model.form import Feature


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0, 137.25, 128), (33, 35, 34), (0.37, 0.91, 0.5), (-2.1, -2.1, -2.1), (-1.7e308, 1.1e308, 0), (0, 5e-324, 0)],
)
def test_a_round_number_lies_between_the_two(low, high, expected):
    assert round_between(np.array([low], float), np.array([high], float)) == expected


def test_a_value_that_five_rows_have_stays_and_one_that_four_have_goes():
    ordered = np.sort(np.r_[np.arange(100.0), [20.37] * 5, [70.37] * 4])
    assert coarsened(np.array([20.37, 70.37]), ordered).tolist() == [20.37, 70.0]


@pytest.mark.parametrize("n_rows", [1, 4, 5, 12, 13, 40, 1000])
def test_no_typical_value_is_one_rows_even_if_that_row_has_most_of_the_weight(n_rows):
    amounts = np.random.default_rng(0).lognormal(size=n_rows)
    rows = np.column_stack([amounts, np.arange(n_rows) == amounts.argmax()])
    weights = np.where(amounts == amounts.max(), n_rows, 1.0)
    features = [Feature("amount", "number"), Feature("town", "category", ("common", "rare"))]
    typical_amounts, typical_towns = typical_values(rows, weights, features)
    assert not np.isin(typical_amounts, amounts).any()
    assert 1 not in typical_towns


def test_typical_values_stay_near_the_quantiles_and_an_unseen_category_is_missing():
    amounts = np.random.default_rng(0).normal(size=1200)
    rows = np.column_stack([amounts, np.repeat([-1, 0, 1], 400)])
    features = [Feature("amount", "number"), Feature("town", "category", ("a", "b"))]
    typical_amounts, typical_towns = typical_values(rows, np.ones(1200), features)
    np.testing.assert_allclose(typical_amounts, np.sort(amounts)[50::100], atol=0.05)
    np.testing.assert_array_equal(typical_towns, np.repeat([0, 1, np.nan], 4))
