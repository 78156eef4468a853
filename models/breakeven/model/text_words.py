"""Finds the words of a record's own text that moved its score. A model has only hashes, and so could name none."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.text import MAX_RAW_CHARACTERS, MAX_TEXT_CHARACTERS, TextScorer, normalise
from breakeven.tables.spelling import as_text

_MAX_WORDS = 5
_MAX_WORD_CHARACTERS = 40
MAX_WORDS_BYTES = _MAX_WORDS * (4 * _MAX_WORD_CHARACTERS + 3)  # of one text, in JSON

# A word is named only if it weighs at least this share of what the first does.
_MIN_SHARE_OF_FIRST = 0.25
# In a script with no spaces, any run of so many characters may be a word.
_UNSPACED_LENGTHS = (2, 3, 4, 5)
_WIDENED_PAIRS = 4 * _MAX_WORDS
_UNSPACED_SCRIPTS = (
    range(0x0E00, 0x10A0),  # Thai, Lao, Tibetan and Burmese
    range(0x1780, 0x1800),  # Khmer
    range(0x3040, 0xA000),  # kana and Han
)


class _Span(NamedTuple):
    start: int
    stop: int


def find_telling_words(value: object, scorer: TextScorer, *, raise_score: bool) -> list[str]:
    """The words that most raise a text's score, or most lower it, strongest first and spelled as in the text."""
    singly_spaced = " ".join(as_text(value)[:MAX_RAW_CHARACTERS].split())
    text = unicodedata.normalize("NFC", singly_spaced)[:MAX_TEXT_CHARACTERS]

    def weigh(spans: Sequence[_Span]) -> Floats:
        scores = scorer.scores([normalise(text[start:stop]) for start, stop in spans], with_length=False)
        return np.nan_to_num(scores if raise_score else -scores)

    spans = list(_find_candidates(text, weigh))
    strengths = weigh(spans)

    words: dict[str, str] = {}
    is_taken = np.zeros(len(text), np.bool_)
    least_strength = max(_MIN_SHARE_OF_FIRST * strengths.max(initial=0), 0)
    for index in np.argsort(-strengths, kind="stable"):
        if strengths[index] <= least_strength or len(words) == _MAX_WORDS:
            break
        start, stop = spans[index]
        if not is_taken[start:stop].any():
            is_taken[start:stop] = True
            words.setdefault(normalise(text[start:stop]), text[start:stop][:_MAX_WORD_CHARACTERS])
    return list(words.values())


def _find_candidates(text: str, weigh: Callable[[Sequence[_Span]], Floats]) -> Iterator[_Span]:
    """Each word and symbol; and where there are no spaces, the runs around the pairs of characters that weigh most."""
    pairs = []
    runs = []  # the one that each pair is in
    start = 0
    for kind, characters in groupby(text, _kind_of):
        stop = start + len(list(characters))
        if kind == "unspaced" and stop - start > 1:
            pairs += [_Span(first, first + 2) for first in range(start, stop - 1)]
            runs += [_Span(start, stop)] * (stop - start - 1)
        elif kind == "symbol":
            yield from (_Span(first, first + 1) for first in range(start, stop))
        elif kind != "gap":
            yield _Span(start, stop)
        start = stop
    if not pairs:
        return
    for index in np.argsort(-weigh(pairs), kind="stable")[:_WIDENED_PAIRS].tolist():
        pair, run = pairs[index], runs[index]
        for length in _UNSPACED_LENGTHS:
            firsts = range(max(run.start, pair.stop - length), min(pair.start, run.stop - length) + 1)
            yield from (_Span(first, first + length) for first in firsts)


def _kind_of(character: str) -> Literal["word", "unspaced", "symbol", "gap"]:
    category = unicodedata.category(character)
    if category in ("Sc", "So"):  # currencies and emoji
        return "symbol"
    if category[0] not in "LMN":
        return "gap"
    if not character.isascii() and any(ord(character) in script for script in _UNSPACED_SCRIPTS):
        return "unspaced"
    return "word"
