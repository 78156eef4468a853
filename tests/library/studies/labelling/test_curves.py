import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from benchmarks.quality.product import table_of
from breakeven._base.deadline import Deadline
from breakeven.policy.spec import PolicySpec
from breakeven.studies.labelling.curves import LabellingBudget, learning_curves
from breakeven.studies.labelling.forecast import Forecast
from breakeven.training.options import TrainingOptions


def curves_of(strength, costs, *, rows=2500, offer=None, deadline=None):
    """Many weak effects and few positives, so that more positives must help."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10, rows))
    frame = pl.DataFrame({f"x{place}": own for place, own in enumerate(x)})
    frame = frame.with_columns(y=rng.binomial(1, expit(strength * (x.sum(axis=0) - 2.2) - 3)))
    return learning_curves(
        table_of(frame),
        TrainingOptions(target="y"),
        PolicySpec(costs=costs),
        offer or LabellingBudget(),
        deadline or Deadline(),
    )


def test_scarce_positives_are_worth_buying_and_the_curves_show_it():
    found = curves_of(
        0.5,
        {"false_positive": 10, "false_negative": 200},
        offer=LabellingBudget(label_cost={"0": 1, "1": 3}, budget=600),
    )
    falls = {
        curve.varies: curve.points[0].cost_per_record.value - found.cost_per_record.value for curve in found.curves
    }
    assert falls["1"] > 2 * abs(falls["0"]) and falls[None] > 0.5
    best = found.recommendation
    assert found.confident and best.mix["1"] > 0.8 and 596 <= best.rows["0"] + 3 * best.rows["1"] <= 600
    assert best.gain_per_record.value > found.at_random.gain_per_record.value > 0
    assert best.break_even_records == pytest.approx(600 / best.gain_per_record.value, rel=0.01)
    assert found.constant_cost_per_record == pytest.approx(min(10 * found.rows["0"], 200 * found.rows["1"]) / 2500)
    steps = np.array([[*step.rows.values()] for step in found.progressive_sampling])
    assert len(steps) >= 3 and (np.diff(steps, axis=0) >= 0).all()
    assert (steps @ [1, 3])[1:] == pytest.approx(2 * (steps @ [1, 3])[:-1], rel=0.06)


def test_noise_gives_no_recommendation():
    found = curves_of(0, {"ratio": 20}, rows=1000)
    assert (found.confident, found.recommendation) == (False, None) and "nothing shows" in found.summary


def test_a_spent_budget_gives_what_was_measured_and_no_forecast():
    found = curves_of(0.5, {"ratio": 20}, deadline=Deadline(0))
    assert [len(curve.points) for curve in found.curves] == [1, 1, 1]
    assert found.recommendation is None and "time budget" in found.warnings[0]


def test_the_best_purchase_on_a_known_surface_is_that_of_a_search():
    def cost(counts):
        return 1 + counts**-0.5 @ [4.0, 2.0]

    counts = np.array([[negatives, positives] for negatives in (100, 400, 1600) for positives in (10, 40, 160)], float)
    forecast = Forecast(counts, np.repeat(cost(counts)[:, None], 5, axis=1), np.random.default_rng(0))
    have = np.array([1600.0, 160.0])
    prices = np.array([1.0, 20.0])
    options = np.array([[spent, (9000 - spent) / 20] for spent in range(9001)])
    best = options[cost(have + options).argmin()]
    assert forecast.best_purchase(have, prices, 9000) == pytest.approx(best, rel=0.03)
    assert forecast.gain(have, best) == pytest.approx(cost(have) - cost(have + best))
