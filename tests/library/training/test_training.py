import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from breakeven._base.logits import softmax
from breakeven._base.serialisation import digest_of
from breakeven.decision.priors import shift_probabilities
from breakeven.model.form import Network, RbfFeatures, Trees
from breakeven.training.ensemble import cross_fitting as ensemble
from breakeven.training.ensemble.default import FAST_BOOSTING, MAX_SPLITS
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train
from breakeven.training.validation import sample
from tests.support.problems import auc, draw, fit, fit_fast, loans, predict, probabilities, table_of


@pytest.fixture(scope="module")
def fitted():
    return fit(loans(3000)[0])


def splits_of(model):
    return sum(len(member.column) for member in model.members if isinstance(member, Trees))


def test_probabilities_are_near_the_true_ones(fitted):
    new, truth = loans(20_000, seed=1)
    assert np.abs(predict(fitted, new) - truth).mean() < 0.022


def test_held_out_auc_is_just_under_that_of_the_true_probabilities(fitted):
    frame, truth = loans(3000)
    low, high = fitted.metric_intervals["auc"]
    assert low < fitted.metrics["auc"] < auc(truth, frame["y"]) < high < low + 0.08
    assert fitted.warnings == []


def test_a_product_of_two_features_is_found_among_noise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9000, 8))
    logits = 2 * x[:, 0] * x[:, 1] - 3
    frame = pl.DataFrame(x).with_columns(y=draw(rng, logits))
    new = frame[4000:]
    assert auc(predict(fit(frame[:4000]), new), new["y"]) > auc(logits[4000:], new["y"]) - 0.02


def test_the_result_depends_on_the_seed_and_not_on_the_cores(fitted):
    frame, _ = loans(3000)
    assert digest_of(fit(frame, cores=2)) == digest_of(fitted)
    assert digest_of(fit_fast(frame, seed=1).model) != digest_of(fit_fast(frame).model)


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("legit", "fraud"), (False, True)])
def test_the_spelling_of_labels_changes_nothing(no, yes):
    frame, _ = loans(600)
    spelled = frame.with_columns(pl.col("y").replace_strict({0: no, 1: yes}))
    assert digest_of(fit_fast(spelled).model) == digest_of(fit_fast(frame).model)


def test_a_yes_or_no_feature_scores_as_its_numbers_do():
    frame = loans(600)[0].with_columns(a=(pl.col("a") > 0.5).cast(pl.Int64))
    spelled = frame.with_columns(pl.col("a").replace_strict({0: "no", 1: "yes"}))
    np.testing.assert_allclose(predict(fit(spelled), spelled), predict(fit(frame), frame), rtol=1e-9)


def test_an_unseen_category_scores_as_missing(fitted):
    rows = loans(2, seed=1)[0][[0, 0]].with_columns(kind=pl.Series(["boat", None]), noise=0.0)
    unseen, missing = predict(fitted, rows)
    assert unseen == missing


def test_weight_and_prior_each_undo_thinning_and_together_only_once():
    frame, _ = loans(30_000, intercept=-5.0)
    real_share = frame["y"].mean()
    thinned = frame.filter((pl.col("y") == 1) | (pl.int_range(pl.len()) % 10 == 0))
    weighted = thinned.with_columns(w=pl.when(pl.col("y") == 1).then(1.0).otherwise(10.0))
    priors = np.array([1 - real_share, real_share])
    fits = fit_fast(thinned, prior=real_share), fit_fast(weighted, weight="w", prior=real_share)
    by_prior, by_both = (
        shift_probabilities(probabilities(each, frame), np.array(each.training_priors), priors) for each in fits
    )
    np.testing.assert_allclose(by_both, by_prior, rtol=1e-9)
    np.testing.assert_allclose(predict(fit_fast(weighted, weight="w"), frame), by_prior[:, 1], rtol=0.02)
    assert by_prior[:, 1].mean() == pytest.approx(real_share, rel=0.1)
    assert fits[0].metrics == pytest.approx(fits[1].metrics)


def test_weights_undo_a_thinning_that_depends_on_a_feature():
    frame, truth = loans(12_000)
    is_thinned = (pl.col("y") == 0) & (pl.col("kind") == "car")
    kept = frame.filter(~is_thinned | (pl.int_range(pl.len()) % 8 == 0))
    fitted = fit(kept.with_columns(w=pl.when(is_thinned).then(8.0).otherwise(1.0)), weight="w")
    cars = (frame["kind"] == "car").to_numpy()
    assert predict(fitted, frame)[cars].mean() == pytest.approx(truth[cars].mean(), rel=0.2)


def test_rows_of_no_weight_or_no_label_are_as_if_dropped():
    frame = loans(900)[0].with_columns(w=1.0)
    extra = pl.concat([frame[600:700].with_columns(w=0.0), frame[700:].with_columns(y=pl.lit(None, pl.Int64))])
    fitted = fit_fast(pl.concat([extra, frame[:600]]), weight="w")
    assert digest_of(fitted.model) == digest_of(fit_fast(frame[:600], weight="w").model)
    assert fitted.evidence.rows.tolist() == list(range(300, 900))
    assert any("no label" in warning.detail and "200" in warning.detail for warning in fitted.warnings)


def test_thinning_a_large_table_leaves_no_bias(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_FITTED_ROWS", 2000)
    frame, _ = loans(30_000, intercept=-5.0)
    new, truth = loans(30_000, seed=1, intercept=-5.0)
    fitted = fit(frame)
    assert len(fitted.evidence.rows) == 30_000
    assert predict(fitted, new).mean() == pytest.approx(truth.mean(), rel=0.1)


def test_a_model_keeps_to_the_serving_budget_and_has_no_idle_part():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 60))
    model = fit(pl.DataFrame(x).with_columns(y=draw(rng, x[:, :30].sum(1) / 3 + x[:, 0] * x[:, 1] - 2))).model
    dense = [member for member in model.members if not isinstance(member, Trees)]
    products = sum(layer.weights.size for member in dense if isinstance(member, Network) for layer in member.layers)
    products += sum(each.projection.weights.size + each.centres.size for each in dense if isinstance(each, RbfFeatures))
    read = {*(i for each in model.members for i in (each.column if isinstance(each, Trees) else each.columns))}
    assert splits_of(model) <= MAX_SPLITS
    assert products <= 8500
    assert (model.stack.weights > 0).all()
    assert read == set(range(len(model.columns)))


def test_fast_effort_gives_one_small_model():
    model = fit_fast(loans(3000)[0]).model
    assert len(model.members) == 1
    assert 0 < splits_of(model) <= FAST_BOOSTING.max_splits


@pytest.mark.parametrize("effort", ["default", "fast"])
def test_three_classes_are_calibrated(effort):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 3))
    truth = softmax(np.column_stack([np.zeros(8000), 1.5 * x[:, 0] - 1.5, 1.5 * x[:, 1] - 3]))
    labels = (rng.random((8000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    frame = pl.DataFrame(x).with_columns(y=np.array(["fine", "late", "lost"])[labels])
    fitted = fit(frame[:4000], effort=effort)
    assert fitted.classes == ("fine", "late", "lost")
    assert np.abs(probabilities(fitted, frame[4000:]) - truth[4000:]).mean() < 0.03
    np.testing.assert_allclose(fitted.evidence.probabilities.mean(axis=0), fitted.training_priors, atol=0.005)


def test_a_stored_form_that_scores_differently_fails_the_run(monkeypatch):
    store = ensemble._build_model

    def faulty(*arguments):
        model = store(*arguments)
        return replace(model, stack=replace(model.stack, bias=model.stack.bias + 1e-7))

    monkeypatch.setattr(ensemble, "_build_model", faulty)
    with pytest.raises(RuntimeError, match="differs"):
        fit_fast(loans(600)[0])


def test_progress_only_rises():
    shares = []
    options = TrainingOptions(target="y", effort="fast")
    train(table_of(loans(600)[0]), options, cores=2, progress=lambda share, stage: shares.append(share))
    assert shares == sorted(shares)
    assert len(shares) > 6 and shares[-1] <= 1
