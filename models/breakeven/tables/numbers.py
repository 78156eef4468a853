"""Numbers as people write them: either decimal mark, thousands marks, currency and percent signs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.tables.options import DecimalMark

_CURRENCY = r"(?:[A-Z]{1,2}\$|\p{Sc}|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL)\b)"
_UNIT = rf"^[-+(]?\s*{_CURRENCY}|(?:{_CURRENCY}|%)\)?$"
# Other ways to write a negative: (12), 12- and - 12. One of the three groups holds the digits.
_ACCOUNTING_NEGATIVE = r"^(?:\(\s*(.*?)\s*\)|([\d.,]+)-|-\s+(.*))$"
_UNICODE_MINUS = "\u2212"


@dataclass(frozen=True)
class NumberReadings:
    """A text column read with each decimal mark; null where a cell is no finite number under that mark.

    `by_mark` lacks the comma where the point is known to be the mark, and reads every cell. `units` has each cell's
    currency or percent sign, and is None where no cell has one.
    """

    by_mark: dict[DecimalMark, pl.Series]
    units: pl.Series | None = None

    @classmethod
    def of(cls, text: pl.Series, *, point_is_decimal: bool) -> Self:
        plain = finite_or_null(text.cast(pl.Float64, strict=False))
        if point_is_decimal and plain.null_count() == text.null_count():
            return cls({".": plain})
        distinct = text.drop_nulls().unique()
        bare = distinct.str.replace(_CURRENCY, "").str.replace(_UNICODE_MINUS, "-").str.strip_chars()
        bare = bare.str.replace(_ACCOUNTING_NEGATIVE, "-${1}${2}${3}")
        marks: tuple[DecimalMark, ...] = (".", ",")
        by_mark = {mark: text.replace_strict(distinct, _parse(bare, mark), default=None) for mark in marks}
        units = distinct.str.extract(f"({_UNIT})").str.strip_chars("-+() ")
        if units.count() == 0:
            return cls(by_mark)
        return cls(by_mark, text.replace_strict(distinct, units, default=None))

    def readable(self) -> pl.Series:
        """Whether each cell is a number under either mark."""
        if "," not in self.by_mark:
            return self.by_mark["."].is_not_null()
        return self.by_mark["."].is_not_null() | self.by_mark[","].is_not_null()

    def shown_mark(self) -> DecimalMark | None:
        """The mark that reads more cells than the other, if one does."""
        if "," not in self.by_mark:
            has_fractions = (self.by_mark["."] % 1 != 0).any()
            return "." if has_fractions else None
        read_by_point = self.by_mark["."].count()
        read_by_comma = self.by_mark[","].count()
        if read_by_point == read_by_comma:
            return None
        return "." if read_by_point > read_by_comma else ","

    def first_ambiguous_row(self) -> int | None:
        """The first row that is one number under the point and another under the comma, such as 1,234."""
        if "," not in self.by_mark:
            return None
        rows = (self.by_mark["."] != self.by_mark[","]).arg_true()
        return int(rows[0]) if len(rows) else None


def finite_or_null(numbers: pl.Series) -> pl.Series:
    """The numbers, with null for each NaN and infinity."""
    if np.isfinite(numbers.to_numpy()).sum() == numbers.count():
        return numbers
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _parse(text: pl.Series, mark: DecimalMark) -> pl.Series:
    """Reads text that has no currency sign; null where it is no number under this decimal mark."""
    other_mark = "," if mark == "." else "."
    thousands_mark = rf"[{other_mark}\s'\u2019]"
    in_thousands = rf"[1-9][0-9]{{0,2}}(?:{thousands_mark}[0-9]{{3}})+"  # 1,234,567
    in_lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # 12,34,567
    whole_part = rf"{in_thousands}|{in_lakhs}|[0-9]*"
    is_number = text.str.contains(rf"^[-+]?(?:{whole_part})(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+|\s*%)?$")
    # A percentage moves the exponent: dividing by 100 would not give the float that 0.07 gives.
    plain = text.str.replace_all(thousands_mark, "").str.replace(",", ".").str.replace("%", "e-2")
    return finite_or_null(plain.cast(pl.Float64, strict=False)).set(~is_number, None)
