"""Turns text into the float that the kernels read: its score under a linear model of hashed n-grams."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from breakeven._base.arrays import Floats, Ints
from breakeven._base.jit import compile_for_types_of
from breakeven.model.form import TextModel
from breakeven.model.text_kernels import CodePoints, index_keys, score_text, score_texts
from breakeven.tables.missing import MISSING_WORDS
from breakeven.tables.spelling import as_text, key_of

MAX_TEXT_CHARACTERS = 2_000  # a model reads no further
# So much is normalised. It leaves room for decomposed accents and for runs of spaces.
MAX_RAW_CHARACTERS = 8 * MAX_TEXT_CHARACTERS

_BLOCK_TEXTS = 2_000
_DIGEST_BYTES = 6  # which a float holds exactly
# Soft hyphens, zero-width characters and marks of direction.
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufe0f\ufeff]")
_MISSING_WORDS = frozenset(MISSING_WORDS)


class JoinedTexts(NamedTuple):
    """Texts as the kernels take them."""

    texts: CodePoints
    bounds: Ints


def normalise(value: object) -> str:
    """As much of a value's text as a model reads, whatever its case, spacing and Unicode form. "" is no value."""
    text = as_text(value)[:MAX_RAW_CHARACTERS]
    if text.isascii():
        text = text.lower()
    else:
        folded = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).casefold()
        # Turkish has two letters i, each of which shares a case with the Latin one.
        folded = folded.replace("\u0131", "i").replace("i\u0307", "i")
        text = unicodedata.normalize("NFKC", folded)  # folding decomposes some letters
    text = " ".join(text.split())
    return "" if text in _MISSING_WORDS else text[:MAX_TEXT_CHARACTERS]


def digest_text(value: object) -> float:
    """A whole number that tells a text from others, by all of its length. It is NaN for no value."""
    if value is None or not normalise(value):
        return math.nan
    data = key_of(value).encode(errors="surrogatepass")
    return float(int.from_bytes(hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()))


def join_in_blocks(texts: Sequence[str]) -> Iterator[JoinedTexts]:
    """Yields normalised texts for the kernels, so few at a time that they take little memory."""
    for start in range(0, max(len(texts), 1), _BLOCK_TEXTS):
        padded = [f" {text} " for text in texts[start : start + _BLOCK_TEXTS]]
        yield JoinedTexts(_code_points("".join(padded)), np.cumsum([0, *map(len, padded)]))


def _code_points(text: str) -> CodePoints:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


class TextScorer:
    """A `TextModel`, laid out for scoring normalised texts. Safe to share between threads."""

    def __init__(self, model: TextModel) -> None:
        keys, weights = model.arrays()
        self._index = index_keys(keys)
        self._weights = np.append(weights, np.float32(0))
        self._arguments = (*self._index, self._weights)
        self._score_text = compile_for_types_of(score_text, _code_points(" "), *self._arguments)
        self.size_bytes = self._index.keys.nbytes + self._index.starts.nbytes + self._weights.nbytes

    def score(self, text: str) -> float:
        """The score of one text, or NaN if it is empty."""
        if not text:
            return math.nan
        return self._score_text(_code_points(f" {text} "), *self._arguments)

    def scores(self, texts: Sequence[str], *, with_length: bool = True) -> Floats:
        """`score` of each text. Without `with_length`, a text's length counts for nothing."""
        blocks = []
        for block in join_in_blocks(texts):
            scores = score_texts(*block, with_length, self._index, self._weights)
            scores[np.diff(block.bounds) == len("  ")] = np.nan
            blocks.append(scores)
        return np.concatenate(blocks)
