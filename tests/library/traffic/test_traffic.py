"""The prior of unlabelled scores: its estimate, the test of fit, and tracking."""

import numpy as np
import polars as pl
import pytest
from msgspec import structs
from scipy.special import expit, logit, softmax

from benchmarks.prior.stream import Stream, share_of_gain
from benchmarks.prior.traffic import Pool, Subject
from benchmarks.quality.product import table_of
from breakeven.model.fitted import OutOfFoldPredictions
from breakeven.model.scorer import Scorer
from breakeven.traffic.drift import score_drift
from breakeven.traffic.estimate import estimate_prior, most_likely_prior
from breakeven.traffic.histogram import BINS, Histogram
from breakeven.traffic.reference import ReferenceDistribution
from breakeven.traffic.refit import measure_final_scale, positive_log_odds
from breakeven.traffic.tracking import propose_move
from breakeven.training.options import TrainingOptions
from breakeven.training.train import train

PRIOR = 0.03
APART = 2.0
RATIOS = (5.0, 20.0, 50.0)


def evidence_of(scores, labels, weights=None):
    scores = np.asarray(scores, np.float64)
    rows = np.arange(len(labels))
    probabilities = scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])
    weights = np.ones(len(rows)) if weights is None else weights
    return OutOfFoldPredictions(rows, np.asarray(labels, np.int64), probabilities, weights, rows % 5)


def scores_of(x):
    """The true probability at `PRIOR`, where the classes are unit normals `APART` apart."""
    return expit(APART * (x - APART / 2) + logit(PRIOR))


def labelled(rng, positives):
    labels = np.arange(round(positives / PRIOR)) < positives
    return evidence_of(scores_of(rng.normal(APART * labels)), labels)


def fresh(rng, prior, records):
    return Histogram.from_probabilities(scores_of(rng.normal(APART * (rng.random(records) < prior))))


def pool_of(change=lambda x: x):
    labels = np.arange(400_000) % 2
    return Pool.of(scores_of(change(np.random.default_rng(0).normal(APART * labels))), labels)


@pytest.fixture(scope="module")
def subject():
    changes = {"up": lambda x: x + 0.5, "down": lambda x: x - 0.5, "wider": lambda x: 1.3 * x, "flat": lambda x: 0 * x}
    drifted = {name: pool_of(change) for name, change in changes.items()}
    return Subject(labelled(np.random.default_rng(1), 500), RATIOS, pool_of(), drifted)


@pytest.fixture(scope="module")
def trained():
    """Its evidence comes from fold models, and its new scores from the refitted one."""
    rng = np.random.default_rng(2)

    def rows(labels):
        return rng.normal(np.outer(labels, [1.5, 1.0, 0.0]))

    labels = (np.arange(8000) < 400).astype(np.int64)
    later = np.arange(400_000) % 2
    frame = pl.DataFrame(rows(labels), schema=["a", "b", "c"], orient="row").with_columns(label=labels)
    fitted = train(table_of(frame), TrainingOptions(target="label", effort="fast"))
    scorer = Scorer(fitted.model)

    def pool(values):
        return Pool.of(softmax(scorer.logits(values), axis=1)[:, 1], later)

    return Subject(fitted.evidence, RATIOS, pool(rows(later)), {"shrunk": pool(rows(later) / 2)})


def two_scores(high, low):
    return np.repeat([0.8, 0.2], [high, low])


@pytest.mark.parametrize("rows", [500, 10_000])
def test_the_known_answers(rows):
    labels = np.repeat([1, 0, 1, 0], np.array([4, 1, 1, 4]) * rows // 10)
    reference = ReferenceDistribution.from_out_of_fold(evidence_of(two_scores(rows // 2, rows // 2), labels))
    inside, edge = (
        estimate_prior(Histogram.from_probabilities(two_scores(n, 100 - n)), reference, current_prior=0.5)
        for n in (26, 15)
    )
    assert inside.estimate == pytest.approx(0.1) and inside.fits and inside.records == 100
    assert "boundary" not in " ".join(inside.warnings)
    assert edge.estimate == edge.low == 0 and "boundary" in edge.warnings[0]
    assert 0 < edge.suggested_prior < inside.suggested_prior < 0.5


def test_the_likeliest_prior_is_where_em_ends():
    scores = fresh(np.random.default_rng(0), 0.006, 50_000)
    prior = PRIOR
    for _ in range(3000):
        prior = scores.shares @ expit(scores.logits + logit(prior) - logit(PRIOR))
    assert most_likely_prior(scores, PRIOR) == pytest.approx(prior, rel=1e-6)


@pytest.mark.parametrize(("positives", "records"), [(10, 5000), (60, 200), (60, 200_000), (600, 5000)])
def test_intervals_cover_and_pure_shifts_fit(subject, positives, records):
    rng = np.random.default_rng(positives)
    covered = []
    fits = []
    for prior in np.tile([PRIOR / 4, PRIOR, PRIOR * 4], 100):
        scores = Histogram.from_counts(subject.pool.draw(prior, records, rng))
        found = estimate_prior(
            scores, ReferenceDistribution.from_out_of_fold(labelled(rng, positives)), current_prior=PRIOR
        )
        covered.append(found.low <= prior <= found.high)
        fits.append(found.fits)
    assert 0.9 <= np.mean(covered) <= 0.995
    assert np.mean(fits) >= 0.95


@pytest.mark.parametrize("factor", [0.25, 1, 4])
def test_a_refitted_model_fits_however_many_records_come(trained, factor):
    prior = trained.times(factor)
    found = estimate_prior(
        Histogram.from_counts(1e7 * np.array([1 - prior, prior]) @ trained.pool.shares),
        trained.reference,
        current_prior=0.05,
    )
    assert found.fits and found.low <= prior <= found.high < prior + 0.05


def test_shrinking_halves_ems_excess_cost_and_costs_little_when_nothing_shifts(subject):
    rng = np.random.default_rng(3)
    costs = []
    for prior in np.tile([PRIOR / 4, PRIOR, PRIOR * 4], 150):
        scores = Histogram.from_counts(subject.pool.draw(prior, 300, rng))
        found = estimate_prior(scores, subject.reference, current_prior=PRIOR)
        assumed = (prior, most_likely_prior(scores, PRIOR), found.estimate, found.suggested_prior)
        costs.append([subject.relative_cost(each, prior) for each in assumed])
    best, plain, *ours = np.mean(costs, axis=0)
    assert max(ours) - best < (plain - best) / 2
    assert np.mean(costs[1::3], axis=0)[2:].max() < 1.01


@pytest.mark.parametrize("drift", ["up", "down", "wider", "flat"])
def test_drifted_features_do_not_fit(subject, drift):
    rng = np.random.default_rng(4)
    scores, plain = (
        Histogram.from_counts(pool.draw(PRIOR, 5000, rng)) for pool in (subject.drifted[drift], subject.pool)
    )
    found = estimate_prior(scores, subject.reference, current_prior=0.04)
    assert not found.fits and "drifted" in found.warnings[0] and found.suggested_prior == 0.04
    assert score_drift(scores, subject.reference, PRIOR) > 0.05 > 5 * score_drift(plain, subject.reference, PRIOR)


@pytest.mark.parametrize("score", [1e-15, 0.03, 0.5, 1 - 1e-15])
def test_one_record_says_next_to_nothing(subject, score):
    found = estimate_prior(Histogram.from_probabilities(np.array([score])), subject.reference, current_prior=PRIOR)
    assert found.records == 1 and 0 <= found.low <= found.estimate <= found.high <= 1
    assert "too wide" in found.warnings[-1] and 0 < found.suggested_prior < 1


def test_a_constant_model_leaves_the_prior_alone():
    reference = ReferenceDistribution.from_out_of_fold(evidence_of(np.full(1000, 0.05), np.arange(1000) < 50))
    scores = Histogram.from_probabilities(np.full(100_000, 0.05))
    found = estimate_prior(scores, reference, current_prior=0.02)
    assert (found.low, found.high, found.fits) == (0, 1, True) and "too wide" in found.warnings[-1]
    assert found.suggested_prior == pytest.approx(0.02, rel=0.2)
    assert moved(np.tile(scores.counts, (5, 1)), reference, current_prior=0.02) is None


def test_a_perfect_model_counts():
    labels = np.arange(2000) < 200
    reference = ReferenceDistribution.from_out_of_fold(evidence_of(labels, labels))
    found = estimate_prior(Histogram.from_probabilities(np.arange(10_000) < 3000), reference, current_prior=0.1)
    assert found.fits and found.estimate == pytest.approx(0.3, abs=1e-4)
    assert (found.low, found.high) == pytest.approx((0.291, 0.309), abs=0.002)


def test_weights_undo_a_sample_and_count_for_fewer_rows():
    rng = np.random.default_rng(5)
    labels = np.arange(4000) < 2000
    scores = scores_of(rng.normal(APART * labels))
    new = fresh(rng, 0.1, 100_000)
    weights = np.where(labels, PRIOR, 1 - PRIOR)
    uneven = weights * rng.lognormal(size=4000)
    even, scaled, rough = (
        estimate_prior(
            new, ReferenceDistribution.from_out_of_fold(evidence_of(scores, labels, each)), current_prior=PRIOR
        )
        for each in (weights, 1000 * weights, uneven)
    )
    assert even.fits and even.estimate == pytest.approx(0.1, abs=0.01)
    assert scaled.estimate == pytest.approx(even.estimate) and scaled.high == pytest.approx(even.high)
    assert rough.high - rough.low > 1.3 * (even.high - even.low)


def test_of_three_classes_the_last_is_estimated():
    rng = np.random.default_rng(6)
    centres = 2.5 * np.eye(3)
    training = [0.6, 0.3, 0.1]

    def scored(priors, rows):
        labels = rng.choice(3, rows, p=priors)
        return softmax(rng.normal(centres[labels]) @ centres + np.log(training), axis=1), labels

    reference = ReferenceDistribution.from_out_of_fold(evidence_of(*scored(training, 10_000)))
    found = estimate_prior(
        Histogram.from_probabilities(scored([0.4, 0.2, 0.4], 20_000)[0][:, -1]), reference, current_prior=0.1
    )
    assert found.fits and found.low < 0.4 < found.high < found.low + 0.05


def moved(history, reference, *, current_prior=PRIOR, min_prior=0.001, max_prior=0.5):
    return propose_move(
        history, reference, current_prior=current_prior, was_tracked=False, min_prior=min_prior, max_prior=max_prior
    )


@pytest.mark.parametrize(("model", "records"), [("subject", 500), ("trained", 1000), ("trained", 50_000)])
def test_the_tracker_follows_the_rate_and_not_the_features(request, model, records):
    subject = request.getfixturevalue(model)
    stream = Stream(subject.reference, subject.training_prior, np.random.default_rng(7), records)
    prior = subject.times(4)
    stream.run(subject.pool, subject.training_prior, 30)
    assert stream.moves == 0
    assert share_of_gain(subject, stream.run(subject.pool, prior, 50), prior) >= 0.9
    assert stream.moves <= 2 and stream.moves_under(subject.pool, prior, 120) == 0
    assert [name for name, pool in subject.drifted.items() if stream.moves_under(pool, prior, 40)] == []
    stream.run(subject.pool, subject.training_prior, 40)
    assert subject.relative_cost(stream.current_prior, subject.training_prior) < 1.03


@pytest.mark.parametrize("records", [1, 30, 100_000])
def test_asking_again_and_again_moves_nothing(subject, records):
    stream = Stream(subject.reference, PRIOR, np.random.default_rng(8), records, window=1000)
    assert set(stream.run(subject.pool, PRIOR, 700)) == {PRIOR}


def test_a_move_stops_at_its_bound_and_says_why(subject):
    history = subject.pool.draw(0.2, 20_000, np.random.default_rng(9))[None]
    assert moved(history, subject.reference).prior == pytest.approx(0.2, abs=0.02)
    move = moved(history, subject.reference, max_prior=0.1)
    assert move.prior == 0.1 and "20,000 records" in move.reason and "bound" in move.reason
    assert moved(history, subject.reference, current_prior=0.1, max_prior=0.1) is None
    assert moved(history, subject.reference, current_prior=0.6, min_prior=0.3, max_prior=0.7).prior == 0.3


def test_a_leap_is_not_believed_on_few_positives(subject):
    rng = np.random.default_rng(11)
    few = ReferenceDistribution.from_out_of_fold(labelled(rng, 40))
    leap = subject.pool.draw(0.45, 20_000, rng)[None]
    assert moved(leap, few) is None and moved(leap, subject.reference) is not None
    assert propose_move(leap, few, current_prior=0.15, was_tracked=True, min_prior=0.001, max_prior=0.5) is None
    assert moved(subject.pool.draw(0.15, 20_000, rng)[None], few).prior == pytest.approx(0.15, rel=0.3)


def test_empty_intervals_change_nothing(subject):
    rng = np.random.default_rng(10)
    history = np.zeros((7, BINS))
    assert moved(history[:0], subject.reference) is None and moved(history, subject.reference) is None
    history[1], history[4] = (subject.pool.draw(prior, 10_000, rng) for prior in (PRIOR, 0.2))
    assert moved(history, subject.reference) == moved(history[[1, 4]], subject.reference) is not None


def test_folds_on_another_scale_than_the_final_model_are_no_drift():
    rng = np.random.default_rng(12)
    evidence = labelled(rng, 600)
    final_log_odds = logit(evidence.probabilities[:, 1])
    flatter = logit(PRIOR) + (0.5 + 0.02 * evidence.folds) * (final_log_odds - logit(PRIOR))
    evidence = evidence_of(expit(flatter), evidence.labels)
    unknown_scale, known_scale = (
        estimate_prior(fresh(rng, PRIOR / 3, 50_000), ReferenceDistribution.from_out_of_fold(each), current_prior=PRIOR)
        for each in (evidence, structs.replace(evidence, final_scale=measure_final_scale(evidence, final_log_odds)))
    )
    assert not unknown_scale.fits
    assert known_scale.fits and known_scale.low < PRIOR / 3 < known_scale.high < PRIOR / 2


def test_the_negative_classes_are_mixed_as_stated():
    rng = np.random.default_rng(13)
    centres = np.array([[0.0], [1.5], [3.0]])
    training = np.full(3, 1 / 3)
    live = np.array([0.9, 0.08, 0.02])

    def scored(priors, rows):
        labels = rng.choice(3, rows, p=priors)
        return softmax(-np.square(rng.normal(centres[labels]) - centres.T) / 2, axis=1), labels

    evidence = evidence_of(*scored(training, 6000))
    scores = Histogram.from_probabilities(scored(live, 20_000)[0][:, -1])
    unstated, stated = (
        estimate_prior(scores, ReferenceDistribution.from_out_of_fold(evidence, priors=priors), current_prior=0.02)
        for priors in (None, live)
    )
    assert not unstated.fits
    assert stated.fits and stated.low < 0.02 < stated.high and stated.estimate == pytest.approx(0.02, abs=0.005)


def test_rows_of_one_entity_count_as_one(subject):
    evidence = subject.evidence
    rows = np.tile(evidence.rows, 5)
    repeated = structs.replace(evidence_of(evidence.probabilities[rows], evidence.labels[rows]), groups=rows)
    reference = ReferenceDistribution.from_out_of_fold(repeated)
    assert reference.effective_rows == pytest.approx(subject.reference.effective_rows)
    assert reference.design_effect == pytest.approx(5)


def test_a_faint_rise_is_found_once_it_has_lasted(subject):
    rng = np.random.default_rng(14)
    reference = ReferenceDistribution.from_out_of_fold(labelled(rng, 50))
    calm, risen = (1000 * np.array([1 - prior, prior]) @ subject.pool.shares for prior in (PRIOR, 1.5 * PRIOR))
    assert moved(np.array([calm] * 100 + [risen] * 2), reference) is None
    assert moved(np.array([calm] * 100 + [risen] * 12), reference).prior == pytest.approx(1.5 * PRIOR, rel=0.15)


def test_a_model_that_memorises_its_rows_says_nothing_of_its_scale(trained):
    rng = np.random.default_rng(15)
    labels = (np.arange(600) < 60).astype(np.int64)
    frame = pl.DataFrame({"a": rng.normal(labels), "b": rng.normal(size=600), "label": labels})
    forest = train(table_of(frame), TrainingOptions(target="label", strategy="random_forest"))
    assert forest.evidence.final_scale is None
    assert trained.evidence.final_scale.log_odds.shape == trained.evidence.rows.shape


def test_the_final_scale_does_not_hold_the_models_score_of_any_row():
    """Whoever has the model could find a row's features from it."""
    rng = np.random.default_rng(16)
    labels = (np.arange(605) < 60).astype(np.int64)
    values = rng.normal(labels)
    fitted = train(table_of(pl.DataFrame({"a": values, "y": labels})), TrainingOptions(target="y", strategy="logistic"))
    own_scores = positive_log_odds(softmax(Scorer(fitted.model).logits(values[:, None]), axis=1))
    kept = fitted.evidence.final_scale.log_odds
    assert np.abs(kept[:, None] - own_scores).min() > 1e-9
    assert np.quantile(kept, [0.1, 0.5, 0.9]) == pytest.approx(np.quantile(own_scores, [0.1, 0.5, 0.9]), abs=0.05)
