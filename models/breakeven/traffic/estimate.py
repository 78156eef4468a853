"""The prior of unlabelled records, from their scores."""

import math
from dataclasses import dataclass

import numpy as np

from breakeven.traffic.fit import LOG_ODDS, PRIORS, Fit
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import Reference

FITS_ABOVE = 0.005  # strict, as the refit now and then strays further than its folds did
INTERVAL_ERRORS = 1.96

_USABLE_SPAN = 10.0  # of the interval's odds
# How likely it is, beforehand, that the prior is where it was thought to be, at each relative standard error.
# A false move costs little where the estimate is sharp, so there it is resisted less.
_RELATIVE_ERRORS, _UNCHANGED = (0.2, 0.7), (0.3, 0.8)
_USUAL_STEP = 1.5  # in log-odds, when the prior has moved
_STAKE_POWER = 0.3
_AGREEMENT_ERRORS = 0.5
_DOUBTFUL, _PLAIN = 2.5, 4.0  # a shift, in standard errors


@dataclass(frozen=True, kw_only=True)
class PriorEstimate:
    """`estimate` is the share of the positive class, and `low` and `high` are its 95% interval.

    Where the scores show a plain shift the estimate is the most likely share, which may be 0 or 1; where they do not,
    it is drawn towards the training prior. `fits` is false when no change of prior explains the scores.
    `suggested_prior` is the one to decide by: never 0 or 1, and as near to today's prior as the doubt warrants.
    """

    estimate: float
    low: float
    high: float
    suggested_prior: float
    records: int
    fits: bool
    warnings: list[str]


def estimate_prior(scores: Histogram, reference: Reference, *, today: float) -> PriorEstimate:
    """`scores` are uncorrected, and not empty."""
    fit, likeliest = Fit(scores, reference), most_likely_prior(scores, reference.prior)
    fits, (low, high) = fit.chance > FITS_ABOVE, fit.interval(INTERVAL_ERRORS)
    if fits:
        # The likelihood takes the calibration on trust, so the held-out labels get a say.
        likeliest = float(np.clip(likeliest, *fit.interval(_AGREEMENT_ERRORS)))
    doubt = float(np.interp(abs(fit.errors_at(reference.prior)), (_DOUBTFUL, _PLAIN), (1, 0)))
    estimate = likeliest + doubt * (suggested_prior(fit, reference.prior) - likeliest)
    low, high = min(low, estimate), max(high, estimate)
    return PriorEstimate(
        estimate=estimate,
        low=low,
        high=high,
        suggested_prior=suggested_prior(fit, today) if fits else today,
        records=round(scores.total),
        fits=fits,
        warnings=_warnings(scores, reference, fits=fits, likeliest=likeliest, interval=(low, high)),
    )


def most_likely_prior(scores: Histogram, reference_prior: float) -> float:
    """The likelihood is concave, so its slope is bracketed. EM's usual stop ends far short at a small prior."""
    ratios = np.exp(scores.logits) * (1 - reference_prior) / reference_prior

    def slope(prior: float) -> float:
        return float(scores.counts @ ((ratios - 1) / (1 - prior + prior * ratios)))

    if slope(0.0) <= 0 or slope(1.0) >= 0:
        return float(slope(0.0) > 0)
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if slope(middle) > 0 else (low, middle)
    return (low + high) / 2


def suggested_prior(fit: Fit, today: float) -> float:
    relative_error = fit.standard_error_at(today) / min(today, 1 - today)
    return posterior_prior(fit, today, unchanged=float(np.interp(relative_error, _RELATIVE_ERRORS, _UNCHANGED)))


def posterior_prior(fit: Fit, today: float, *, unchanged: float) -> float:
    """The prior to decide by, where the true one is `today` with chance `unchanged`, or a log-normal step from it."""
    likelihood = fit.likelihood()
    moved = np.exp(-np.square((LOG_ODDS - log_odds(today)) / _USUAL_STEP) / 2)
    stayed = unchanged * np.interp(today, PRIORS, likelihood)
    priors, chances = np.append(PRIORS, today), np.append((1 - unchanged) * likelihood * moved / moved.sum(), stayed)
    # Less is at stake under a rarer prior, so a plain mean would give up a large share of that cost to save little.
    return float(np.average(priors, weights=chances / (priors * (1 - priors)) ** _STAKE_POWER))


def log_odds(prior: float) -> float:
    return math.log(prior / (1 - prior))


def _warnings(
    scores: Histogram, reference: Reference, *, fits: bool, likeliest: float, interval: tuple[float, float]
) -> list[str]:
    (low, high), warnings = interval, []
    if not fits:
        warnings.append(
            "No change of prior explains these scores, so the features have drifted or the classes look different. "
            "Do not use the estimate: recalibrate from outcomes, or train again."
        )
    if likeliest in (0, 1):
        warnings.append(
            f"The most likely prior is on the boundary, at {likeliest:g}, which is no usable prior. Go by the interval."
        )
    if high * (1 - low) >= _USABLE_SPAN * low * (1 - high):
        warnings.append(
            f"The interval is too wide to use. It rests on {scores.total:,.0f} records and on "
            f"{reference.rows[1]:,.0f} labelled positives; more of either, or a sharper model, would narrow it."
        )
    return warnings
