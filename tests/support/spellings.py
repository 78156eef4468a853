"""Random tables, each both clean and in a random spelling."""

from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import polars as pl

_DATE_FORMATS = {
    "%Y-%m-%d": None,
    "%d/%m/%Y": "dmy",
    "%m/%d/%y": "mdy",
    "%d.%m.%Y": "dmy",
    "%m.%d.%Y": "mdy",
    "%d%b%Y": None,
    "%B %d, %Y": None,
    "%Y%m%d": None,
}
_MONEY_FORMATS = ["{}", "€{}", "{} zł", "USD {}", "R$ {}"]
_USUAL_WORDS = [None, "NA", "?", "null"]
_STATED_WORDS = ["-999", "tbd", "k.A."]


class SpelledTable(NamedTuple):
    """`cells` are the values of `clean` as text. `options` are the `ReadOptions` that their file needs at upload."""

    clean: pl.DataFrame
    cells: pl.DataFrame
    delimiter: str
    options: dict

    def text(self, rows=slice(None)):
        return self.cells[rows].write_csv(separator=self.delimiter)

    def query(self):
        """`options`, for the route that uploads."""
        return self.options | {"types": [f"{name}:{kind}" for name, kind in self.options["types"].items()]}


def spelled_table(random, *, rows):
    """Its first rows could each be read in two ways, if they stood alone."""

    def pick(choices):
        return choices[random.integers(len(choices))]

    mark = pick(".,")
    date_format = pick(list(_DATE_FORMATS))
    money_format = pick(_MONEY_FORMATS)
    negative_format = pick(["-{}", "({})"])
    word = pick(_USUAL_WORDS + _STATED_WORDS)

    def number(value, decimals, template="{}"):
        digits = f"{abs(value):,.{decimals}f}"
        if mark == ",":
            digits = digits.translate(str.maketrans(".,", ",."))
        text = template.format(digits)
        return negative_format.format(text) if value < 0 else text

    days = [date(2026, 1, 1) + timedelta(int(day)) for day in [33, 62, 95, *random.integers(365, size=rows - 3)]]
    amounts = [1100, 2250, 4125, *random.integers(-2000, 30_000, rows - 3).tolist()]
    amounts = [amount for amount in amounts if amount != -999] + [5] * amounts.count(-999)
    rates = [Decimal(int(points)) / 100 for points in random.integers(1, 3000, rows)]
    branches = random.integers(1, 5, rows).tolist()
    regions = ["NA", "EMEA", "APAC", *random.choice(["NA", "EMEA", "APAC"], rows - 3).tolist()]
    clean = {
        "amount": [float(amount) for amount in amounts],
        "rate": [float(rate / 100) for rate in rates],
        "day": [day.isoformat() for day in days],
        "branch": branches,
    }
    cells = {
        "amount": [number(amount, 0, money_format) for amount in amounts],
        "rate": [number(rate, 2, "{}%") for rate in rates],
        "day": [day.strftime(date_format) for day in days],
        "branch": [str(branch) for branch in branches],
    }
    for name in clean:
        for row in random.choice(range(3, rows), rows // 6):
            clean[name][row] = None
            cells[name][row] = word

    options = {"types": {"branch": "category"}, "decimal": mark}
    if date_format == "%Y%m%d":
        options["types"]["day"] = "datetime"
    if _DATE_FORMATS[date_format]:
        options["date_order"] = _DATE_FORMATS[date_format]
    if word in _STATED_WORDS:
        options["missing"] = (word,)
    return SpelledTable(
        pl.DataFrame(clean | {"region": regions}), pl.DataFrame(cells | {"region": regions}), pick(",;\t"), options
    )


def written_loans(rows, *, seed):
    """Loans, clean and as a German sheet writes them, with -999 for no score. The first row is ambiguous alone."""
    random = np.random.default_rng(seed)
    has_bureau = random.random(rows) > 0.2
    bureau = random.integers(400, 800, rows)
    points = random.integers(100, 2500, rows)
    amounts = [1100, *random.integers(100, 9000, rows - 1).tolist()]
    days = [date(2026, 1, 1) + timedelta(int(day)) for day in [33, *random.integers(365, size=rows - 1)]]
    logits = np.where(has_bureau, (450 - bureau) / 80, 0.5) + points / 2000 - 1
    defaulted = (random.random(rows) < 1 / (1 + np.exp(-logits))).astype(int)
    clean = {
        "bureau": pl.Series(np.where(has_bureau, bureau, np.nan), nan_to_null=True),
        "rate": [float(f"{each}e-4") for each in points],
        "day": [day.isoformat() for day in days],
        "amount": amounts,
    }
    cells = {
        "bureau": np.where(has_bureau, bureau, -999).astype(str),
        "rate": [f"{each // 100},{each % 100:02}%" for each in points],
        "day": [day.strftime("%d/%m/%Y") for day in days],
        "amount": [f"{amount:,} €".replace(",", ".") for amount in amounts],
    }
    return pl.DataFrame(clean | {"defaulted": defaulted}), pl.DataFrame(cells | {"defaulted": defaulted})
