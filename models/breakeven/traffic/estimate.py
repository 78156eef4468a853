"""The prior of unlabelled records, from their scores."""

import math
from dataclasses import dataclass

import numpy as np

from breakeven.arrays import Floats
from breakeven.traffic.fit import chance_of_fit
from breakeven.traffic.histogram import CENTRES, Histogram
from breakeven.traffic.reference import Reference

FITS_ABOVE = 0.01

_Z = 1.959964
_USABLE_SPAN = 10.0  # of the interval's odds
_LOG_ODDS = np.arange(-13, 7, 0.05)
_PRIORS = 1 / (1 + np.exp(-_LOG_ODDS))
_UNCHANGED = 0.5  # how likely it is, beforehand, that the prior is where it was thought to be


@dataclass(frozen=True, kw_only=True)
class PriorEstimate:
    """`estimate` is the most likely share of the positive class, and `low` and `high` are its 95% interval.

    `fits` is false when no change of prior explains the scores. `suggested_prior` is the one to decide by:
    the estimate, drawn back towards today's prior by as much as it is uncertain.
    """

    estimate: float
    low: float
    high: float
    suggested_prior: float
    records: int
    fits: bool
    warnings: list[str]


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


def telling_measure(reference: Reference, prior: float, records: float) -> Floats:
    """By bin: the probability under `prior`, whose mean tells most about a prior near that one.

    It is kept from resting on fewer than a few rows, for which no normal interval would hold.
    """
    few = 5 / min(records, reference.rows[0])
    odds = np.exp(CENTRES) * (1 - reference.prior) / reference.prior * (prior + few) / (1 - prior + few)
    return np.asarray(odds / (1 + odds))


class Likelihood:
    """How many standard errors the scores lie above what each prior on a grid would give."""

    def __init__(self, scores: Histogram, reference: Reference) -> None:
        self.estimate = most_likely_prior(scores, reference.prior)
        self.chance_of_fit = chance_of_fit(scores, reference)
        coarse, shares, gaps = _PRIORS[::5], scores.shares, []
        for prior in coarse:
            measure = telling_measure(reference, prior, scores.total)
            each, held_out = reference.covariances(measure[None], prior)
            gaps.append(
                (measure @ (shares - reference.mix(prior)))
                / math.sqrt(each.item() / scores.total + held_out.item() + 1e-24)
            )
        self._gaps = np.interp(_LOG_ODDS, _LOG_ODDS[::5], gaps)

    def interval(self, errors: float = _Z) -> tuple[float, float]:
        """The priors that the scores do not rule out; it counts the labelled rows as well as the new ones."""
        within = np.flatnonzero(np.abs(self._gaps) <= max(errors, np.abs(self._gaps).min()))
        low = 0.0 if within[0] == 0 else self._crossing(within[0] - 1, errors)
        high = 1.0 if within[-1] == len(_PRIORS) - 1 else self._crossing(within[-1], -errors)
        return min(low, self.estimate), max(high, self.estimate)

    def suggested(self, today: float) -> float:
        """The posterior mean, where the prior is either `today`'s or a log-normal step away from it."""
        start = math.log(today / (1 - today))
        fit = np.square(self._gaps) / 2
        likelihood = np.exp(fit.min() - fit)
        moved = np.exp(-np.square(_LOG_ODDS - start) / (2 * 1.5**2))
        moved *= (1 - _UNCHANGED) * likelihood / moved.sum()
        stayed = _UNCHANGED * float(np.interp(start, _LOG_ODDS, likelihood))
        return float((moved @ _PRIORS + stayed * today) / (moved.sum() + stayed))

    def _crossing(self, place: int, level: float) -> float:
        before, after = self._gaps[place : place + 2]
        part = np.clip((before - level) / (before - after), 0, 1) if before != after else 0.5
        return float(_PRIORS[place] + part * (_PRIORS[place + 1] - _PRIORS[place]))


def estimate_prior(scores: Histogram, reference: Reference, *, today: float) -> PriorEstimate:
    """`scores` are uncorrected, and not empty."""
    evidence = Likelihood(scores, reference)
    (low, high), fits, warnings = evidence.interval(), evidence.chance_of_fit > FITS_ABOVE, []
    if not fits:
        warnings.append(
            "No change of prior explains these scores, so the features have drifted or the classes look different. "
            "Do not use the estimate: recalibrate from outcomes, or train again."
        )
    if evidence.estimate in (0, 1):
        warnings.append(
            f"The estimate is on the boundary, at {evidence.estimate:g}, which is no usable prior. Go by the interval."
        )
    if high * (1 - low) > _USABLE_SPAN * low * (1 - high) or (low, high) == (0, 1):
        warnings.append(
            f"The interval is too wide to use. It rests on {scores.total:,.0f} records and on "
            f"{reference.rows[1]:,.0f} labelled positives; more of either, or a sharper model, would narrow it."
        )
    return PriorEstimate(
        estimate=evidence.estimate,
        low=low,
        high=high,
        suggested_prior=evidence.suggested(today) if fits else today,
        records=round(scores.total),
        fits=fits,
        warnings=warnings,
    )
