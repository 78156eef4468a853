from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, t

from breakeven._base.logits import softmax
from breakeven.decision.chooser import Chooser
from breakeven.evaluation.clusters import INDEPENDENT, Z_95, Clusters
from breakeven.evaluation.estimates import estimate_mean, estimate_precision, estimate_share
from breakeven.evaluation.held_out import build_out_of_fold_sample
from breakeven.evaluation.intervals import estimate_metric_intervals
from breakeven.evaluation.metrics import compute_probability_metrics
from breakeven.evaluation.pooling import pool_samples
from breakeven.evaluation.reports import ScoredPolicy, compare, evaluate
from breakeven.evaluation.sample import Sample
from breakeven.model.fitted import OutOfFoldPredictions
from tests.support.validation_data import Payments

PAYMENTS = Payments(500, seed=0)


def chooser_of(ratio, *, training_prior, prior):
    policy = PAYMENTS.solve(costs={"ratio": ratio}).chooser.compiled_policy
    priors = {"training_priors": (1 - training_prior, training_prior), "priors": (1 - prior, prior)}
    return Chooser(msgspec.structs.replace(policy, **priors))


def sample_of(labels, log_odds, **more):
    logits = np.column_stack([np.zeros(len(labels)), log_odds])
    return Sample(np.arange(len(labels)), labels.astype(np.int64), np.ones(len(labels)), logits, **more)


def thinned(rng, positives, negatives, separation):
    labels = np.repeat([1, 0], [positives, negatives])
    return sample_of(labels, separation * rng.normal(separation * (labels - 0.5)))


def coverage(truth, intervals):
    return np.mean([low <= truth <= high for low, high in intervals])


def test_the_standard_error_matches_its_definition():
    rng = np.random.default_rng(0)
    groups, periods, strata = rng.integers(0, 30, 1000), np.arange(1000) // 200, rng.integers(0, 2, 1000)
    weights = rng.uniform(size=1000)
    influences = rng.normal(size=1000) + rng.normal(size=30)[groups] + rng.normal(size=5)[periods]
    centred = influences.copy()
    for inside in (strata == 0, strata == 1):
        centred[inside] -= weights[inside] / weights[inside].sum() * influences[inside].sum()

    def squares(clusters):
        return sum(centred[clusters == each].sum() ** 2 for each in set(clusters))

    rows = squares(np.arange(1000))
    entities = (squares(groups) * 30 / 29 - rows) * (t.ppf(0.975, 29) / Z_95) ** 2
    blocks = (squares(periods) * 5 / 4 - squares(groups * 5 + periods)) * (t.ppf(0.975, 4) / Z_95) ** 2
    found = Clusters(groups, periods).with_strata(strata, weights).standard_error(influences)
    assert found == pytest.approx(np.sqrt(rows + entities + blocks))
    assert Clusters(periods=np.zeros(1000, np.int64)).standard_error(centred) == pytest.approx(np.sqrt(rows))


@pytest.mark.parametrize(("kind", "count"), [("groups", 8), ("groups", 100), ("periods", 3), ("periods", 60)])
def test_a_mean_is_covered_when_rows_vary_together(kind, count):
    rng = np.random.default_rng(0)
    clusters = np.arange(1200) * count // 1200
    weights = np.full(1200, 1 / 1200)
    draws = [rng.normal(size=1200) + rng.normal(size=count)[clusters] for _ in range(300)]
    intervals = [estimate_mean(each, weights, Clusters(**{kind: clusters})).interval for each in draws]
    assert 0.91 <= coverage(0, intervals) <= 0.99
    assert coverage(0, [estimate_mean(each, weights).interval for each in draws]) < 0.7


def test_a_mean_of_a_few_large_losses_is_covered():
    rng = np.random.default_rng(0)
    draws = [rng.exponential(size=1000) * (rng.uniform(size=1000) < 0.01) for _ in range(500)]
    intervals = [estimate_mean(each, np.full(1000, 0.001)).interval for each in draws]
    assert coverage(0.01, intervals) >= 0.9  # The normal interval covers 0.85.


def test_a_perfect_recall_on_three_entities_leaves_doubt():
    everyone = np.ones(90, np.bool_)
    recall = estimate_share(everyone, np.ones(90), everyone, Clusters(np.arange(90) % 3))
    assert recall.low == pytest.approx(binomtest(3, 3).proportion_ci(method="wilson").low)


@pytest.mark.parametrize("false_alarms", [0, 1, 30])
def test_precision_follows_the_counts_and_not_the_weights(false_alarms):
    is_positive = np.arange(1000) < 500
    is_flagged = np.isin(np.arange(1000), np.r_[:100, 500 : 500 + false_alarms])
    by_count = np.array(binomtest(100, 100 + false_alarms).proportion_ci(method="wilson"))
    for weight in (1.0, 499.0):
        precision = estimate_precision(is_positive, np.where(is_positive, 1.0, weight), is_flagged)
        assert precision.value == pytest.approx(100 / (100 + weight * false_alarms))
        assert precision.interval == pytest.approx(by_count / (by_count + weight * (1 - by_count)), rel=1e-5)


def test_a_preview_on_a_thinned_file_covers_what_unseen_negatives_cost():
    rng = np.random.default_rng(0)
    current, proposed = (chooser_of(ratio, training_prior=0.5, prior=0.002) for ratio in (10, 20))

    def preview(sample):
        comparison = compare(ScoredPolicy(sample, current), ScoredPolicy(sample, proposed), renamed={})
        side = comparison.proposed
        return {
            **{name: (getattr(comparison, name), ends) for name, ends in comparison.intervals.items()},
            **{name: (getattr(side, name), ends) for name, ends in side.intervals.items()},
            "flagged": (side.action_rates["flag"], side.action_rate_intervals["flag"]),
            **{name: (side.confusion["flag"][name], ends) for name, ends in side.confusion_intervals["flag"].items()},
        }

    previews = [preview(thinned(rng, 500, 500, 3)) for _ in range(100)]
    for name, (truth, _) in preview(thinned(rng, 30_000, 300_000, 3)).items():
        assert coverage(truth, [each[name][1] for each in previews]) >= 0.88, name


def test_a_stated_prior_adds_no_error_to_the_cost():
    rng = np.random.default_rng(0)
    chooser = chooser_of(10, training_prior=0.1, prior=0.03)
    found = [evaluate(thinned(rng, 200, 1800, 1), chooser).performance for _ in range(100)]
    half_width = np.mean([np.diff(each.intervals["cost_per_record"]) / 2 for each in found])
    assert half_width == pytest.approx(Z_95 * np.std([each.cost_per_record for each in found]), rel=0.3)


def test_rates_on_forward_folds_allow_for_the_final_model():
    rng = np.random.default_rng(0)
    sample = thinned(rng, 400, 3600, 1.5)
    chooser = chooser_of(3, training_prior=0.1, prior=0.1)
    periods = rng.integers(0, 20, 4000)
    folds = OutOfFoldPredictions(
        sample.rows, sample.labels, softmax(sample.logits), sample.weights, periods // 4, periods=periods
    )
    held_out = evaluate(build_out_of_fold_sample(folds), chooser).performance
    later_file = evaluate(replace(sample, periods=periods), chooser).performance
    widths = [np.diff(each.action_rate_intervals["flag"]) for each in (held_out, later_file)]
    assert widths[0] == pytest.approx(1.35 * widths[1])
    low, high = later_file.intervals["recall"]
    assert held_out.intervals["recall"] == pytest.approx((low, 2 * high - later_file.recall))


def test_copies_of_an_entitys_rows_narrow_no_interval_even_when_pooled():
    sample = thinned(np.random.default_rng(0), 300, 900, 1.5)
    chooser = chooser_of(3, training_prior=0.25, prior=0.25)
    copies = np.repeat(np.arange(1200), 10)
    repeated = sample_of(sample.labels[copies], sample.logits[copies, 1], groups=copies)
    once = evaluate(sample, chooser)
    for each in (repeated, *pool_samples([repeated], [chooser])):
        often = evaluate(each, chooser)
        for name, ends in once.performance.intervals.items():
            assert np.diff(often.performance.intervals[name]) == pytest.approx(np.diff(ends), rel=0.1), name
        assert often.curves["reliability"]["low"] == pytest.approx(once.curves["reliability"]["low"], abs=0.03)


def test_the_metrics_intervals_are_as_wide_as_the_jackknife_finds():
    rng = np.random.default_rng(0)
    groups = np.arange(3000) // 10
    log_odds = (rng.normal(-1, 1, 3000) + rng.normal(size=300)[groups]).round(1)  # with ties
    labels = (rng.uniform(size=3000) < expit(log_odds + rng.normal(size=300)[groups])).astype(np.int64)
    probabilities = expit(np.column_stack([-log_odds, log_odds]))
    weights = rng.uniform(1, 2, 3000)
    left_out = [compute_probability_metrics(probabilities, labels, weights * (groups != each)) for each in range(300)]
    for name, (low, high) in estimate_metric_intervals(probabilities, labels, weights, Clusters(groups)).items():
        standard_error = np.sqrt(299 * np.var([each[name] for each in left_out]))
        assert (high - low) / 2 == pytest.approx(Z_95 * standard_error, rel=0.05), name


def test_the_metrics_of_a_thinned_file_are_covered():
    rng = np.random.default_rng(0)

    def draw(positives, negatives):
        sample = thinned(rng, positives, negatives, 2.5)
        probabilities = expit(np.outer(sample.logits[:, 1] + np.log(0.002 / 0.998), [-1, 1]))
        return probabilities, sample.labels, np.where(sample.is_positive, 0.002 / positives, 0.998 / negatives)

    draws = [draw(500, 500) for _ in range(100)]
    found = [estimate_metric_intervals(*each, INDEPENDENT.with_strata(*each[1:])) for each in draws]
    for name, truth in compute_probability_metrics(*draw(20_000, 200_000)).items():
        assert coverage(truth, [each[name] for each in found]) >= 0.88, name
