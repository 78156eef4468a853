"""Turns one field's value into the float that the kernels read. Tables and JSON records both come through here."""

import math
import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.model.form import Feature
from breakeven.model.text import TextScorer, digest_text, normalise
from breakeven.tables.dates import read_date
from breakeven.tables.notation import PERCENT, PLAIN, Notation, missing_numbers, missing_times
from breakeven.tables.numbers import MARKS, read_number, unit_of
from breakeven.tables.options import DateOrder
from breakeven.tables.spelling import TRUTH, as_text, key_of

UNSEEN = -1.0  # the code of a category that the feature does not have
_FIRST_HASHED_CODE = -(2**32)  # from here down, those of a hashed feature's other categories

_EPOCH = datetime(1970, 1, 1)
_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")

# These bound the memory that callers can make a reader hold.
_EXTRA_CACHED_SPELLINGS = 256
_CACHED_CHARACTERS_LIMIT = 100


class FeatureReader(dict[Any, float]):
    """Reads one feature's values as floats.

    `reader.read(value)` works a value out. `reader[value]` gives the same, but caches the spellings of known
    categories, so that most values cost one dictionary lookup. `codes` maps each known key to its float, and
    `unseen_codes` are the floats, all negative, that the model takes for an unseen category. A hashed feature has
    none of those: each of its other categories has a negative float of its own.

    The feature's notation holds for every value. `sentinels` are the numbers or times that it takes for missing, and
    a number with no unit may have a magnitude of at most `max_plain`.
    """

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        self.codes = {key: float(position) for position, key in enumerate(feature.categories)}
        if feature.flag:
            self.codes |= self._codes_of_truth_words()
        self.unseen_codes = {UNSEEN}
        self._has_plain_keys = feature.hashed and feature.notation is None
        self._padded_width = _find_padded_width(feature.categories) if feature.hashed else 0
        self._cache_capacity = len(self.codes) + _EXTRA_CACHED_SPELLINGS
        self.text_scorer = None if feature.text is None else TextScorer(feature.text)

        notation = feature.notation or PLAIN
        self._missing_keys = {key_of(word) for word in notation.missing}
        self.sentinels: list[float] = []
        if feature.type == "number":
            self.sentinels = missing_numbers(notation.missing)
            self._missing_keys.update(str(number) for number in self.sentinels if math.isinf(number))
        elif feature.type == "datetime":
            self.sentinels = missing_times(notation.missing, notation.date_order)
        self.max_plain = math.inf if notation.max_fraction is None else notation.max_fraction

    def with_extra_categories(self, categories: Iterable[str]) -> "FeatureReader":
        """A reader that also tells these categories apart, by codes that the model takes for unseen."""
        new_keys = [key for key in categories if key not in self.codes]
        if not new_keys:
            return self
        reader = FeatureReader(self.feature)
        if self.feature.hashed:
            reader.codes |= {key: self.code_of_other(key) for key in new_keys}
            return reader
        reader.codes |= {key: UNSEEN - number for number, key in enumerate(new_keys, start=1)}
        reader.unseen_codes |= {reader.codes[key] for key in new_keys}
        return reader

    def code_of_other(self, key: str) -> float:
        """The float for a category that is not in `codes`. Stored models depend on the hash, which has 48 bits.

        A padded code gets back the zeros that a spreadsheet or pandas took off. It would pass for a new one, of which
        a hashed feature gives no warning.
        """
        if not self.feature.hashed:
            return UNSEEN
        if len(key) < self._padded_width and key.isdecimal():
            key = key.zfill(self._padded_width)
            if key in self.codes:
                return self.codes[key]
        data = key.encode(errors="surrogatepass")
        return float(_FIRST_HASHED_CODE - (zlib.crc32(data) << 16 | zlib.crc32(data[::-1]) >> 16))

    def __missing__(self, value: object) -> float:
        if self.text_scorer is not None:
            if type(value) is str and self.feature.notation is None:  # the usual case needs none of `read`'s checks
                return self.text_scorer.score(normalise(value))
            return self.read(value)
        if self._has_plain_keys and type(value) in (str, int):
            # A hashed feature often has values that are not cached. Plain ones need none of the slow steps of `key_of`.
            text = str(value)
            key = text.strip().lower()
            if key not in self.codes and text.isascii() and ".0" not in key:
                return self.code_of_other(key)
        code = self.read(value)
        is_worth_caching = value is None or (
            code != UNSEEN and len(str(value)) < _CACHED_CHARACTERS_LIMIT and key_of(value) in self.codes
        )
        if is_worth_caching and len(self) < self._cache_capacity:
            self[value] = code
        return code

    def read(self, value: object) -> float:
        """The float for a record's value: NaN for no value, and a negative one for a new category.

        For a value of the wrong kind, or in another unit, it raises ValueError, whose text names what was expected.
        """
        if self.feature.notation is None or value is None:
            return self.read_constant(value)
        if self._missing_keys and isinstance(value, str | int | float):
            key = key_of(value)
            is_category = self.feature.type == "category" and key in self.codes
            if key in self._missing_keys and not is_category:
                return math.nan
        number = self.read_constant(value)
        if number in self.sentinels:
            return math.nan
        if abs(number) > self.max_plain and unit_of(str(value)) is None:
            raise ValueError(expected_number(self.feature))
        return number

    def read_constant(self, value: object) -> float:
        """As `read`, for a value that a policy compares a field with. No word or size makes that missing or wrong."""
        if value is None:
            return math.nan
        if self.feature.type == "category":
            if isinstance(value, list | dict) or (isinstance(value, float) and not math.isfinite(value)):
                raise ValueError("a category, as text or a finite number")
            key = key_of(value)
            code = self.codes.get(key)
            return self.code_of_other(key) if code is None else code
        if self.feature.type == "text":
            if isinstance(value, list | dict) or (isinstance(value, float) and not math.isfinite(value)):
                raise ValueError("text")
            return digest_text(value) if self.text_scorer is None else self.text_scorer.score(normalise(value))
        if self.feature.type == "datetime":
            return _read_seconds(value, (self.feature.notation or PLAIN).date_order)
        if self.feature.flag:
            code = self.codes.get(key_of(value))
            if code is not None:
                return code
        if isinstance(value, str) and self.feature.notation is not None:
            number = _read_written_number(value, self.feature.notation)
        else:
            number = read_plain_number(value)
        if number is None:
            raise ValueError(expected_number(self.feature))
        return number

    def read_texts(self, texts: Sequence[str | None]) -> Floats:
        """For a text feature: `read_constant` of each text."""
        if self.text_scorer is None:
            return np.array([digest_text(text) for text in texts], np.float64)
        return self.text_scorer.scores([normalise(text or "") for text in texts])

    def _codes_of_truth_words(self) -> dict[str, float]:
        """For a flag: the code of every spelling of no and yes."""
        if self.feature.categories:
            no_and_yes = self.feature.categories[:2]
            code_by_truth = {TRUTH[key]: self.codes[key] for key in no_and_yes}
        else:
            code_by_truth = {0: 0.0, 1: 1.0}
        return {word: code_by_truth[truth] for word, truth in TRUTH.items()}


class NumberScreen:
    """Applies the readers' notations to rows whose plain numbers were taken as they came, and not read one by one."""

    def __init__(self, readers: Sequence[FeatureReader]) -> None:
        sentinels = [reader.sentinels for reader in readers]
        # Each of these rows has one sentinel of each reader, or NaN, which equals nothing.
        self._sentinel_rows = [np.array(row) for row in zip_longest(*sentinels, fillvalue=math.nan)]
        self._any_sentinels = frozenset(chain.from_iterable(sentinels))
        self._limits = {
            column: reader.max_plain for column, reader in enumerate(readers) if reader.max_plain < math.inf
        }
        self._limit_row = np.array([reader.max_plain for reader in readers])
        self.is_needed = bool(self._any_sentinels or self._limits)

    def apply(self, rows: Floats, values: Sequence[float | None] = ()) -> bool:
        """Turns each sentinel in `rows` into NaN. Returns False if a value is over its limit, for `read` to judge.

        `values` may give the rows again as a flat list, which for one record is quicker to look at than an array.
        """
        if len(values) == len(self._limit_row) and self._is_ordinary(values):
            return True
        for sentinel_row in self._sentinel_rows:
            rows[rows == sentinel_row] = math.nan
        return not self._limits or not np.count_nonzero(np.abs(rows) > self._limit_row)

    def _is_ordinary(self, record: Sequence[float | None]) -> bool:
        for column, limit in self._limits.items():
            if abs(record[column] or 0.0) > limit:
                return False
        return self._any_sentinels.isdisjoint(record)


def expected_number(feature: Feature) -> str:
    """What a number feature takes, in words."""
    notation = feature.notation or PLAIN
    if notation.unit is None:
        return "a finite number, such as 12.5"
    if notation.unit != PERCENT:
        return f"an amount in {notation.unit}, as in training"
    if notation.max_fraction is None:
        return "a percentage with its sign, as in training, or a fraction"
    return f"a percentage with its sign, as in training, or a fraction of at most {notation.max_fraction:g}"


def _find_padded_width(categories: Sequence[str]) -> int:
    """The one length to which zeros fill all the categories that are whole numbers, or 0 if there is none."""
    numbers = [key for key in categories if key.isdecimal()]
    widths = {len(key) for key in numbers}
    is_padded = len(widths) == 1 and any(key.startswith("0") for key in numbers)
    return widths.pop() if is_padded else 0


def read_plain_number(value: object) -> float | None:
    """A finite number, or one written with no notation. Anything else gives None."""
    # The exact type is tested, because a bool is an int.
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        with suppress(OverflowError):
            number = float(value)  # type: ignore[arg-type]
            if math.isfinite(number):
                return number
    return None


def _read_written_number(text: str, notation: Notation) -> float | None:
    """Reads text in a notation, or else as a plain number. None if it is in another unit, or reads in two ways."""
    plain = read_plain_number(text)
    if plain is not None and notation.decimal != ",":
        return plain
    marks = MARKS if notation.decimal is None else [notation.decimal]
    readings = [read_number(text, mark) for mark in marks]
    numbers = {number for number in readings if number is not None}
    if len(numbers) != 1:
        return plain
    number = numbers.pop()
    return number if number == 0 or unit_of(text) in (None, notation.unit) else None


def _read_seconds(value: object, order: DateOrder | None) -> float:
    """Reads a date or time as seconds since 1970. One without a time zone is in UTC."""
    time = None
    # `fromisoformat` takes any character for the T, and so would misread the 14 digits of a date and time.
    if isinstance(value, str) and not value.strip().replace(".", "").isdecimal():
        try:
            time = datetime.fromisoformat(value.strip())
        except ValueError:
            time = None
    if time is None and isinstance(value, str | int | float):
        time = read_date(as_text(value), order)
    if time is None:
        raise ValueError('a date or time, such as "2026-03-31" or "2026-03-31T14:00:00Z"')
    return (time - _EPOCH).total_seconds() if time.tzinfo is None else time.timestamp()
