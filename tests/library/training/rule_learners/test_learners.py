"""The five rule learners, beyond what every strategy promises."""

from functools import cache
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from scipy.special import expit

from breakeven.errors import InvalidInput
from breakeven.model.encode import encode_dataset, infer_feature
from breakeven.model.explain import Explainer, typical_values
from breakeven.model.rule_form import RangeCondition, Rule
from breakeven.model.rules.text import rule_text
from breakeven.model.scorer import Scorer
from breakeven.training.catalog.registry import STRATEGIES
from breakeven.training.catalog.rule_options import RULE_STRATEGIES
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.preprocessing.inputs import LabelledRows
from breakeven.training.rule_learners import learners
from breakeven.training.rule_learners.brute import pack_bits, search_all_rules
from breakeven.training.rule_learners.rows import SearchRows
from breakeven.training.rule_learners.rule_set import RuleSet, describe_rules, rule_fires
from breakeven.training.train import train
from breakeven.training.validation.sample import TrainingSample
from tests.support.planted import as_table, noise, overlap, payments

every_learner = pytest.mark.parametrize("name", [each.name for each in RULE_STRATEGIES])


def problem_of(frame, groups=None):
    table = as_table(frame)
    features = tuple(infer_feature(name, table) for name in frame.columns if name != "fraud")
    groups = np.arange(len(frame)) if groups is None else groups
    data = LabelledRows(encode_dataset(table, features), frame["fraud"].to_numpy() > 0, np.ones(len(frame)), groups)
    return SimpleNamespace(features=features, data=data)


def learned(name, problem, **options):
    return learners.fit(problem, np.random.default_rng(0), STRATEGIES[name].validate_options(options))


@every_learner
def test_each_planted_case_becomes_one_rule(name):
    frame, cases = payments(seed=3)
    problem = problem_of(frame)
    rules = learned(name, problem).rules
    covers = [rule_fires(rule, problem.data.rows, problem.features) for rule in rules]
    assert len(rules) == len(cases)
    assert all(max(overlap(case, covered) for covered in covers) > 0.9 for case in cases.values())
    for rule, covered in zip(rules, covers, strict=True):
        assert (rule.rows, rule.positives) == (covered.sum(), frame["fraud"].filter(covered).sum())
        assert rule.precision == pytest.approx((rule.positives + 1) / (rule.rows + 2))


@every_learner
def test_noise_seldom_gives_a_rule_even_where_every_row_is_repeated(name):
    assert sum(len(learned(name, problem_of(noise(2000, seed))).rules) for seed in range(4)) <= 1
    repeated = problem_of(pl.concat([noise(400, 1)] * 10), groups=np.tile(np.arange(400), 10))
    assert learned(name, repeated).rules == []


@every_learner
def test_limits_hold_and_a_search_that_runs_out_of_time_says_so(name):
    problem = problem_of(payments(3000)[0])
    (rule,) = learned(name, problem, max_rules=1, max_conditions=2).rules
    assert len(rule.conditions) <= 2
    with pytest.raises(InvalidInput, match="Raise budget_seconds"):
        learned(name, problem, budget_seconds=1e-9)


@every_learner
def test_awkward_columns_are_no_trouble(name):
    random = np.random.default_rng(0)
    wild = random.choice([-1e308, 0, 5e-324, 1e308], 300)
    columns = {"wild": wild, "same": np.ones(300), "gaps": np.where(random.random(300) < 0.5, np.nan, 1)}
    frame = pl.DataFrame(columns | {"fraud": (wild > 1) * 1.0}, nan_to_null=True)
    frame = frame.with_columns(day=(86_400 * 10**6 * pl.col("gaps")).cast(pl.Int64).cast(pl.Datetime("us", "UTC")))
    frame = frame.with_columns(one=pl.col("gaps").cast(pl.String), each=pl.int_range(300).cast(pl.String))
    assert [rule.rows for rule in learned(name, problem_of(frame)).rules] == [(wild > 1).sum()]
    assert learned(name, problem_of(frame.select("same", "fraud"))).rules == []


def test_pnrule_takes_false_alarms_out_of_a_broad_rule():
    x, a, b = np.random.default_rng(0).integers(0, 10, (3, 8000)) * 1.0
    problem = problem_of(pl.DataFrame({"x": x, "a": a, "b": b, "fraud": ((x > 8) & ~((a > 5) & (b > 5))) * 1.0}))
    texts = [rule_text(rule, problem.features) for rule in learned("pnrule", problem).rules]
    assert texts == ["x > 8, unless a > 5 and b > 5"]


def test_the_exhaustive_search_finds_what_trying_every_rule_does():
    random = np.random.default_rng(0)
    positives = random.random((14, 90)) < 0.6
    negatives = random.random((14, 5000)) < 0.4

    def odds(tests):
        found, wrong = (side[list(tests)].all(axis=0).sum() for side in (positives, negatives))
        return (2 * found + 1) / (3 * wrong + 1) if found >= 15 else 0

    allowed = np.tile(np.where(np.arange(91) >= 15, 5000, -1), (3, 1))
    best = np.full(3, -1)
    search_all_rules(pack_bits(positives), pack_bits(negatives), allowed, np.array([2.0, 3.0]), best)
    assert odds(best[best >= 0]) == max(odds(each) for size in (1, 2, 3) for each in combinations(range(14), size))


def test_every_test_counts_the_rows_that_its_words_describe():
    problem = problem_of(payments(600, others=0)[0].with_columns(pl.col("country").replace("BR", None)))
    rows = SearchRows.from_data(problem.features, problem.data)
    menu = rows.grid.all_tests
    for test, counts in list(zip(menu.tests, rows.count_each_test(menu).T, strict=True)):
        covered = rule_fires(Rule(rows.grid.conditions((test,))), problem.data.rows, problem.features)
        assert counts.tolist() == [(covered & side).sum() for side in (rows.is_positive, ~rows.is_positive)]


def test_a_rule_that_fires_alone_scores_its_laplace_precision():
    problem = problem_of(pl.DataFrame({"x": np.arange(100.0), "fraud": np.isin(range(100), [3, 95, 96, 97]) * 1.0}))
    rules = RuleSet.fit(
        problem.features, [Rule((RangeCondition(0, low=94.0),)), Rule((RangeCondition(0, 10.0, 80.0),))], problem.data
    )
    assert len(rules.rules) == 1
    assert expit(rules.bias + rules.weights[0]) == pytest.approx(4 / 7, abs=1e-4)


def test_two_rules_together_are_no_surer_than_their_rows_bear_out():
    a, b, chance = np.random.default_rng(0).random((3, 20_000))
    problem = problem_of(
        pl.DataFrame({"a": a, "b": b, "fraud": (chance < np.where((a > 0.9) | (b > 0.9), 0.7, 0.01)) * 1.0})
    )
    rules = RuleSet.fit(problem.features, [Rule((RangeCondition(place, low=0.9),)) for place in (0, 1)], problem.data)
    assert expit(rules.bias + sum(rules.weights)) > 0.95
    assert expit(rules.bias + rules.ceiling) == pytest.approx(0.7, abs=0.07)


@cache
def trained():
    table = as_table(payments(6000)[0].with_columns(w=10 - 9 * pl.col("fraud")))
    options = TrainingOptions(target="fraud", strategy="ripper", weight="w")
    model = train(table, options).model
    return table, describe_rules(
        model, TrainingSample.from_table(table, model.features, read_labels(table, options), options), table
    )


def test_described_rules_have_the_tables_spelling_and_real_weights():
    model = trained()[1]
    rule = next(rule for rule in model.rules if '"New Zealand"' in rule_text(rule, model.features))
    assert rule.precision == pytest.approx(
        (rule.positives + 1) / (rule.positives + 1 + 10 * (rule.rows - rule.positives + 1))
    )


def test_an_explanation_names_the_rules_that_fired_and_no_other():
    table, model = trained()
    rows = encode_dataset(table, model.features)[:1500]
    typical = typical_values(rows, np.ones(len(rows)), model.features)
    reasons = Explainer(Scorer(model), typical).reasons(rows)
    for rule in model.rules:
        text = rule_text(rule, model.features)
        names = [model.features[each.feature].name for each in rule.conditions]
        named = [[reason for reason in own if reason.rule == text] for own in reasons]
        assert [len(own) for own in named] == rule_fires(rule, rows, model.features).tolist()
        assert all(own[0].feature in names and str(own[0]).endswith(f"(rule: {text})") for own in named if own)
    plain = Explainer(Scorer(replace(model, rules=())), typical).reasons(rows)
    assert not any(reason.rule for own in plain for reason in own)


def test_a_rule_that_no_fold_finds_is_not_taken_for_certain(monkeypatch):
    frame = noise(1000)
    fit = learners.fit

    def lucky(problem, rng, options):
        if len(problem.data.rows) < len(frame):
            return RuleSet.fit(problem.features, [], problem.data)
        return RuleSet(
            problem.features, [Rule((RangeCondition(0, low=1000.0),))], [3.0], fit(problem, rng, options).bias, 3.0
        )

    monkeypatch.setattr(learners, "fit", lucky)
    model = train(as_table(frame), TrainingOptions(target="fraud", strategy="ripper")).model
    assert len(model.rules) == 1
    assert expit(Scorer(model).logits(encode_dataset(as_table(frame), model.features))[:, 1]).max() < 0.2
