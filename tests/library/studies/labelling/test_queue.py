"""The queue's picks, and the tables that their labels make."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from benchmarks.quality.product import table_of
from breakeven._base.deadline import Deadline
from breakeven.errors import InvalidInput
from breakeven.model.encode import encode_dataset_with_readers
from breakeven.model.form import Feature
from breakeven.policy.spec import PolicySpec
from breakeven.scoring.in_memory import InMemoryValidationData
from breakeven.studies.labelling.answers import append_labelled_rows, fill_in_labels, find_picked_rows
from breakeven.studies.labelling.design import ErrorBasis, GreedyDesign
from breakeven.studies.labelling.queue import beats_chance, label_queue
from breakeven.training.options import CHOSEN_FROM, TrainingOptions
from breakeven.training.train import train


def cases(rows, seed, strength=1.5):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows))
    y = rng.binomial(1, expit(strength * (a + b) - 3))
    return pl.DataFrame({"a": a, "b": b, "c": c, "amount": rng.lognormal(3, 1, rows), "y": y})


@cache
def model(strength=1.5):
    table = table_of(cases(1200, 0, strength))
    fitted = train(table, TrainingOptions(target="y", ignore=("amount",), effort="fast"))
    return fitted, table


def picks_of(pool, size=40, deadline=None, **terms):
    fitted, table = model()
    decider = InMemoryValidationData(fitted, table, "y").build_decider(PolicySpec(**terms))
    rows, known = (encode_dataset_with_readers(each, decider.readers) for each in (table_of(pool), table))
    return label_queue(decider, rows, known, size=size, seed=0, deadline=deadline or Deadline())


def gaps(picks):
    return np.array([logit(pick.probability) - logit(pick.threshold) for pick in picks])


@pytest.mark.parametrize(
    "terms",
    [
        {"costs": {"ratio": 2}},
        {"costs": {"ratio": 30}},
        {"costs": {"ratio": 30}, "prior": 0.01},
        {"costs": {"false_positive": 3, "false_negative": "amount"}},
    ],
    ids=str,
)
def test_picks_lie_near_the_cut_wherever_the_policy_puts_it(terms):
    picks, warnings = picks_of(cases(3000, 1), **terms)
    assert len({pick.row for pick in picks}) == 40 and warnings == []
    assert np.median(np.abs(gaps(picks))) < 0.7
    assert picks[0].worth == 1 > picks[-1].worth > 0


def test_with_three_actions_both_cuts_get_picks():
    actions = {"approve": {"0": 0, "1": 100}, "review": {"0": 6, "1": 6}, "block": {"0": 12, "1": 0}}
    chances = np.array([pick.probability for pick in picks_of(cases(3000, 1), 150, costs={"actions": actions})[0]])
    near = [np.abs(logit(chances) - logit(cut)) < 1 for cut in (0.06, 0.5)]
    assert min(each.sum() for each in near) >= 5 and np.mean(near[0] | near[1]) > 0.8


def test_a_crowd_of_twins_at_the_cut_gets_one_pick():
    pool = cases(2000, 1)
    best = pool[[picks_of(pool, 1, costs={"ratio": 5})[0][0].row] * 2000]
    crowd = best.with_columns(c=pl.col("c") + np.linspace(0, 1e-3, 2000))
    assert sum(pick.row >= 2000 for pick in picks_of(pl.concat([pool, crowd]), costs={"ratio": 5})[0]) <= 1


def test_each_gain_is_the_fall_in_weighted_variance_that_a_refit_shows():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 6))
    precisions = rng.uniform(0.05, 0.25, 300)
    space = ErrorBasis([Feature(name, "number") for name in "abcdef"], rows, np.ones(6), rng)
    known = space.moments(rows[:50], precisions[:50])
    stakes = space.moments(rows, rng.random(300))

    def doubt(picked):
        return np.trace(
            np.linalg.solve(np.eye(len(known)) + known + space.moments(rows[picked], precisions[picked]), stakes)
        )

    picked, gains = zip(*GreedyDesign(space, known, stakes).pick(rows, precisions, np.ones(300), 6), strict=True)
    assert gains == pytest.approx(-np.diff([doubt(list(picked[:count])) for count in range(7)]))


def test_rows_with_no_cost_and_a_spent_budget_are_reported():
    pool = cases(400, 1).with_columns(amount=pl.when(pl.col("a") > 0).then("amount"))
    picks, warnings = picks_of(pool, 100, Deadline(0), costs={"false_positive": 3, "false_negative": "amount"})
    assert len(picks) == 50 and pool[[pick.row for pick in picks]]["amount"].null_count() == 0
    assert "have no cost" in warnings[0].detail and "only 50 rows" in warnings[1].detail


def test_a_model_of_noise_gives_no_confidence():
    found = [beats_chance(each.metrics["auc"], each.metric_intervals["auc"][0]) for each, _ in (model(), model(0))]
    assert found == [True, False]


BASE = table_of(pl.DataFrame({"x": [1, 2], "code": ["7", "a"], "day": [1, 2], "Y": ["Legit", "Fraud"]}))
POOL = table_of(pl.DataFrame({"X": [10, 11, 12], "code": [7, 8, 9], "extra": [0, 0, 0]}))


def test_labelled_rows_join_in_the_older_tables_columns_types_and_spellings():
    once = append_labelled_rows(BASE, POOL, {2: "fraud", 0: "legit"}, target="y", source="p/")
    twice = append_labelled_rows(once, POOL, {2: "LEGIT"}, target="y", source="p/")
    assert {name: column.to_list() for name, column in twice.columns.items()} == {
        "x": [1, 2, 10, 12],
        "code": ["7", "a", "7", "9"],
        "day": [1, 2, None, None],
        "Y": ["Legit", "Fraud", "Legit", "Legit"],
        CHOSEN_FROM: [None, None, "p/0", "p/2"],
    }
    assert '"day"' in twice.warnings[0].detail
    assert (
        find_picked_rows(twice, "p/", 3).tolist() == [True, False, True] and not find_picked_rows(twice, "q/", 3).any()
    )


def test_text_in_a_column_of_numbers_is_refused():
    with pytest.raises(InvalidInput, match="types=x:number"):
        append_labelled_rows(BASE, table_of(pl.DataFrame({"x": ["many"]})), {0: "fraud"}, target="y", source="p/")


def test_filling_in_marks_only_rows_that_had_no_label():
    table = table_of(pl.DataFrame({"x": [1, 2, 3], "y": [0, None, None]}))
    filled = fill_in_labels(table, {0: "1", 2: "1"}, target="y", source="p/")
    assert filled.columns["y"].to_list() == [1, None, 1] and table.columns["y"].to_list() == [0, None, None]
    assert filled.columns[CHOSEN_FROM].to_list() == [None, None, "p/2"]
    assert fill_in_labels(table, {1: "odd"}, target="y", source=None).columns["y"].to_list() == ["0", "odd", None]
