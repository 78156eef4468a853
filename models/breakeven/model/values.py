"""Turns one field's value into the float that the kernels read. Tables and JSON records both come through here."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from breakeven.model.form import Feature
from breakeven.tables.spelling import TRUTH, key_of

UNSEEN = -1.0  # the code of a category that the feature does not have

_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")

# These bound the memory that callers can make a reader hold.
_EXTRA_CACHED_SPELLINGS = 256
_CACHED_CHARACTERS_LIMIT = 100


class FeatureReader(dict[Any, float]):
    """Reads one feature's values as floats.

    `reader.read(value)` works a value out. `reader[value]` gives the same, but caches the spellings of known
    categories, so that most values cost one dictionary lookup. `codes` maps each known key to its float, and
    `unseen_codes` are the floats, all negative, that the model takes for an unseen category.
    """

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        self.codes = {key: float(position) for position, key in enumerate(feature.categories)}
        if feature.flag:
            self.codes |= self._codes_of_truth_words()
        self.unseen_codes = {UNSEEN}
        self._cache_capacity = len(self.codes) + _EXTRA_CACHED_SPELLINGS

    def with_extra_categories(self, categories: Iterable[str]) -> "FeatureReader":
        """A reader that also tells these categories apart, by codes that the model takes for unseen."""
        new_keys = [key for key in categories if key not in self.codes]
        if not new_keys:
            return self
        reader = FeatureReader(self.feature)
        reader.codes |= {key: UNSEEN - number for number, key in enumerate(new_keys, start=1)}
        reader.unseen_codes |= {reader.codes[key] for key in new_keys}
        return reader

    def __missing__(self, value: object) -> float:
        code = self.read(value)
        is_worth_caching = value is None or (
            code != UNSEEN and len(str(value)) < _CACHED_CHARACTERS_LIMIT and key_of(value) in self.codes
        )
        if is_worth_caching and len(self) < self._cache_capacity:
            self[value] = code
        return code

    def read(self, value: object) -> float:
        """The float for a value: NaN for None, and UNSEEN for a new category.

        For a value of the wrong kind it raises ValueError, whose text names what was expected.
        """
        if value is None:
            return math.nan
        if self.feature.type == "category":
            if isinstance(value, list | dict) or (isinstance(value, float) and not math.isfinite(value)):
                raise ValueError("a category, as text or a finite number")
            return self.codes.get(key_of(value), UNSEEN)
        if self.feature.type == "datetime":
            return _read_seconds(value)
        if self.feature.flag:
            code = self.codes.get(key_of(value))
            if code is not None:
                return code
        return _read_number(value)

    def _codes_of_truth_words(self) -> dict[str, float]:
        """For a flag: the code of every spelling of no and yes."""
        if self.feature.categories:
            no_and_yes = self.feature.categories[:2]
            code_by_truth = {TRUTH[key]: self.codes[key] for key in no_and_yes}
        else:
            code_by_truth = {0: 0.0, 1: 1.0}
        return {word: code_by_truth[truth] for word, truth in TRUTH.items()}


def _read_number(value: object) -> float:
    # The exact type is tested, because a bool is an int.
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        with suppress(OverflowError):
            number = float(value)  # type: ignore[arg-type]
            if math.isfinite(number):
                return number
    raise ValueError("a finite number, such as 12.5")


def _read_seconds(value: object) -> float:
    """Reads an ISO 8601 date or time as seconds since 1970. One without a time zone is in UTC."""
    if isinstance(value, str):
        with suppress(ValueError):
            time = datetime.fromisoformat(value.strip())
            if time.tzinfo is None:
                time = time.replace(tzinfo=UTC)
            return time.timestamp()
    raise ValueError('a date or time, such as "2026-03-31" or "2026-03-31T14:00:00Z"')
