"""What a workbook's number formats say about its numbers: that they are codes, durations, shares or money."""

import re
from functools import cache

from breakeven.tables.numbers import unit_of

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')  # text, padding, and a colour, locale or condition
_SPACING = re.compile(r"[_*].")
_LOCALE = re.compile(r"\[\$([^\]-]*)[^\]]*\]")  # [$€-407] shows €, and [$-407] shows nothing
_COLOUR_OR_CONDITION = re.compile(r"\[[^\]]*\]")
_CODE = re.compile(r"[A-Za-z -]*0[0 -]*0")


@cache
def code_template(number_format: str) -> str | None:
    """For a format that pads a whole number with zeros, such as `00000` or `000-00-0000`: that, without its escapes."""
    template = _shown_characters(number_format).strip().lstrip("#").replace("#", "0")  # `#000` and `00#` pad as `000`
    has_only_digits = re.fullmatch("#*0[0# -]*|[0 -]*", _placeholders(number_format)) is not None
    return template if has_only_digits and _CODE.fullmatch(template) else None


def as_code(number: int, template: str) -> str:
    """A number as a `code_template` shows it. Digits that it has no place for go in front, as in Excel."""
    prefix, *gaps = template.split("0")
    digits = str(number).zfill(len(gaps))
    extra = len(digits) - len(gaps)
    return prefix + digits[:extra] + "".join(digit + gap for digit, gap in zip(digits[extra:], gaps, strict=True))


@cache
def is_percentage(number_format: str) -> bool:
    """Whether the format shows a hundred times the number. A percent sign in quotes does not."""
    return "%" in _placeholders(number_format)


@cache
def shows_no_date(number_format: str) -> bool:
    """Whether the format is a clock with no year, such as `h:mm` or `d "days" h:mm`."""
    placeholders = _placeholders(number_format).lower()
    return ":" in placeholders and "y" not in placeholders


@cache
def is_stopwatch(number_format: str) -> bool:
    """Whether the format is minutes and seconds with no hour, which is no time of day."""
    return re.fullmatch(r"mm?:?ss(?:\.0+)?", _placeholders(number_format).lower()) is not None


@cache
def currency_of(number_format: str) -> str | None:
    """The currency's sign or code that the format shows, as a cell of a text file would have it."""
    return unit_of(re.sub("[#0%]", " ", _shown_characters(number_format)))


def is_telling(number_format: str) -> bool:
    """Whether the format changes what a number means, in a way that the number's type does not show."""
    is_code = code_template(number_format) is not None
    has_unit = is_percentage(number_format) or currency_of(number_format) is not None
    return is_code or has_unit or is_stopwatch(number_format)


def _placeholders(number_format: str) -> str:
    """The part of the format for positive numbers, without its literal text."""
    return _LITERAL.sub("", number_format).partition(";")[0]


def _shown_characters(number_format: str) -> str:
    """The part of the format for positive numbers, with its literal text as it is shown."""
    section = _LOCALE.sub(r"\1", number_format.partition(";")[0])
    section = _COLOUR_OR_CONDITION.sub("", _SPACING.sub("", section))
    return section.replace('"', "").replace("\\", "")
