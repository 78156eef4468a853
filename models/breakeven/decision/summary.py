"""A rule in words, for the person who owns it."""

import numpy as np

from breakeven.decision.rule import Chooser
from breakeven.tables.spelling import TRUTH, key_of


def summary_of(chooser: Chooser) -> str:
    """Such as "assumes 1 in 50 is fraud; flags above 1.96%"."""
    rule = chooser.rule
    positive = "positive" if key_of(rule.classes[-1]) in TRUTH else rule.classes[-1]
    prior = rule.priors[-1]
    share = f"1 in {_short(1 / prior, digits=2)}" if prior <= 0.5 else percent(prior)
    threshold = chooser.threshold()
    choice = "takes the action of least expected cost" if threshold is None else f"flags above {percent(threshold)}"
    return f"assumes {share} is {positive}; {choice}"


def percent(share: float) -> str:
    return f"{_short(100 * share)}%"


def _short(number: float, *, digits: int = 3) -> str:
    return np.format_float_positional(number, precision=digits, fractional=False, trim="-")
