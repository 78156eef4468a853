"""What makes each method itself. Each test shows too that the method's plain parent does not do it."""

from importlib import import_module

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logit
from sklearn.tree import DecisionTreeClassifier

from breakeven.model.form import Feature
from breakeven.training.base_learners.base import BinaryProblem
from breakeven.training.catalog.options import AdaBoostOptions, SmoteBoostOptions
from breakeven.training.catalog.registry import STRATEGIES
from breakeven.training.preprocessing.inputs import Encoder, LabelledRows
from breakeven.training.strategies import partition, plain_learners
from breakeven.training.strategies.adaboost_loop import AdaBoostLoop
from breakeven.training.strategies.inne import build_spheres
from breakeven.training.strategies.isolation_forest import widen_thresholds
from breakeven.training.strategies.mixing import AdditiveScore
from breakeven.training.strategies.resampling import limit_rows
from breakeven.training.strategies.smoteboost import SmoteBoostLoop
from breakeven.training.strategies.tree_sum import bin_matrix
from tests.support.problems import auc, draw

NUMBERS = tuple(Feature(name, "number") for name in "abcd")
KIND = Feature("kind", "category", ("x", "y", "z"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def problem_of(rows, is_positive, features=NUMBERS):
    data = LabelledRows(rows, is_positive == 1, np.ones(len(rows)), np.arange(len(rows)))
    features = features[: rows.shape[1]]
    encoder, encoded = Encoder.fit(features, data)
    return BinaryProblem(features, data, encoder, encoded, np.ones(len(encoder.inputs)))


def two_sides(negatives, positives):
    return problem_of(np.vstack([negatives, positives]), np.repeat([0, 1], [len(negatives), len(positives)]))


@pytest.fixture
def overlapping(rng):
    return two_sides(rng.normal(size=(950, 2)), rng.normal(1, size=(50, 2)))


def module_of(name):
    return import_module(f"breakeven.training.strategies.{name}")


def fit(name, problem, **options):
    return module_of(name).fit(problem, np.random.default_rng(1), STRATEGIES[name].validate_options(options))


def scores(name, problem, new=None, **options):
    return fit(name, problem, **options).scores(problem.encoded if new is None else problem.encoder.encode(new))[-1]


def own_auc(name, problem, **options):
    return auc(scores(name, problem, **options), problem.data.is_positive)


def recall(name, problem, **options):
    return (scores(name, problem, **options)[problem.data.is_positive] > 0).mean()


@pytest.fixture
def handed(monkeypatch):
    """Runs a strategy, and gives the rows that it hands to its plain learner, at each call."""

    def run(name, problem, **options):
        problems = []

        def spy(learner, own, rng):
            problems.append(own)
            return plain_learners.fit_plain("tree", own, rng)

        monkeypatch.setattr(module_of(name), "fit_plain", spy)
        fit(name, problem, **options)
        return problems

    return run


def counts(problem):
    return np.bincount(problem.data.is_positive).tolist()


def distinct_positives(problem):
    return len(np.unique(problem.encoded.values[:, problem.data.is_positive], axis=1).T)


def test_a_pure_leaf_is_surer_the_more_rows_it_has():
    problem = two_sides(np.zeros((200, 1)), np.repeat([[-1.0], [1.0]], [5, 50], axis=0))
    assert scores("tree", problem, np.array([[-1.0], [0], [1]])) == pytest.approx(np.log([6, 1 / 201, 51]))
    plain = DecisionTreeClassifier().fit(problem.data.rows, problem.data.is_positive)
    assert plain.predict_proba([[-1], [1]])[:, 1].tolist() == [1, 1]


def test_the_nearer_of_two_neighbours_counts_more():
    problem = two_sides(np.repeat([[-7.0], [0]], [5, 1], axis=0), np.repeat([[1.0], [8]], [1, 5], axis=0))
    near_negative, near_positive = scores("nearest_neighbours", problem, np.array([[0.1], [0.9]]), neighbours=2)
    assert near_negative < -0.005 and near_positive > 0.005  # a plain vote of these two is even


def test_class_weights_move_the_score_by_the_imbalance(overlapping):
    moved = scores("class_weights", overlapping, learner="logistic") - scores("logistic", overlapping)
    assert moved.mean() == pytest.approx(np.log(19), abs=0.2)


def test_cost_weights_tilt_the_score_by_each_records_own_cost(rng):
    rows = np.column_stack([rng.uniform(1, 9, 6000), rng.integers(3, size=6000)])
    problem = problem_of(rows, rng.random(6000) < 0.1, (NUMBERS[0], KIND))
    costs = {"false_negative": "a ** 2", "false_positive": '5 if kind == "z" else 1'}
    fitted = fit("cost_weights", problem, learner="logistic", **costs)
    ratio = np.log(rows[:, 0] ** 2 / (1 + 4 * (rows[:, 1] == 2)))
    assert fitted.tilt.scores(problem.encoded)[0] == pytest.approx(ratio, abs=0.03)
    assert np.polyfit(ratio, fitted.scores(problem.encoded)[-1], 1)[0] == pytest.approx(1, abs=0.15)
    assert np.polyfit(ratio, scores("class_weights", problem, learner="logistic"), 1)[0] == pytest.approx(0, abs=0.15)


def test_random_sampling_reaches_the_ratio_with_real_rows(handed, overlapping):
    (over,), (under,) = (handed(name, overlapping, ratio=0.5) for name in ("oversample", "undersample"))
    assert (counts(over), counts(under), distinct_positives(over)) == ([950, 475], [100, 50], 50)
    assert counts(handed("undersample", overlapping, ratio=0.01)[0]) == [950, 50]


def test_the_side_with_fewer_rows_is_the_one_to_grow(handed, rng):
    assert counts(handed("smote", two_sides(rng.normal(size=(20, 2)), rng.normal(size=(80, 2))))[0]) == [80, 80]


def test_smote_makes_new_numbers_between_rare_rows_and_keeps_categories_whole(handed, rng):
    rows = np.column_stack([rng.normal(size=500), rng.integers(3, size=500)])
    problem = problem_of(rows, abs(rows[:, 0] - 1) < 0.2, (NUMBERS[0], KIND))
    (wider,) = handed("smote", problem)
    real = problem.encoded.values[:, problem.data.is_positive]
    made = wider.encoded.values[:, 500:]
    assert counts(wider)[1] == counts(problem)[0] == distinct_positives(wider)
    assert real[0].min() <= made[0].min() and made[0].max() <= real[0].max()
    assert set(map(tuple, made[1:].T)) == set(map(tuple, real[1:].T))


def test_smote_with_undersampling_meets_in_the_middle(handed, overlapping):
    (mixed,) = handed("smote_undersample", overlapping)
    assert (counts(mixed), distinct_positives(mixed)) == ([150, 150], 150)


def test_cleaning_drops_the_common_row_of_a_link_and_one_sided_selection_the_far_ones_too(handed):
    problem = two_sides(np.arange(100.0)[:, None], np.array([[50.1], [150], [151]]))
    (linked,), (selected,) = (handed(name, problem) for name in ("tomek_links", "one_sided_selection"))
    assert set(problem.data.rows.ravel()) - set(linked.data.rows.ravel()) == {50}
    assert counts(selected)[0] < 90 and counts(selected)[1] == 3


def test_cluster_oversampling_levels_a_small_cluster_and_knows_its_tilt(handed, rng):
    positives = np.vstack([rng.normal(5, 0.1, (45, 2)), rng.normal(-5, 0.1, (5, 2))])
    problem = two_sides(rng.normal(size=(950, 2)), positives)

    def small_share(own):
        return (own.data.rows[own.data.is_positive, 0] < 0).mean()

    assert small_share(handed("cluster_oversample", problem, clusters=2)[0]) == pytest.approx(0.5, abs=0.01)
    assert small_share(handed("oversample", problem)[0]) < 0.15
    large, small = fit("cluster_oversample", problem, clusters=2).tilt.scores(problem.encoded)[0, [950, -1]]
    assert small - large == pytest.approx(np.log(9), abs=0.25)


def test_balanced_bagging_sees_a_level_mix_where_a_forest_sees_the_imbalance(rng):
    problem = two_sides(rng.normal(size=(950, 2)), rng.normal(size=(50, 2)))
    new = rng.normal(size=(500, 2))
    assert abs(scores("balanced_bagging", problem, new, trees=30).mean()) < 0.6
    assert scores("random_forest", problem, new, trees=30).mean() < logit(0.1)


def test_a_partition_uses_each_common_row_once_where_undersampling_drops_most(handed, overlapping):
    parts = handed("partition", overlapping, parts=64)[-19:]
    assert [counts(part) for part in parts] == [[50, 50]] * 19
    assert len(np.unique([part.data.groups[~part.data.is_positive] for part in parts])) == 950


def test_the_meta_learner_prefers_the_better_model_where_a_mean_would_not(rng):
    rows = rng.normal(size=(8000, 2))
    problem = problem_of(rows, draw(rng, 2 * rows[:, 0] - 2))
    (good, useless), _ = partition.fit_meta_learner([AdditiveScore([each]) for each in problem.encoder.inputs], problem)
    assert good > 3 * useless


def test_the_experts_cover_both_ways_at_several_rates_and_the_more_suspicious_one_counts(handed, overlapping):
    mixes = [counts(each) for each in handed("mixture_of_experts", overlapping, rates=2)]
    assert mixes == [[950, 218], [950, 950], [218, 50], [50, 50]]
    mixture = fit("mixture_of_experts", overlapping)
    over, under = (expert.scores(overlapping.encoded) for expert in mixture.parts)
    assert mixture.scores(overlapping.encoded) == pytest.approx(np.maximum(over, under))
    assert (over > under).any() and (under > over).any()


def test_the_shared_loop_is_adaboost(overlapping, rng):
    ours = AdaBoostLoop(overlapping, rng, AdaBoostOptions(trees=4, depth=1)).run().scores(overlapping.encoded)[-1]
    assert ours == pytest.approx(scores("adaboost", overlapping, trees=4, depth=1), abs=0.03)


def test_adacost_keeps_catching_the_costly_class_where_adaboost_from_the_same_weights_lets_go(overlapping, rng):
    plain = AdaBoostLoop(overlapping, rng, AdaBoostOptions(trees=20, depth=1))
    plain.initial_weights = lambda: np.where(overlapping.data.is_positive, 5.0, 1.0)
    caught = (plain.run().scores(overlapping.encoded)[-1, 950:] > 0).mean()
    assert recall("adacost", overlapping, trees=20, depth=1, cost_ratio=5) > caught + 0.15


def test_rareboost_trusts_each_kind_of_vote_by_its_own_record():
    problem = problem_of(np.repeat([[0.0], [1.0]], [900, 100], axis=0), np.repeat([0, 1, 0, 1], [890, 10, 40, 60]))
    rare, plain = (scores(name, problem, trees=1, learning_rate=1)[[0, -1]] for name in ("rareboost", "adaboost"))
    assert rare == pytest.approx(np.log([10 / 890, 60 / 40]), abs=0.06)
    assert plain == pytest.approx(np.log([50 / 950, 950 / 50]))


def test_smoteboost_shows_each_tree_other_synthetic_rows(overlapping, rng):
    boosting = SmoteBoostLoop(overlapping, rng, SmoteBoostOptions())
    (first, labels, _), (second, _, _) = (boosting.round_rows(np.ones(1000)) for _ in range(2))
    assert np.array_equal(first[:1000], bin_matrix(overlapping.encoded)) and labels[1000:].tolist() == [True] * 100
    assert not np.array_equal(np.sort(first[1000:], axis=0), np.sort(second[1000:], axis=0))
    assert recall("smoteboost", overlapping, trees=1, synthetic=8) > recall("adaboost", overlapping, trees=1) + 0.3


def test_a_stored_cut_falls_exactly_where_float32_puts_it(rng):
    thresholds = np.append(rng.normal(size=500), rng.normal(size=500).astype(np.float32))
    cuts = widen_thresholds(thresholds)
    assert (cuts.astype(np.float32) <= thresholds).all()
    assert (np.nextafter(cuts, np.inf).astype(np.float32) > thresholds).all()


def test_inne_judges_a_row_by_the_density_near_it_where_plain_distance_cannot(rng):
    _, radii, isolation = build_spheres(np.array([[10.0], [0], [1], [4]]))
    assert (radii, isolation) == (pytest.approx([1, 1, 3, 6]), pytest.approx([0, 0, 2 / 3, 1 / 2]))
    angles = rng.uniform(0, 2 * np.pi, 20)
    dense = rng.normal(-6, 0.01, (100, 2))
    sparse = rng.uniform(0, 8, (100, 2))
    problem = two_sides(np.vstack([dense, sparse]), -6 + 0.12 * np.column_stack([np.cos(angles), np.sin(angles)]))
    to_nearest = np.sort(cdist(problem.data.rows, problem.data.rows[:200]))[:, 1]
    assert own_auc("inne", problem, rows=32) > 0.9 > 0.7 > auc(to_nearest, problem.data.is_positive)


def test_the_svm_encloses_whichever_class_it_is_told(rng):
    problem = two_sides(rng.normal(size=(500, 2)), rng.normal(0, 0.1, (100, 2)))
    assert (scores("one_class_svm", problem, outside=0.2)[:500] > 0).mean() == pytest.approx(0.2, abs=0.04)
    assert own_auc("one_class_svm", problem, learns="rare") > 0.9 > 0.6 > own_auc("one_class_svm", problem)


def test_the_autoencoder_recognises_a_shape_where_distance_to_the_mean_cannot(rng):
    on_a_line = rng.normal(size=(200, 1)) * [1, -1, 1, 1] + rng.normal(0, 0.05, (200, 4))
    problem = two_sides(rng.normal(size=(600, 4)), on_a_line)
    closeness = -np.abs(problem.data.rows - on_a_line.mean(axis=0)).sum(axis=1)
    assert own_auc("autoencoder", problem) > 0.85 > 0.65 > auc(closeness, problem.data.is_positive)


def test_subclasses_let_a_line_find_groups_on_opposite_sides(rng):
    problem = two_sides(rng.normal(size=(900, 2)), rng.normal(0, 0.5, (100, 2)) + np.tile([[3], [-3]], (50, 1)))
    assert own_auc("subclasses", problem) > 0.97 > 0.6 > own_auc("logistic", problem)


@pytest.mark.parametrize("by", ["Kind", None])
def test_segments_let_a_line_slope_each_way(rng, by):
    a = rng.normal(size=3000)
    kind = rng.choice(3, 3000, p=[0.7, 0.295, 0.005])
    problem = problem_of(np.column_stack([a, kind]), draw(rng, np.where(kind, -3 * a, 3 * a - 4)), (NUMBERS[0], KIND))
    assert own_auc("segments", problem, by=by) > own_auc("logistic", problem) + 0.1
    if by:
        small_or_new = np.array([[1.0, 2], [1.0, -1], [1.0, np.nan]])
        assert scores("segments", problem, small_or_new, by=by) == pytest.approx(
            scores("logistic", problem, small_or_new)
        )


def test_only_a_small_leaf_defers_to_the_neighbours(overlapping):
    tree = fit("tree", overlapping).trees[0]
    is_small = tree.n_node_samples[tree.apply(bin_matrix(overlapping.encoded))] <= 50
    own, plain, near = (scores(name, overlapping) for name in ("tree_neighbours", "tree", "nearest_neighbours"))
    assert own == pytest.approx(np.where(is_small, near, plain))
    assert 0.1 < is_small.mean() < 0.9 and own != pytest.approx(plain)


def test_a_large_table_is_cut_down_with_its_mix_kept(rng):
    problem = two_sides(rng.normal(size=(29_000, 2)), rng.normal(size=(1000, 2)))
    part = limit_rows(problem, 3000, rng)
    assert (counts(part), part.data.prior) == ([2000, 1000], pytest.approx(problem.data.prior))
    assert len(fit("nearest_neighbours", problem).centres) <= 5000
    assert len(fit("one_class_svm", problem).support_vectors) <= 2000
