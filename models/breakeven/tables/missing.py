"""The words that stand for no value."""

from __future__ import annotations

import re
from collections.abc import Iterable

from breakeven._base.lazy_imports import pl
from breakeven.tables.spelling import key_of

MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?")
NO_NUMBER_WORDS = (*MISSING_WORDS, "none", ".")  # among numbers or times; SAS and Stata write the dot

_COUNTRY_CODE = "^[A-Z]{2}$"
_SALES_REGION = (
    "(?i)^(?:emea|emeia|apac|apj|apjc|japac|latam|lac|anz|mea|mena|eu|dach|amer|row|intl|international|"
    "europe|asia|africa|oceania)$"
)
_WHOLE_NUMBER = re.compile(r"-?[0-9]+")


def words_to_null(text: pl.Series, words: Iterable[str]) -> pl.Series:
    """`text`, with null for each cell that is one of `words` in any case. -999.0 is the word -999."""
    alternatives = set()
    for word in words:
        key = key_of(word)
        decimals = r"(?:\.0+)?" if _WHOLE_NUMBER.fullmatch(key) else ""
        alternatives.add(pl.escape_regex(key) + decimals)
        alternatives.add(pl.escape_regex(word.strip()))  # a key may have other letters, such as ss for ß
    is_word = text.str.contains(f"(?i)^(?:{'|'.join(sorted(alternatives))})$")
    return text.set(is_word.fill_null(False), None) if is_word.any() else text


def is_na_a_code(other_values: pl.Series) -> bool:
    """Whether `NA` beside these distinct values is Namibia or North America, and so no word for no value."""
    if other_values.is_empty():
        return False
    return other_values.str.contains(_COUNTRY_CODE).all() or other_values.str.contains(_SALES_REGION).any()
