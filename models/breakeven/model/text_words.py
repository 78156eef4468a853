"""Finds the words of a record's own text that moved its score. A model has only hashes, and so could name none."""

import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from breakeven.model.text import MAX_TEXT_CHARACTERS, TextScorer, normalise
from breakeven.tables.spelling import as_text

_MAX_WORDS = 5
_MAX_WORD_CHARACTERS = 40
MAX_WORDS_BYTES = _MAX_WORDS * (4 * _MAX_WORD_CHARACTERS + 3)  # of one text, in JSON

# A word is named only if it weighs at least this share of what the first does.
_MIN_SHARE_OF_FIRST = 0.25
# In a script with no spaces, any run of so many characters may be a word.
_UNSPACED_LENGTHS = (2, 3, 4, 5)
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
    if value is None:
        return []
    text = unicodedata.normalize("NFC", as_text(value)[: 2 * MAX_TEXT_CHARACTERS])[:MAX_TEXT_CHARACTERS]
    spans = list(_find_candidates(text))
    keys = [normalise(text[span.start : span.stop]) for span in spans]
    strengths = np.nan_to_num(scorer.scores(keys, with_length=False)) * (1 if raise_score else -1)

    words: dict[str, str] = {}
    is_taken = np.zeros(len(text), np.bool_)
    least_strength = max(_MIN_SHARE_OF_FIRST * strengths.max(initial=0), 0)
    for index in np.argsort(-strengths, kind="stable"):
        if strengths[index] <= least_strength or len(words) == _MAX_WORDS:
            break
        start, stop = spans[index]
        if not is_taken[start:stop].any():
            is_taken[start:stop] = True
            words.setdefault(keys[index], text[start:stop][:_MAX_WORD_CHARACTERS])
    return list(words.values())


def _find_candidates(text: str) -> Iterator[_Span]:
    start = 0
    for kind, characters in groupby(text, _kind_of):
        stop = start + len(list(characters))
        if kind == "unspaced" and stop - start > min(_UNSPACED_LENGTHS):
            for length in _UNSPACED_LENGTHS:
                yield from (_Span(first, first + length) for first in range(start, stop - length + 1))
        elif kind != "gap":
            yield _Span(start, stop)
        start = stop


def _kind_of(character: str) -> Literal["word", "unspaced", "symbol", "gap"]:
    category = unicodedata.category(character)
    if category in ("Sc", "So"):  # currencies and emoji
        return "symbol"
    if category[0] not in "LMN":
        return "gap"
    if not character.isascii() and any(ord(character) in script for script in _UNSPACED_SCRIPTS):
        return "unspaced"
    return "word"
