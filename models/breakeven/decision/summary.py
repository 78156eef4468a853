"""A rule in words, for the person who owns it."""

import numpy as np

from breakeven.decision.chooser import Chooser
from breakeven.decision.costs import PASS_AND_FLAG
from breakeven.decision.regions import Band, bands_of
from breakeven.tables.spelling import TRUTH, key_of


def summary_of(chooser: Chooser) -> str:
    """Such as "assumes 1 in 50 is fraud; flags above 1.96%"."""
    rule = chooser.rule
    positive = "positive" if key_of(rule.classes[-1]) in TRUTH else rule.classes[-1]
    prior = rule.priors[-1]
    share = f"1 in {_short(1 / prior, digits=2 if prior > 0.01 else 3)}" if prior <= 0.5 else percent(prior)
    assumed = f"assumes {share} is {positive}" + (
        f", unless {rule.segments.by} says otherwise" if rule.segments else ""
    )
    bands = bands_of(chooser)
    if bands is None:
        return f"{assumed}; takes the cheapest of {', '.join(rule.costs.actions)} for each record"
    if tuple(band.action for band in bands) == PASS_AND_FLAG:
        return f"{assumed}; flags above {percent(bands[1].low)}"
    return f"{assumed}; {', '.join(map(_band, bands))}"


def percent(share: float) -> str:
    return f"{_short(100 * share)}%"


def _band(band: Band) -> str:
    if band.low == 0:
        return f"always {band.action}" if band.high == 1 else f"{band.action} up to {percent(band.high)}"
    return f"{band.action} above {percent(band.low)}"


def _short(number: float, *, digits: int = 3) -> str:
    return np.format_float_positional(number, precision=digits, fractional=False, trim="-")
