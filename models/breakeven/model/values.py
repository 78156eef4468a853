"""One field's value -> the float that the kernels read. Tables and JSON records both come through here."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from breakeven.model.form import Feature
from breakeven.tables.spelling import TRUTH, key_of

UNSEEN = -1.0

_NUMBER = re.compile(r"\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
_SPARE_SPELLINGS = 256


class Reader(dict[Any, float]):
    """Reads one feature's values. As a dict it remembers spellings, so a known one costs one lookup."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        self.codes = {key: float(code) for code, key in enumerate(feature.categories)}
        if feature.flag:
            by_truth = {TRUTH[key]: self.codes[key] for key in feature.categories[:2]} or {0: 0.0, 1: 1.0}
            self.codes |= {word: by_truth[truth] for word, truth in TRUTH.items()}
        self.unseen_codes = {UNSEEN}
        self._room = len(self.codes) + _SPARE_SPELLINGS

    def knowing(self, categories: Iterable[str]) -> "Reader":
        """A reader that also tells these categories apart, by codes that the model takes for unseen."""
        if not (new := [key for key in categories if key not in self.codes]):
            return self
        reader = Reader(self.feature)
        reader.codes |= {key: UNSEEN - number for number, key in enumerate(new, start=1)}
        reader.unseen_codes |= {reader.codes[key] for key in new}
        return reader

    def __missing__(self, value: object) -> float:
        code = self.read(value)
        is_known = value is None or (code != UNSEEN and len(str(value)) < 100 and key_of(value) in self.codes)
        if is_known and len(self) < self._room:
            self[value] = code
        return code

    def read(self, value: object) -> float:
        """NaN for None, and UNSEEN for a new category. Raises ValueError with what was expected."""
        if value is None:
            return math.nan
        if self.feature.type == "category":
            if isinstance(value, list | dict) or (isinstance(value, float) and not math.isfinite(value)):
                raise ValueError("a category, as text or a finite number")
            return self.codes.get(key_of(value), UNSEEN)
        if self.feature.type == "datetime":
            return _seconds(value)
        if self.feature.flag and (code := self.codes.get(key_of(value))) is not None:
            return code
        return _number(value)


def _number(value: object) -> float:
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        with suppress(OverflowError):
            if math.isfinite(number := float(value)):  # type: ignore[arg-type]
                return number
    raise ValueError("a finite number, such as 12.5")


def _seconds(value: object) -> float:
    if isinstance(value, str):
        with suppress(ValueError):
            time = datetime.fromisoformat(value.strip())
            return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    raise ValueError('a date or time, such as "2026-03-31" or "2026-03-31T14:00:00Z"')
