"""Puts a compiled policy in words, for the person who owns it."""

import numpy as np

from breakeven.decision.chooser import Chooser
from breakeven.decision.compiled_policy import CompiledPolicy
from breakeven.decision.costs import PASS_AND_FLAG
from breakeven.decision.regions import ActionBand, bands_of
from breakeven.tables.spelling import TRUTH, key_of


def summarise_policy(chooser: Chooser) -> str:
    """One line on what a policy assumes and does, such as "assumes 1 in 50 is fraud; flags above 1.96%"."""
    return f"{_describe_prior(chooser.compiled_policy)}; {_describe_actions(chooser)}"


def _describe_prior(policy: CompiledPolicy) -> str:
    positive_class = policy.classes[-1]
    if key_of(positive_class) in TRUTH:  # "1 in 50 is yes" would read badly
        positive_class = "positive"

    prior = policy.priors[-1]
    if prior <= 0.5:
        digits = 2 if prior > 0.01 else 3  # enough for a whole number below 1,000
        share = f"1 in {_format_rounded(1 / prior, digits=digits)}"
    else:
        share = _format_percent(prior)

    text = f"assumes {share} is {positive_class}"
    if policy.segments is not None:
        text += f", unless {policy.segments.by} says otherwise"
    return text


def _describe_actions(chooser: Chooser) -> str:
    bands = bands_of(chooser)
    if bands is None:
        return f"takes the cheapest of {', '.join(chooser.compiled_policy.costs.actions)} for each record"
    if tuple(band.action for band in bands) == PASS_AND_FLAG:
        _, flag_band = bands
        return f"flags above {_format_percent(flag_band.low)}"
    return ", ".join(_describe_band(band) for band in bands)


def _describe_band(band: ActionBand) -> str:
    if band.low == 0 and band.high == 1:
        return f"always {band.action}"
    if band.low == 0:
        return f"{band.action} up to {_format_percent(band.high)}"
    return f"{band.action} above {_format_percent(band.low)}"


def _format_percent(share: float) -> str:
    return f"{_format_rounded(100 * share, digits=3)}%"


def _format_rounded(number: float, *, digits: int) -> str:
    """Writes a number to that many significant digits, with no exponent and no trailing zeros."""
    return np.format_float_positional(number, precision=digits, fractional=False, trim="-")
