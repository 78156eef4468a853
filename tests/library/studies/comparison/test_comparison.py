"""Ranking strategies on the same folds."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from breakeven.decision.costs import build_cost_matrix
from breakeven.errors import BreakevenError, InvalidInput
from breakeven.policy.spec import PolicySpec
from breakeven.studies.comparison import compare as running
from breakeven.studies.comparison.ranking import StrategyCosts, rank_strategies
from breakeven.studies.comparison.shapes import mistake_costs, select_strategies
from breakeven.training.catalog.registry import STRATEGIES
from breakeven.training.options import TrainingOptions
from breakeven.training.strategies import tree
from tests.support.problems import fit, loans, table_of
from tests.support.shops import sales

FRAME = loans(2000)[0].with_columns(amount=pl.col("b").exp() * 10)
QUICK = {"learner": "logistic"}


def compare(names, costs=None, *, frame=FRAME, budget_seconds=1e6, constraints=None, **settings):
    own = {name: QUICK for name in names if "learner" in STRATEGIES[name].option_schemas()}
    options = TrainingOptions(target="y", effort="fast", **settings)
    terms = PolicySpec(costs=costs or {"ratio": 8}, constraints=constraints)
    return running.compare(
        table_of(frame), options, terms, select_strategies(names, own), budget_seconds=budget_seconds
    )


def by_name(found):
    return {each["strategy"]: each for each in found.ranking}


def test_savings_are_those_of_the_trained_versions_evidence_under_the_costs_and_prior():
    found = compare(["one_class_svm", "logistic", "undersample"], {"ratio": 30}, prior=0.03)
    evidence = fit(FRAME, strategy="undersample", strategy_options=QUICK).evidence
    p = evidence.probabilities[:, 1]
    is_positive = evidence.labels == 1
    rate = evidence.labels.mean()
    flagged = p / (1 - p) * (0.03 / 0.97) / (rate / (1 - rate)) > 1 / 30
    cost = 0.97 * flagged[~is_positive].mean() + 0.03 * 30 * (~flagged[is_positive]).mean()
    own = by_name(found)["undersample"]
    worst = found.ranking[-1]
    assert (own["cost_per_record"], own["savings"]) == pytest.approx((cost, 1 - cost / 0.9))
    assert own["low"] < own["savings"] < own["high"] and own["fit_seconds"] > 0 and own["score_microseconds"] > 0
    assert (own["within_noise"], worst["strategy"], worst["within_noise"]) == (True, "one_class_svm", False)
    assert worst["gap"]["value"] == pytest.approx(found.ranking[0]["savings"] - worst["savings"])
    assert (found.prior, found.rows, worst["holds_training_rows"]) == (0.03, 2000, True)
    assert "is within noise" in found.summary()


def test_a_ranking_says_which_strategy_could_not_use_the_codes():
    found = compare(["logistic", "ripper"], frame=sales(1000), validation="random")
    [warning] = [warning for warning in found.warning_details if warning.code == "strategy_cannot_use"]
    assert warning.parts == {"strategy": "ripper", "capability": "codes", "columns": ["shop", "card"]}


def test_uncorrected_shows_what_the_bias_costs():
    cheap, dear = (by_name(compare(["logistic", "oversample"], {"ratio": ratio})) for ratio in (1.5, 8))
    assert cheap["oversample"]["uncorrected_savings"] < -0.3 < 0 < cheap["oversample"]["savings"]
    assert dear["logistic"]["uncorrected_savings"] < dear["logistic"]["savings"] - 0.2


def test_a_gap_is_paired_and_equal_strategies_are_seldom_told_apart():
    rng = np.random.default_rng(0)
    ones = np.full(2000, 1 / 2000)

    def entry(costs):
        return StrategyCosts(ones, costs, costs, np.full(2000, 2.0), {})

    def contest(handicap):
        shared = rng.exponential(size=2000)
        return {f"s{i}": entry(shared + rng.normal(handicap * (i == 0), 0.1, 2000)) for i in range(20)}

    assert np.mean([all(each["within_noise"] for each in rank_strategies(contest(0))) for _ in range(100)]) >= 0.9
    best, *_, last = rank_strategies(contest(0.02))
    assert (last["strategy"], last["within_noise"]) == ("s0", False) and last["high"] > best["low"]


def test_rows_of_one_group_count_as_one():
    frame = FRAME.head(600).with_row_index("customer")
    once, often = (compare(["logistic"], frame=pl.concat([frame] * n), group="customer").ranking[0] for n in (1, 9))
    assert often["high"] - often["low"] == pytest.approx(once["high"] - once["low"], rel=0.25)


def test_one_failure_does_not_stop_the_others(monkeypatch):
    monkeypatch.setattr(tree, "fit", lambda *_: 1 / 0)
    three = FRAME.with_columns(y=pl.when(pl.col("a") < -1).then(2).otherwise("y"))
    found = compare(["tree", "cost_weights", "logistic"], frame=three, positive="1")
    assert (list(by_name(found)), [each.reason for each in found.unranked]) == (["logistic"], ["failed", "failed"])
    assert "ZeroDivisionError" in found.unranked[0].detail and "two classes" in found.unranked[1].detail
    with pytest.raises(BreakevenError, match="The fit of tree broke"):
        compare(["tree"])


def test_the_budget_stops_a_strategy_between_folds_but_never_the_first(monkeypatch):
    clock = SimpleNamespace(now=0)
    fits = []
    plain = tree.fit

    def slow(*given):
        clock.now += 10
        fits.append(clock.now)
        return plain(*given)

    monkeypatch.setattr(running, "time", SimpleNamespace(monotonic=lambda: clock.now, thread_time=lambda: 0))
    monkeypatch.setattr(tree, "fit", slow)
    found = compare(["logistic", "tree", "undersample"], budget_seconds=15)
    assert (list(by_name(found)), fits) == (["logistic"], [10, 20])
    assert [(each.strategy, each.reason) for each in found.unranked] == [
        (n, "out_of_time") for n in ("tree", "undersample")
    ]
    assert list(by_name(compare(["tree", "logistic"], budget_seconds=15))) == ["tree"]


def test_cost_weights_takes_the_costs_that_it_is_judged_on_if_it_can():
    costs = {"false_negative": "amount", "false_positive": 2, "true_negative": -1}
    own = by_name(compare(["cost_weights"], costs))["cost_weights"]["strategy_options"]
    assert own == QUICK | {"false_negative": "abs(amount)", "false_positive": 3}
    blind = compare(["cost_weights"], costs, ignore=("amount",))
    assert blind.ranking[0]["strategy_options"] == QUICK and "by class alone" in blind.warnings[-1]
    review = {"actions": {"a": {"0": 0, "1": "amount"}, "b": {"0": 1, "1": 1}, "c": {"0": 4, "1": 0}}}
    assert (
        mistake_costs(build_cost_matrix(review, ["0", "1"]))["false_negative"]
        == "max(amount, 1, 0) - min(amount, 1, 0)"
    )
    assert compare(["cost_weights"], review).ranking[0]["savings"] > 0


def test_gains_are_ranked_by_cost_and_constraints_hold():
    gains = {"false_negative": 0, "false_positive": 1, "true_positive": -8}
    found = compare(["one_class_svm", "logistic"], gains, constraints={"min_recall": 0.9, "max_rate": {"flag": 0.99}})
    best, other = found.ranking
    assert (best["strategy"], best["savings"], best["gap"]) == (
        "logistic",
        None,
        None,
    ) and "costs least" in found.summary()
    assert other["extra_cost_per_record"]["value"] == pytest.approx(other["cost_per_record"] - best["cost_per_record"])
    assert best["recall"] == pytest.approx(0.9, abs=0.02)


def test_by_default_every_family_gets_a_turn_before_any_gets_a_second():
    names = list(select_strategies(None, None))
    families = {each.family for each in STRATEGIES.values()}
    assert (names[0], sorted(names)) == ("natural", sorted(STRATEGIES))
    assert {STRATEGIES[name].family for name in names[: len(families)]} == families


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("smote", {"ratoi": 1}, 'Did you mean "ratio"'),
        ("smote", {"ratio": 2}, "<= 1"),
        ("smote", {"ratio": float("nan")}, "cannot be NaN"),
        ("smote", {"neighbours": True}, "Expected `int`"),
        ("smote", {"learner": "forrest"}, 'Did you mean "forest"'),
        ("logistic", {"ratio": 1}, "It has none"),
        ("segments", {"by": "knid"}, 'Did you mean "kind"'),
        ("cost_weights", {"false_negative": "2 * y"}, "not one of the model's features"),
        ("cost_weights", {"false_negative": ""}, "cannot be read"),
        ("cost_weights", {"false_negative": "-amount"}, "above 0 for no training row"),
    ],
)
def test_a_bad_option_is_refused_with_its_place_and_a_remedy(name, options, said):
    with pytest.raises(InvalidInput, match=said) as caught:
        fit(FRAME, strategy=name, strategy_options=options)
    assert caught.value.faults[0].pointer == f"/strategy_options/{next(iter(options))}"
