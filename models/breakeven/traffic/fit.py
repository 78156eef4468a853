"""How well a mix of the two classes explains new scores, at every prior."""

import math
from dataclasses import dataclass

import numpy as np

from breakeven._base.arrays import Floats
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import STEPS, Reference, covariance, sides

LOG_ODDS = np.linspace(-14, 14, 2801)
PRIORS = 1 / (1 + np.exp(-LOG_ODDS))

_SOLVED = PRIORS[::25]  # what lies between these is interpolated
_MOST_RECORDS = 1e6  # past these the floor would sink into rounding, and a covariance could be singular
_FREEDOM = 12  # of the likelihood


@dataclass(frozen=True)
class Earlier:
    """Scores from the same model at a prior taken as known. Against these, the refit's gap cancels."""

    scores: Histogram
    prior: float


class Fit:
    """Generalised least squares on the steps' means, against the held-out rows or against `earlier` scores.

    The gap at each prior has a part that another prior would close, which gives `errors`, and a rest that none would.
    """

    def __init__(self, scores: Histogram, reference: Reference, earlier: Earlier | None = None) -> None:
        weights, means = sides(_SOLVED), reference.means
        noise = _of_mean(reference.scatter(_SOLVED), scores.total)
        if earlier is not None:
            # The earlier scores, less their positives, stand in for the held-out negatives.
            negatives = (reference.steps @ earlier.scores.shares - earlier.prior * means[1]) / (1 - earlier.prior)
            means, kept = np.array([negatives, means[1]]), (1 - _SOLVED) / (1 - earlier.prior)
            then = _of_mean(reference.scatter(np.array([earlier.prior])), earlier.scores.total)
            noise, weights = noise + np.square(kept)[:, None, None] * then, np.outer(1 - kept, (0, 1))
        gaps, apart = reference.steps @ scores.shares - sides(_SOLVED) @ means, means[1] - means[0]
        inverses = np.asarray(np.linalg.inv(noise + reference.doubt(weights)), np.float64)
        blends = inverses @ reference.contrast
        precisions = np.sqrt(blends @ reference.contrast + 1e-30)
        self._precisions = _at_every_prior(precisions)
        self.errors = _at_every_prior(np.vecdot(blends, gaps) / precisions**2) * self._precisions
        from_records = np.sqrt(np.einsum("pi,pij,pj->p", blends, noise, blends))
        self._noise = _at_every_prior(from_records / (np.abs(blends @ apart) + 1e-30))
        self.chance = _chance(_least_misfit(gaps, inverses, apart))

    def errors_at(self, prior: float) -> float:
        """How many standard errors the scores lie above what `prior` would give."""
        return float(np.interp(prior, PRIORS, self.errors))

    def standard_error_at(self, prior: float) -> float:
        return 1 / float(np.interp(prior, PRIORS, self._precisions))

    def noise_at(self, prior: float) -> float:
        """The part of the estimate's standard error that more records would remove."""
        return float(np.interp(prior, PRIORS, self._noise))

    def interval(self, errors: float) -> tuple[float, float]:
        """The priors within so many standard errors of the best one, so that it keeps a width at the boundary."""
        misfits = np.square(self.errors)
        within = np.flatnonzero(misfits <= misfits.min() + errors**2)
        edges = np.concatenate([[0.0], PRIORS, [1.0]])
        return float(edges[within[0]]), float(edges[within[-1] + 2])

    def likelihood(self) -> Floats:
        """Over `PRIORS`, up to a factor. Its tails are Student's, as the refit's gap is judged from a few folds."""
        return np.asarray(self._precisions * (1 + np.square(self.errors) / _FREEDOM) ** (-(_FREEDOM + 1) / 2))


def chance_in_line(scores: Histogram, first: Histogram, second: Histogram, reference: Reference) -> float:
    """Scores that differ only in their prior lie on one line. This p-value owes nothing to the labelled rows."""
    spells = (scores, first, second)
    means = np.array([reference.steps @ each.shares for each in spells])
    noises = np.array([_of_mean(covariance(reference.steps, each.shares), each.total) for each in spells])
    gap, along, place = means[0] - means[1], means[2] - means[1], 0.0
    for _ in range(4):
        inverse = np.linalg.inv(np.tensordot(np.square([1, 1 - place, place]), noises, 1))
        place = along @ inverse @ gap / (along @ inverse @ along + 1e-30)
    rest = gap - place * along
    return _chance(float(rest @ inverse @ rest))


def _of_mean(scatter: Floats, records: float) -> Floats:
    """The floor is what one record could do, so that a step with few records beyond it is not taken as normal."""
    return np.asarray(scatter / records + np.eye(STEPS) / (2 * min(records, _MOST_RECORDS)) ** 2)


def _at_every_prior(values: Floats) -> Floats:
    return np.asarray(np.interp(PRIORS, _SOLVED, values))


def _least_misfit(gaps: Floats, inverses: Floats, apart: Floats) -> float:
    """Chi-squared at the prior that is the best fit under its own covariance."""
    pulls = inverses @ apart
    best = np.clip(_SOLVED + np.vecdot(pulls, gaps) / (pulls @ apart + 1e-30), 0, 1)
    is_past = best <= _SOLVED
    place = int(is_past.argmax()) if is_past.any() else -1
    rest = gaps[place] - (best[place] - _SOLVED[place]) * apart
    return float(rest @ inverses[place] @ rest)


def _chance(misfit: float) -> float:
    """The chi-squared tail. Fitting the prior leaves an even number of degrees of freedom, which has a closed form."""
    return math.exp(-misfit / 2) * sum((misfit / 2) ** k / math.factorial(k) for k in range((STEPS - 1) // 2))
