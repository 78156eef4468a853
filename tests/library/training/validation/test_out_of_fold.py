import numpy as np
import polars as pl
import pytest

from breakeven.errors import InvalidInput
from breakeven.evaluation.intervals import estimate_metric_intervals
from breakeven.training.validation.folds import N_FOLDS, forward_folds, join_duplicates, stratified_folds
from tests.support.problems import auc, draw, fit, fit_fast, loans, noise, predict


def folds_per_value(values, fitted):
    frame = pl.DataFrame({"value": np.asarray(values)[fitted.evidence.rows], "fold": fitted.evidence.folds})
    return frame.group_by("value").n_unique()["fold"].max()


def test_noise_with_few_positives_averages_chance_and_gives_cautious_models():
    fits = [fit(noise(400, 20, seed=seed)) for seed in range(12)]
    assert np.mean([each.metrics["auc"] for each in fits]) == pytest.approx(0.5, abs=0.05)
    assert sum(each.metric_intervals["auc"][0] < 0.5 < each.metric_intervals["auc"][1] for each in fits) >= 10
    assert max(np.quantile(predict(each, noise(1000, 50, seed=99)), 0.99) for each in fits) < 0.25
    assert all(any("Only 20 rows" in warning.detail for warning in each.warnings) for each in fits)


def test_a_group_that_can_be_recognised_gives_no_false_skill():
    rng = np.random.default_rng(0)
    frame = noise(200, 50, seed=0).with_row_index("customer")[np.repeat(np.arange(200), 8)]
    frame = frame.with_columns(pl.col("a") + rng.normal(0, 0.01, 1600))
    grouped = fit(frame, group="customer")
    assert fit_fast(frame.drop("customer")).metrics["auc"] > 0.9
    assert grouped.metric_intervals["auc"][0] < 0.5 < grouped.metric_intervals["auc"][1]
    assert folds_per_value(frame["customer"], grouped) == 1


def test_identical_rows_share_a_fold_whatever_their_labels():
    copies = np.repeat(np.arange(300), 4)
    frame = noise(300, 60, seed=0)[copies]
    frame = frame.with_columns(y=pl.when(pl.int_range(pl.len()) % 17 == 0).then(1 - pl.col("y")).otherwise("y"))
    fitted = fit_fast(frame)
    assert folds_per_value(copies, fitted) == 1
    assert fitted.metrics["auc"] < 0.6


def test_duplicates_join_the_groups_that_they_lie_in():
    rows = np.arange(400.0)[:, None].copy()
    rows[[0, 2, 4, 6]] = [[np.nan], [np.nan], [0.0], [-0.0]]
    groups = join_duplicates(np.arange(400) // 2, rows, np.arange(400) % 2)
    assert len(set(groups[:4])) == len(set(groups[4:8])) == 1
    assert len(set(groups)) == 198


@pytest.mark.parametrize(("values", "with_flag"), [(6, True), (100, True), (600, False)])
def test_coarse_features_are_still_learned(values, with_flag):
    rng = np.random.default_rng(0)
    shop = rng.integers(0, values, 4000)
    frame = pl.DataFrame({"shop": [f"s{each}" for each in shop], "y": draw(rng, 3.0 * (shop % 3 == 0) - 3)})
    assert fit_fast(frame.with_columns(flag=shop % 2) if with_flag else frame).metrics["auc"] > 0.75


def test_positives_are_spread_evenly():
    labels = (np.arange(500) < 10).astype(np.int64)
    folds = stratified_folds(np.arange(500), labels, np.random.default_rng(0))
    assert [(labels[fold.is_held_out].sum(), fold.is_held_out.sum()) for fold in folds] == [(2, 100)] * N_FOLDS


@pytest.mark.parametrize("delay", [0, 7, 30])
def test_time_folds_train_on_every_row_whose_label_was_known(delay):
    times = np.arange(1200.0) // 10
    folds = forward_folds((np.arange(1200) % 9 == 0).astype(np.int64), times, delay)
    assert len(folds) == N_FOLDS
    for fold in folds:
        assert fold.is_training.tolist() == (times < times[fold.is_held_out].min() - delay).tolist()
    times_held_out = np.sum([fold.is_held_out for fold in folds], axis=0)
    assert times_held_out.tolist() == (times >= max(40, 30 + delay)).tolist()


def test_a_model_that_does_worse_than_a_constant_says_so():
    x = np.sort(np.random.default_rng(0).normal(size=600))
    frame = pl.DataFrame({"x": x, "y": np.append(1, x[1:] > 1) * 1, "w": np.append(500.0, np.ones(599))})
    assert any("do not trust" in each.detail for each in fit_fast(frame, weight="w").warnings)
    assert not any("do not trust" in each.detail for each in fit_fast(frame.drop("w")).warnings)


def test_metrics_come_from_held_out_rows():
    frame, _ = loans(600)
    fitted = fit_fast(frame)
    assert fitted.metrics["auc"] < auc(predict(fitted, frame), frame["y"])
    assert set(fitted.evidence.folds) == set(range(N_FOLDS))


@pytest.mark.parametrize(
    ("column", "role", "code"),
    [
        (pl.col("y"), "group", "too_few_groups"),
        (pl.col("y"), "time", "too_few_periods"),
        (pl.col("noise"), "time", "missing_time"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(column, role, code):
    with pytest.raises(InvalidInput) as caught:
        fit_fast(loans(600)[0].with_columns(extra=column), **{role: "extra"})
    assert (caught.value.code, caught.value.faults[0].pointer) == (code, f"/{role}")


def test_intervals_cover_the_true_auc_with_fifteen_positives():
    rng = np.random.default_rng(0)
    labels = (np.arange(300) < 15).astype(np.int64)
    covered = 0
    for _ in range(60):
        p = 1 / (1 + np.exp(3 - rng.normal(labels)))
        low, high = estimate_metric_intervals(np.column_stack([1 - p, p]), labels, np.ones(300))["auc"]
        covered += low < 0.7602 < high  # of two unit normals one apart
    assert covered >= 54


def test_ten_perfectly_ranked_positives_leave_doubt():
    fitted = fit(noise(300, 10, seed=0).with_columns(a=pl.col("a") + 20 * pl.col("y")))
    assert fitted.metrics["auc"] == 1
    assert fitted.metric_intervals["auc"][0] < 0.9
    assert 0 < fitted.evidence.probabilities.min() < fitted.evidence.probabilities.max() < 1
