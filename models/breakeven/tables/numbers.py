"""Numbers as people write them: either decimal mark, thousands marks, currency and percent signs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.tables.options import Decimal

_CURRENCY = r"(?:[A-Z]{1,2}\$|\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL)\b)"
_UNIT = rf"^[-+(]?\s*{_CURRENCY}|(?:{_CURRENCY}|%)\)?$"


@dataclass(frozen=True)
class Readings:
    """A text column read with each decimal mark; null where a cell is no finite number under that mark."""

    by_mark: dict[Decimal, pl.Series]
    units: pl.Series | None = None

    @classmethod
    def of(cls, text: pl.Series, *, point_is_decimal: bool) -> Self:
        plain = finite(text.cast(pl.Float64, strict=False))
        if point_is_decimal and plain.null_count() == text.null_count():
            return cls({".": plain})
        distinct = text.drop_nulls().unique()
        units = distinct.str.extract(f"({_UNIT})").str.strip_chars("-+() ")
        bare = distinct.str.replace(_CURRENCY, "").str.replace("\u2212", "-").str.strip_chars()
        bare = bare.str.replace(r"^(?:\(\s*(.*?)\s*\)|([\d.,]+)-|-\s+(.*))$", "-${1}${2}${3}")
        marks: tuple[Decimal, ...] = (".", ",")
        return cls(
            {mark: text.replace_strict(distinct, _read(bare, mark), default=None) for mark in marks},
            text.replace_strict(distinct, units, default=None) if units.count() else None,
        )

    def readable(self) -> pl.Series:
        return self.by_mark["."].is_not_null() | self.by_mark.get(",", self.by_mark["."]).is_not_null()

    def shown_mark(self) -> Decimal | None:
        """The mark that reads more cells than the other, if one does."""
        if "," not in self.by_mark:
            return "." if (self.by_mark["."] % 1 != 0).any() else None
        point, comma = self.by_mark["."].count(), self.by_mark[","].count()
        return None if point == comma else "." if point > comma else ","

    def first_ambiguous(self) -> int | None:
        rows = (self.by_mark["."] != self.by_mark.get(",", self.by_mark["."])).arg_true()
        return int(rows[0]) if len(rows) else None


def finite(numbers: pl.Series) -> pl.Series:
    if np.isfinite(numbers.to_numpy()).sum() == numbers.count():
        return numbers
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _read(bare: pl.Series, mark: Decimal) -> pl.Series:
    group = "[" + ("," if mark == "." else ".") + r"\s'\u2019]"
    whole = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}|[0-9]*"
    fits = bare.str.contains(rf"^[-+]?(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+|\s*%)?$")
    # A percentage moves the exponent: dividing by 100 would not give the float that 0.07 gives.
    plain = bare.str.replace_all(group, "").str.replace(",", ".").str.replace("%", "e-2")
    return finite(plain.cast(pl.Float64, strict=False)).set(~fits, None)
