"""From a text to its n-grams, its score and its telling words."""

import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from breakeven.errors import InvalidInput
from breakeven.model.check import check_model
from breakeven.model.form import Feature, Layer, Model, Network, Spline, TextModel
from breakeven.model.text import MAX_TEXT_CHARACTERS, TextScorer, digest_text, join_in_blocks, normalise
from breakeven.model.text_kernels import list_keys
from breakeven.model.text_words import find_telling_words


def keys_of(text):
    [block] = join_in_blocks([normalise(text)])
    return list_keys(*block)[0]


def scorer_of(word, neutral):
    """Gives a weight of 1 to the n-grams that `word` has and `neutral` lacks."""
    keys = np.setdiff1d(keys_of(word), keys_of(neutral))
    return TextScorer(TextModel.from_arrays(keys, np.ones(len(keys))))


def count_ngrams_plainly(text):
    padded = f" {text} "
    runs = {padded[start : start + size] for start in range(len(padded) - 1) for size in range(1, 6)}
    words = re.findall("[a-z0-9é]+", text)
    pairs = set(zip(["", *words], words, strict=False))
    digits = {len(each) for each in re.findall("[0-9]+", text)}
    marks = sum(2 ** (mark / 2) * (1 + 1e-12 * (mark > 0)) <= len(padded) for mark in range(32))
    return len({run for run in runs if " " not in run[1:-1]}) + len(set(words)) + len(pairs) + len(digits) + marks


@settings(max_examples=60)
@given(st.text("ab1 2é.,", min_size=1, max_size=60).map(normalise).filter(bool))
def test_each_ngram_has_one_key_and_a_score_is_their_scaled_sum(text):
    keys = keys_of(text)
    assert len(set(keys)) == len(keys) == count_ngrams_plainly(text)
    known = np.sort(keys[::2])
    weights = np.linspace(-1, 2, len(known), dtype=np.float32)
    scorer = TextScorer(TextModel.from_arrays(known, weights))
    assert scorer.score(text) == pytest.approx(weights.sum(dtype=np.float64) / len(keys) ** 0.5)
    assert scorer.scores(["other", text])[1] == scorer.score(text)


def test_keys_are_those_that_stored_models_hold():
    assert int(keys_of("Win £1000 now, 中奖了!").sum()) == 210036690461


@pytest.mark.parametrize(
    "spellings",
    [
        ["Crème  Brûlée", "CRÈME BRÛLÉE\n", unicodedata.normalize("NFD", "crème brûlée"), "crè\u200bme\u00a0brûlée"],
        ["Straße", "STRASSE", "\uff53\uff54\uff52\uff41\uff53\uff53\uff45"],
        ["\u0130ptal \u0131s\u0131", "iptal ISI"],
        ["\u0390", "\u0390".upper()],
        ["12", 12, 12.0],
        ["", " ", "N/A", "null"],
        ["é" * 3000, unicodedata.normalize("NFD", "é" * MAX_TEXT_CHARACTERS) + " and more"],
    ],
)
def test_spellings_read_alike(spellings):
    assert len({normalise(each) for each in spellings}) == 1


def test_a_digest_tells_texts_apart_beyond_what_is_scored():
    start = "word " * MAX_TEXT_CHARACTERS
    assert digest_text(start + "one") == digest_text(start.upper() + "ONE") != digest_text(start + "two")
    assert np.isfinite(TextScorer(TextModel()).score(normalise("half a pair \ud83d")))


def test_telling_words_are_spelled_as_in_the_text():
    scorer = scorer_of("refund", "please the now")
    assert find_telling_words("Please, REFUND the refund now", scorer, raise_score=True) == ["REFUND"]
    assert find_telling_words("Please, REFUND now", scorer, raise_score=False) == []
    assert find_telling_words("Please" + " " * 5000 + "refund", scorer, raise_score=True) == ["refund"]
    assert find_telling_words("😓💰😋", scorer_of("💰", "😓"), raise_score=True) == ["💰"]
    assert find_telling_words("请尽快退款给我谢谢", scorer_of("退款", "你好"), raise_score=True) == ["退款"]


def text_feature(keys, weights):
    return Feature("x", "text", text=TextModel(np.array(keys, "<u4").tobytes(), np.array(weights, "<f4").tobytes()))


@pytest.mark.parametrize(
    "features",
    [
        [Feature("x", "text")],
        [text_feature([2, 1], [0, 0])],
        [text_feature([1, 2], [0])],
        [text_feature([1], [np.nan])],
        [Feature("x", "number"), text_feature([1], [0])],
        [text_feature([1], [0]), text_feature([1], [0]), Feature("y", "number")],
    ],
)
def test_a_damaged_text_model_is_refused(features):
    layer = Layer(np.ones((1, 1)), np.zeros(1))
    rest = (Spline(0, np.array([0.0, 1.0]), np.ones((1, 3)), 0.0),), (Network(np.zeros(1, np.int64), (layer,)),), layer
    check_model(Model((text_feature([1], [0]),), *rest))
    with pytest.raises(InvalidInput, match="damaged"):
        check_model(Model(tuple(features), *rest))
