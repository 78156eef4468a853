"""Each measure, against a public implementation or a count."""

from dataclasses import replace

import numpy as np
import pytest
from hmeasure import h_score
from scipy.spatial import ConvexHull
from scipy.stats import binomtest, gmean
from sklearn import metrics

from breakeven.evaluation.estimates import estimate_shares
from breakeven.evaluation.reports import ScoredPolicy, compare, evaluate
from breakeven.evaluation.sensitivity import analyse_sensitivity, find_best_versions
from tests.support.validation_data import THREE_ACTIONS, Payments

PAYMENTS = Payments(6000)
PAYMENTS.logit = PAYMENTS.logit.round(1)
Y = PAYMENTS.labels
WEIGHTS = np.where(Y, 0.02 / Y.sum(), 0.98 / (1 - Y).sum())
P = 1 / (1 + np.exp(-PAYMENTS.logit) * (0.06 / 0.94) * (0.98 / 0.02))
FLAGGED = P > 1 / 21


@pytest.fixture(scope="module")
def evaluation():
    return evaluate(PAYMENTS.sample(), PAYMENTS.solve(costs={"ratio": 20}, prior=0.02).chooser, beta=2)


def test_metrics_match_public_implementations_under_the_prior(evaluation):
    weighted = {"sample_weight": WEIGHTS}
    precision = metrics.precision_score(Y, FLAGGED, **weighted)
    recall = metrics.recall_score(Y, FLAGGED, **weighted)
    expected = {
        "auc": metrics.roc_auc_score(Y, P, **weighted),
        "average_precision": metrics.average_precision_score(Y, P, **weighted),
        "log_loss": metrics.log_loss(Y, P, **weighted),
        "brier": metrics.brier_score_loss(Y, P, **weighted),
        "f_beta": metrics.fbeta_score(Y, FLAGGED, beta=2, **weighted),
        "g_mean_recall_specificity": gmean(metrics.recall_score(Y, FLAGGED, average=None, **weighted)),
        "g_mean_recall_precision": np.sqrt(precision * recall),
        "balanced_accuracy": metrics.balanced_accuracy_score(Y, FLAGGED, **weighted),
        "cohen_kappa": metrics.cohen_kappa_score(Y, FLAGGED, **weighted),
        "mcc": metrics.matthews_corrcoef(Y, FLAGGED, **weighted),
        "accuracy": metrics.accuracy_score(Y, FLAGGED, **weighted),
        "accuracy_of_best_constant": 0.98,
    }
    assert {name: evaluation.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-9)
    cost = WEIGHTS @ np.where(Y, 20 * ~FLAGGED, FLAGGED)
    found = evaluation.performance
    assert (found.precision, found.recall, found.cost_per_record, found.savings) == pytest.approx(
        (precision, recall, cost, 1 - cost / 0.4)
    )
    table = metrics.confusion_matrix(Y, FLAGGED, **weighted).T
    assert np.array([list(row.values()) for row in found.confusion.values()]) == pytest.approx(table)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_h_measure_matches_the_hmeasure_package():
    evaluation = evaluate(PAYMENTS.sample(), PAYMENTS.solve(costs={"ratio": 20}, prior=Y.mean()).chooser)
    assert evaluation.metrics["h_measure"] == pytest.approx(h_score(Y, P), rel=1e-6)
    assert evaluation.h_measure_beta == pytest.approx((2, 1 / Y.mean()))


def test_each_point_of_each_curve_is_what_its_cut_gives(evaluation):
    for name in ("roc", "precision_recall", "gain", "lift", "profit"):
        curve = evaluation.curves[name]
        flagged = np.array(curve["threshold"])[:, None] * (1 - 1e-9) <= P
        hits = flagged @ (WEIGHTS * Y)
        alarms = flagged @ (WEIGHTS * (1 - Y))
        share = np.maximum(hits + alarms, 1e-300)
        counted = {"recall": hits / 0.02, "false_positive_rate": alarms / 0.98, "precision": hits / share}
        counted |= {"flagged": share, "lift": hits / share / 0.02, "saved_per_record": 20 * hits - alarms}
        assert len(flagged) > 50 and flagged[-1].all()
        for key in curve.keys() - {"threshold"}:
            assert curve[key] == pytest.approx(counted[key], abs=1e-9), (name, key)
    fpr, tpr, _ = metrics.roc_curve(Y, P)
    cost = evaluation.curves["cost"]
    assert cost["normalised_cost"] == pytest.approx(
        [(x * (1 - tpr) + (1 - x) * fpr).min() for x in cost["probability_cost"]]
    )
    bins = {key: np.array(column) for key, column in evaluation.curves["reliability"].items()}
    assert (bins["share"] @ bins["observed"], bins["share"] @ bins["probability"]) == pytest.approx((0.02, WEIGHTS @ P))
    assert ((bins["low"] < bins["probability"]) & (bins["probability"] < bins["high"])).mean() >= 0.8


def test_a_share_has_wilsons_interval():
    for hits in (0, 7, 200):
        estimate = estimate_shares((np.arange(200) < hits).astype(np.int64), np.ones(200), 2)[1]
        assert estimate[1:] == pytest.approx(tuple(binomtest(hits, 200).proportion_ci(method="wilson")), abs=1e-6)


def test_intervals_cover_the_truth():
    chooser = PAYMENTS.solve(costs=THREE_ACTIONS, prior=0.06).chooser
    truth = evaluate(Payments(400_000, seed=99).sample(), chooser).performance
    found = [evaluate(Payments(4000, seed).sample(), chooser).performance for seed in range(100, 180)]
    for name in ("cost_per_record", "savings", "recall", "precision"):
        assert (
            np.mean([each.intervals[name][0] < getattr(truth, name) < each.intervals[name][1] for each in found])
            >= 0.88
        )


def test_a_lower_cost_does_not_look_like_a_saving():
    current, proposed = (
        PAYMENTS.solve(costs={"false_positive": scale, "false_negative": 20 * scale}).chooser for scale in (10, 1)
    )
    comparison = compare(
        ScoredPolicy(PAYMENTS.sample(), current), ScoredPolicy(PAYMENTS.sample(), proposed), renamed={}
    )
    assert comparison.current == comparison.proposed and comparison.changed_share == 0


def test_sensitivity_agrees_with_policies(evaluation):
    points, regrets = analyse_sensitivity(PAYMENTS.sample(), 0.06, [20, 200], [0.02, 0.3])
    found = evaluation.performance
    assert (points[0].cost_per_record, points[0].savings, points[0].flag_rate) == pytest.approx(
        (found.cost_per_record, found.savings, found.action_rates["flag"])
    )
    regret = next(each for each in regrets if (each.prior, each.assumed_ratio, each.true_ratio) == (0.02, 20, 200))
    assert regret.extra_cost_per_record == pytest.approx(
        WEIGHTS @ np.where(Y, 200 * ~FLAGGED, FLAGGED) - points[1].cost_per_record
    )
    assert len(regrets) == 8 and regret.extra_cost_per_record > 0


def test_the_hull_names_the_cheapest_version_for_each_ratio():
    random = np.random.default_rng(0)
    base = PAYMENTS.sample()
    scores = {
        1: random.normal(1.5 * Y, 1 + 2 * Y),
        2: random.normal(1.5 * Y, 1 - 0.6 * Y),
        3: random.normal(size=len(Y)),
    }
    samples = {version: replace(base, logits=np.column_stack([0 * each, each])) for version, each in scores.items()}
    hull, ranges = find_best_versions(samples, 0.05)
    curves = {version: metrics.roc_curve(Y, each)[:2] for version, each in scores.items()}
    corners = np.vstack([[1, 0], *(np.column_stack(curve) for curve in curves.values())])
    area = np.trapezoid([point.recall for point in hull], [point.false_positive_rate for point in hull])
    assert area == pytest.approx(ConvexHull(corners).volume)
    assert [each.version for each in ranges] == [1, 2] and ranges[0].low_ratio == 0 and ranges[1].high_ratio is None
    for ratio, version in ((ranges[0].high_ratio * 0.95, 1), (ranges[0].high_ratio * 1.05, 2)):
        costs = {number: (0.05 * ratio * (1 - tpr) + 0.95 * fpr).min() for number, (fpr, tpr) in curves.items()}
        assert min(costs, key=costs.get) == version
