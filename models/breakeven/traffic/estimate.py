"""The prior of unlabelled records, from their scores."""

import math
from dataclasses import dataclass

import numpy as np

from breakeven.errors import Notice, warning_fields
from breakeven.traffic.fit import GRID_LOG_ODDS, GRID_PRIORS, MixtureFit
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import POSITIVE, ReferenceDistribution

Z_95 = 1.96  # the half-width of a 95% interval, in standard errors

_SIGNIFICANCE_LEVEL = 0.005  # of the test of fit; strict, as the refit now and then strays further than its folds did
_MAX_USABLE_ODDS_RATIO = 10.0  # between the ends of the interval
_BISECTIONS = 50

# The maximum-likelihood prior is kept within so many standard errors of the least-squares one.
_AGREEMENT_Z = 0.5
# A shift of fewer standard errors than the first is shrunk in full, and one of more than the second not at all.
_DOUBTFUL_SHIFT_Z = 3.2
_PLAIN_SHIFT_Z = 4.0

# How probable it is, beforehand, that the prior is where it was thought to be, at each relative standard error.
# A false move costs little where the estimate is sharp, so there it is resisted less.
_RELATIVE_STANDARD_ERRORS = (0.2, 0.7)
_UNCHANGED_PROBABILITIES = (0.3, 0.85)
_SHIFT_STANDARD_DEVIATION = 1.75  # in log-odds, when the prior has moved
_STAKE_EXPONENT = 0.4


@dataclass(frozen=True, kw_only=True)
class PriorEstimate:
    """`estimate` is the share of the positive class, and `low` and `high` are its 95% interval.

    Where the scores show a plain shift the estimate is the most likely share, which may be 0 or 1; where they do not,
    it is drawn towards the version's prior. `fits` is false when no change of prior explains the scores.
    `suggested_prior` is the one to decide by: never 0 or 1, and as near to today's prior as the doubt warrants.
    """

    estimate: float
    low: float
    high: float
    suggested_prior: float
    records: int
    fits: bool
    warnings: list[str]
    warning_details: list[Notice]


def estimate_prior(scores: Histogram, reference: ReferenceDistribution, *, current_prior: float) -> PriorEstimate:
    """Estimates the share of the positive class behind `scores`, which are uncorrected and not empty.

    `current_prior` is the one by which records are decided now. It bears only on `suggested_prior`.
    """
    fit = MixtureFit(scores, reference)
    fits = fit.p_value > _SIGNIFICANCE_LEVEL
    most_likely = most_likely_prior(scores, reference.training_prior)
    if fits:
        # The likelihood takes the calibration on trust, so the held-out labels get a say.
        most_likely = float(np.clip(most_likely, *fit.interval(_AGREEMENT_Z)))

    shift_z = abs(fit.z_score_at(reference.prior))
    shrinkage = float(np.interp(shift_z, (_DOUBTFUL_SHIFT_Z, _PLAIN_SHIFT_Z), (1, 0)))
    estimate = most_likely + shrinkage * (suggest_prior(fit, reference.prior) - most_likely)

    low, high = fit.interval(Z_95)
    low = min(low, estimate)
    high = max(high, estimate)
    return PriorEstimate(
        estimate=estimate,
        low=low,
        high=high,
        suggested_prior=suggest_prior(fit, current_prior) if fits else current_prior,
        records=round(scores.total),
        fits=fits,
        **warning_fields(_list_warnings(scores, reference, fits=fits, most_likely=most_likely, low=low, high=high)),
    )


def most_likely_prior(scores: Histogram, reference_prior: float) -> float:
    """The maximum-likelihood prior of scores that are calibrated to `reference_prior`.

    EM converges to it, but with its usual stopping rule ends far short at a small prior. The log-likelihood is
    concave, so the root of its slope is found by bisection.
    """
    likelihood_ratios = np.exp(scores.logits) * (1 - reference_prior) / reference_prior

    def slope(prior: float) -> float:
        return float(scores.counts @ ((likelihood_ratios - 1) / (1 - prior + prior * likelihood_ratios)))

    low = 0.0
    high = 1.0
    if slope(low) <= 0:
        return low
    if slope(high) >= 0:
        return high
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if slope(middle) > 0:
            low = middle
        else:
            high = middle
    return (low + high) / 2


def suggest_prior(fit: MixtureFit, current_prior: float) -> float:
    """The prior to decide by. The less sharp the fit is, the nearer it stays to `current_prior`."""
    relative_error = fit.standard_error_at(current_prior) / min(current_prior, 1 - current_prior)
    unchanged_probability = float(np.interp(relative_error, _RELATIVE_STANDARD_ERRORS, _UNCHANGED_PROBABILITIES))
    return posterior_mean(fit, current_prior, unchanged_probability=unchanged_probability)


def posterior_mean(fit: MixtureFit, current_prior: float, *, unchanged_probability: float) -> float:
    """A weighted posterior mean of the class prior, under a spike-and-slab belief about it.

    The spike is at `current_prior`, and has `unchanged_probability`. The slab is a normal step from there in log-odds.
    """
    likelihood = fit.likelihood()
    slab = np.exp(-np.square((GRID_LOG_ODDS - log_odds(current_prior)) / _SHIFT_STANDARD_DEVIATION) / 2)
    posterior_if_moved = (1 - unchanged_probability) * likelihood * slab / slab.sum()
    posterior_if_unchanged = unchanged_probability * np.interp(current_prior, GRID_PRIORS, likelihood)

    priors = np.append(GRID_PRIORS, current_prior)
    posterior = np.append(posterior_if_moved, posterior_if_unchanged)
    # Less is at stake under a rarer prior, so a plain mean would give up a large share of that cost to save little.
    stakes = (priors * (1 - priors)) ** _STAKE_EXPONENT
    return float(np.average(priors, weights=posterior / stakes))


def log_odds(prior: float) -> float:
    return math.log(prior / (1 - prior))


def _list_warnings(
    scores: Histogram, reference: ReferenceDistribution, *, fits: bool, most_likely: float, low: float, high: float
) -> list[Notice]:
    warnings = []
    if not fits:
        warnings.append(
            Notice(
                "prior_does_not_fit",
                "No change of prior explains these scores, so the features have drifted or the classes look different.",
                remedy="Do not use the estimate: recalibrate from outcomes, or train again.",
            )
        )
    if most_likely in (0, 1):
        warnings.append(
            Notice(
                "prior_on_boundary",
                f"The most likely prior is on the boundary, at {most_likely:g}, which is no usable prior.",
                remedy="Go by the interval.",
                parts={"prior": float(most_likely)},
            )
        )
    # The odds ratio is multiplied out, as the interval may end at 0 or 1.
    if high * (1 - low) >= _MAX_USABLE_ODDS_RATIO * low * (1 - high):
        warnings.append(
            Notice(
                "interval_too_wide",
                f"The interval is too wide to use. It rests on {scores.total:,.0f} records and on "
                f"{reference.effective_rows[POSITIVE]:,.0f} labelled positives; more of either, or a sharper "
                "model, would narrow it.",
                parts={"records": round(scores.total), "positives": round(reference.effective_rows[POSITIVE])},
            )
        )
    return warnings
