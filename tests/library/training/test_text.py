"""Learning from text, with held-out figures that stay honest and a model that holds no text."""

import gzip
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.quality.product import table_of
from breakeven import BreakevenClassifier
from breakeven._base.serialisation import pack, unpack
from breakeven.errors import InvalidInput
from breakeven.model.encode import encode_dataset
from breakeven.model.form import Model, record_fields
from breakeven.model.scorer import Scorer
from breakeven.model.text import normalise
from breakeven.training.labels import read_labels
from breakeven.training.options import TrainingOptions
from breakeven.training.text.kernels import fit_lanes, sum_by_column, sum_by_row
from breakeven.training.text.ngrams import NgramMatrix
from breakeven.training.train import train
from breakeven.training.validation.near_copies import number_near_copies
from breakeven.training.validation.prepare import prepare_sample
from tests.support.claims import claims, made_up_words, sentences


def fit(frame, **options):
    return train(table_of(frame), TrainingOptions(target="fraud", effort="fast", **options))


def logits_of(model, frame):
    return Scorer(model).logits(encode_dataset(table_of(frame), model.features))


def sample_of(frame, **options):
    table = table_of(frame)
    options = TrainingOptions(target="fraud", **options)
    return prepare_sample(table, read_labels(table, options), options).sample


@pytest.fixture(scope="module")
def fitted():
    return fit(claims())


def test_text_is_learned_and_a_repeating_name_is_a_category_too(fitted):
    assert [(feature.name, feature.type) for feature in fitted.model.features] == [
        ("remarks", "text"),
        ("garage", "category"),
        ("amount", "number"),
        ("garage", "text"),
    ]
    assert [field.type for field in record_fields(fitted.model.features)] == ["text", "text", "number"]
    assert fitted.left_out == {"reference": "identifier"}
    new = claims(seed=1)
    assert roc_auc_score(new["fraud"], logits_of(fitted.model, new)[:, 1]) > 0.88


def test_a_model_holds_no_text_and_no_ngram_of_few_rows(fitted):
    stored = pack(fitted.model)
    document = gzip.decompress(stored).decode()
    assert document.startswith('{"format":3') and "brûlée" not in document.casefold()
    assert np.array_equal(logits_of(unpack(stored, Model), claims(50)), logits_of(fitted.model, claims(50)))

    matrix = NgramMatrix.from_texts([normalise(text) for text in claims()["remarks"]])
    keys, _ = fitted.model.features[0].text.arrays()
    assert np.isin(keys, matrix.keys).all() and np.bincount(matrix.columns).min() == 5


@pytest.mark.parametrize("rows_each", [3, 6])
def test_the_rows_of_one_address_are_held_out_together(rows_each):
    random = np.random.default_rng(0)
    addresses = [f"{word}@example.com" for word in made_up_words(520)]
    people = pl.DataFrame({"email": addresses, "fraud": (random.random(520) < 0.15).astype(int)})
    frame = people[random.permutation(np.repeat(np.arange(520), rows_each))]
    sample = sample_of(frame.with_columns(amount=random.normal(size=len(frame))))
    assert frame.with_columns(group=sample.groups).n_unique(["email", "group"]) == frame["email"].n_unique()
    assert [feature.type for feature in sample.features if feature.name == "email"] == ["text"]


def test_lanes_reach_the_optimum_of_their_own_rows():
    frame = claims(200)
    matrix = NgramMatrix.from_texts([normalise(text) for text in frame["remarks"]])
    is_positive = frame["fraud"].to_numpy() == 1
    random = np.random.default_rng(0)
    row_weights = random.choice([0, 1, 3], (200, 2)).astype(np.float32)
    variances = random.uniform(0, 10, (len(matrix.keys), 2)).astype(np.float32)
    order = np.concatenate([random.permutation(200) for _ in range(30)])
    weights = fit_lanes(matrix.columns, matrix.spans, matrix.scales, is_positive, row_weights, variances, -2.0, order)

    scales = matrix.scales[:, None]
    residuals = row_weights * (
        is_positive[:, None] - expit(sum_by_row(matrix.columns, matrix.spans, weights) * scales - 2)
    )
    gradients = sum_by_column(matrix.columns, matrix.spans, (residuals * scales).astype(np.float32), len(weights))
    assert np.abs(weights).max() > 1 and np.allclose(weights, variances * gradients, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"group": "garage"}, {"time": "day", "outcome_delay_days": 10}])
def test_only_a_folds_training_labels_reach_its_text_scores(options):
    frame = claims(500).with_columns(day=pl.Series([datetime(2020, 1, 1) + timedelta(days=day) for day in range(500)]))
    sample = sample_of(frame, **options)
    fold = sample.folds[-2]
    scores = sample.with_text_from(fold.is_training, fold.is_held_out).rows[fold.is_held_out, 0]

    learner = sample.text_learner
    flipped = replace(learner._labels, codes=np.where(fold.is_training, sample.codes, 1 - sample.codes))
    other = replace(sample, text_learner=replace(learner, _labels=flipped, _scores_by_rows={}))
    assert scores.std() > 0
    assert np.array_equal(scores, other.with_text_from(fold.is_training, fold.is_held_out).rows[fold.is_held_out, 0])


def test_near_copies_with_random_labels_look_like_chance():
    random = np.random.default_rng(0)
    originals = sentences(150, random, words=12)
    remarks = [f"{text} ref {random.integers(10**5)}" for text in originals for _ in range(6)]
    labels = np.repeat(random.random(150) < 0.3, 6).astype(int)
    frame = pl.DataFrame({"remarks": remarks, "amount": random.random(900), "fraud": labels})
    assert len(set(number_near_copies(remarks))) == 150
    assert fit(frame, validation="random").metrics["auc"] < 0.6


def test_stock_phrases_and_short_texts_are_no_copies():
    texts = [f"the payment was declined by the bank, case {case}" for case in range(200)] + ["late", "late"]
    assert np.bincount(number_near_copies(texts)).max() <= 25
    assert len(set(number_near_copies(texts)[-2:])) == 2


def test_text_that_tells_nothing_gets_no_weights_and_changes_nothing():
    frame = claims(600).select("amount", fraud=(pl.col("amount") > 700) | (pl.int_range(600) % 17 == 0))
    with_names = frame.with_columns(name=pl.Series(made_up_words(600)))
    model = fit(with_names).model
    assert model.features[1].text.keys == b""
    assert np.array_equal(logits_of(model, with_names), logits_of(fit(frame).model, frame))


def test_chinese_text_alone_with_three_classes_and_weights():
    random = np.random.default_rng(0)
    labels = random.choice(3, 600, p=[0.7, 0.2, 0.1])
    fillers = ["".join(map(chr, 0x4E00 + random.integers(80, size=12))) for _ in labels]
    texts = [text[:5] + ("谢谢", "退款", "被盗")[label] + text[5:] for text, label in zip(fillers, labels, strict=True)]
    frame = pl.DataFrame({"remarks": texts, "fraud": labels, "weight": random.uniform(1, 3, 600)})
    fitted = fit(frame[:500], weight="weight", positive="2")
    assert len(fitted.model.features) == 3 and "possible_leak" not in [warning.code for warning in fitted.warnings]
    assert np.array_equal(logits_of(fitted.model, frame[500:]).argmax(axis=1), labels[500:])


def test_a_long_column_is_fitted_on_part_of_its_rows_and_scored_on_all(monkeypatch):
    monkeypatch.setattr("breakeven.training.text.learner._MAX_FITTED_CHARACTERS", 1)
    monkeypatch.setattr("breakeven.training.validation.sample._MIN_FITTED_ROWS_PER_CLASS", 150)
    frame = claims().select("remarks", "amount", "fraud")
    scores = sample_of(frame).rows[:, 0]
    assert roc_auc_score(frame["remarks"].str.contains("Brûlée"), scores) > 0.99


def test_a_rule_learner_says_that_it_cannot_use_text():
    fitted = fit(claims(400), strategy="ripper")
    [warning] = [warning for warning in fitted.warnings if warning.parts.get("capability") == "text"]
    assert warning.parts["columns"] == ["remarks", "garage"] and fitted.left_out["remarks"] == "free text"
    with pytest.raises(InvalidInput, match="No column is left") as caught:
        fit(claims(400).select("remarks", "fraud"), strategy="ripper")
    assert "cannot use text" in caught.value.remedy


def test_the_estimator_reads_text():
    frame = claims(500).to_pandas()
    model = BreakevenClassifier(effort="fast").fit(frame[["remarks"]], frame["fraud"])
    burnt, plain = model.predict_proba(frame[["remarks"]][:2].assign(remarks=["voiture BRÛLÉE", "voiture"]))[:, 1]
    assert burnt > 0.5 > plain
