"""Numbers as people write them: either decimal mark, thousands marks, currency and percent signs.

`NumberReadings` reads a column with polars, and `read_number` one value without it. They share their patterns.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

import numpy as np

from breakeven._base.lazy_imports import pl
from breakeven.tables.options import DecimalMark

MARKS: tuple[DecimalMark, ...] = (".", ",")

# Unicode's category of currency symbols, for which `re` has no name.
_CURRENCY_SIGN = (
    "[$\u00a2-\u00a5\u058f\u060b\u07fe\u07ff\u09f2\u09f3\u09fb\u0af1\u0bf9\u0e3f\u17db\u20a0-\u20c1\ua838\ufdfc"
    "\ufe69\uff04\uffe0\uffe1\uffe5\uffe6\U00011fdd-\U00011fe0\U0001e2ff\U0001ecb0]"
)
_CURRENCY_CODE = (
    "USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL|"
    "CNY|CZK|HUF|RON|BGN|RUB|UAH|TRY|ZAR|MXN|NZD|SGD|HKD|KRW|ILS|AED|"
    "THB|IDR|MYR|PHP|VND|TWD|PKR|BDT|SAR|QAR|KWD|EGP|MAD|NGN|KES|GHS|ARS|CLP|COP|PEN|ISK|RSD|KZT"
)
_CURRENCY_WORD = "zł|Kč|Ft|kr|Fr|Rs|Rp|TL|lei|лв|грн|руб|円|元|원"  # noqa: RUF001
_CURRENCY = rf"(?:[A-Z]{{1,2}}\$|{_CURRENCY_SIGN}|(?:{_CURRENCY_CODE})\b|(?:{_CURRENCY_WORD})\b\.?)"
_UNIT = f"({_CURRENCY}|%)"
_UNITS_BY_OTHER_NAME = {
    "EUR": "€",
    "USD": "$",
    "US$": "$",
    "GBP": "£",
    "JPY": "¥",
    "円": "¥",
    "\uffe5": "¥",
    "INR": "₹",
    "PLN": "zł",
    "CZK": "Kč",
    "HUF": "Ft",
    "BRL": "R$",
    "TL": "₺",
    "TRY": "₺",
}
_CURRENCY_AMONG_DIGITS = rf"[0-9]\s*{_CURRENCY}\s*[0-9]"  # 1€50 is not 150
# Other ways to write a negative: (12), 12- and - 12. One of the three groups holds the digits.
_ACCOUNTING_NEGATIVE = r"^(?:\(\s*(.*?)\s*\)|([\d.,]+)-|-\s+(.*))$"
_UNICODE_MINUS = "\u2212"
_THOUSANDS_MARKS: dict[DecimalMark, str] = {".": "[,\\s'\u2019]", ",": "[.\\s'\u2019]"}  # by the decimal mark


def _number_pattern(mark: DecimalMark) -> str:
    """Matches a number under this decimal mark, once it has lost its currency."""
    in_thousands = rf"[1-9][0-9]{{0,2}}(?:{_THOUSANDS_MARKS[mark]}[0-9]{{3}})+"  # 1,234,567
    in_lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # 12,34,567
    return rf"^[-+]?(?:{in_thousands}|{in_lakhs}|[0-9]*)(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+|\s*%)?$"


_NUMBERS = {mark: _number_pattern(mark) for mark in MARKS}
_MAX_NUMBER_LENGTH = 100  # of one value: `re` backtracks, so longer text could take it long


def read_number(text: str, mark: DecimalMark) -> float | None:
    """One value under this decimal mark; None if it is no finite number."""
    if len(text) > _MAX_NUMBER_LENGTH or re.search(_CURRENCY_AMONG_DIGITS, text):
        return None
    bare = re.sub(_CURRENCY, "", text.strip(), count=1).replace(_UNICODE_MINUS, "-", 1).strip()
    bare = re.sub(_ACCOUNTING_NEGATIVE, r"-\1\2\3", bare)
    if not re.match(_NUMBERS[mark], bare):
        return None
    try:
        number = float(re.sub(_THOUSANDS_MARKS[mark], "", bare).replace(",", ".").replace("%", "e-2"))
    except ValueError:  # the pattern also matches a sign or a mark with no digits
        return None
    return number if math.isfinite(number) else None


def unit_of(text: str) -> str | None:
    """The currency or percent sign of one number, if it has one."""
    found = re.search(_UNIT, text)
    if found is None:
        return None
    unit = found[0].strip(".")
    return _UNITS_BY_OTHER_NAME.get(unit, unit)


@dataclass(frozen=True)
class NumberReadings:
    """A text column read with each decimal mark; null where a cell is no finite number under that mark.

    `by_mark` lacks the comma where the point is known to be the mark, and reads every cell. `units` has each cell's
    currency or percent sign, and is None where no cell has one. `is_plain` says that JSON would take every cell.
    """

    by_mark: dict[DecimalMark, pl.Series]
    units: pl.Series | None = None
    is_plain: bool = True

    @classmethod
    def of(cls, text: pl.Series, *, point_is_decimal: bool) -> Self:
        plain = finite_or_null(text.cast(pl.Float64, strict=False))
        is_plain = plain.null_count() == text.null_count()
        if point_is_decimal and is_plain:
            return cls({".": plain})
        distinct = text.drop_nulls().unique()
        units = distinct.str.extract(_UNIT).str.strip_chars(".").replace(_UNITS_BY_OTHER_NAME)
        bare = distinct
        if units.count():
            bare = distinct.set(distinct.str.contains(_CURRENCY_AMONG_DIGITS), "").str.replace(_CURRENCY, "")
        bare = bare.str.replace(_UNICODE_MINUS, "-").str.strip_chars()
        bare = bare.str.replace(_ACCOUNTING_NEGATIVE, "-${1}${2}${3}")
        by_mark = {mark: text.replace_strict(distinct, _parse(bare, mark), default=None) for mark in MARKS}
        if units.count() == 0:
            return cls(by_mark, is_plain=is_plain)
        return cls(by_mark, text.replace_strict(distinct, units, default=None), is_plain=is_plain)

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


def as_percentages(fractions: pl.Series) -> pl.Series:
    """Fractions as percentages that read back exactly, which multiplying floats by 100 would not give."""
    distinct = fractions.drop_nulls().unique()
    percentages = [f"{Decimal(repr(fraction)).scaleb(2):f}%" for fraction in distinct]
    return fractions.replace_strict(distinct, percentages, default=None, return_dtype=pl.String)


def finite_or_null(numbers: pl.Series) -> pl.Series:
    """The numbers, with null for each NaN and infinity."""
    if np.isfinite(numbers.to_numpy()).sum() == numbers.count():
        return numbers
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _parse(text: pl.Series, mark: DecimalMark) -> pl.Series:
    """Reads text that has no currency sign; null where it is no number under this decimal mark."""
    is_number = text.str.contains(_NUMBERS[mark])
    # A percentage moves the exponent: dividing by 100 would not give the float that 0.07 gives.
    plain = text.str.replace_all(_THOUSANDS_MARKS[mark], "").str.replace(",", ".").str.replace("%", "e-2")
    return finite_or_null(plain.cast(pl.Float64, strict=False)).set(~is_number, None)
