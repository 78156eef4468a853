"""When live scores are reason enough to move a prior."""

import math
from dataclasses import dataclass

import numpy as np

from breakeven.arrays import Floats
from breakeven.traffic.estimate import Likelihood, telling_measure
from breakeven.traffic.histogram import Histogram
from breakeven.traffic.reference import Reference

_MIN_RECORDS = 500
_BREAK_ERRORS = 4.5  # high, because every moment in the window is tried, and again every few seconds
_MOVE_ERRORS = 2.6
_MOVE_FITS_ABOVE = 0.05
_MAX_NOISE = 0.15  # the estimate's standard error from the traffic alone, relative to the larger of the two priors
_MIN_STEP = 0.15  # in log-odds


@dataclass(frozen=True)
class Move:
    prior: float
    reason: str


def next_prior(
    history: Floats, reference: Reference, *, today: float, was_tracked: bool, lowest: float, highest: float
) -> Move | None:
    """`history` is (moments, bins) of uncorrected scores, oldest first."""
    scores = Histogram.of_counts(_since_last_break(history, reference, today).sum(axis=0))
    if scores.total < _MIN_RECORDS:
        return None
    likelihood = Likelihood(scores, reference)
    low, high = likelihood.interval(_MOVE_ERRORS)
    is_ruled_out = not low <= today <= high
    if likelihood.chance_of_fit <= _MOVE_FITS_ABOVE or not (is_ruled_out or was_tracked):
        return None
    # Once the stated prior is gone, there is nothing to draw the estimate back to.
    aim = likelihood.suggested(min(max(likelihood.estimate, lowest), highest) if was_tracked else today)
    prior = min(max(float(f"{aim:.3g}"), lowest), highest)
    noise, step = _noise(reference, prior, scores.total), abs(math.log(prior / (1 - prior) * (1 - today) / today))
    if noise > _MAX_NOISE * max(prior, today) or step < _MIN_STEP or abs(prior - today) < 3 * noise:
        return None
    low, high = likelihood.interval()
    reason = (
        f"Tracking: the last {scores.total:,.0f} records put the prior at {likelihood.estimate:.3g} "
        f"(95%: {low:.3g} to {high:.3g}), and a change of prior explains their scores."
    )
    return Move(prior, reason + (" It is held at its bound." if prior in (lowest, highest) else ""))


def _noise(reference: Reference, prior: float, records: float) -> float:
    measure = telling_measure(reference, prior, records)
    contrast = abs(float(measure @ (reference.positives - reference.negatives))) + 1e-12
    return math.sqrt(reference.covariances(measure[None], prior)[0].item() / records) / contrast


def _since_last_break(history: Floats, reference: Reference, prior: float) -> Floats:
    """Cuts at the clearest change in the mean score, again and again, so that an old rate does not dilute a new one."""
    while len(history) > 1:
        measure = telling_measure(reference, prior, history.sum())
        counts, sums = np.cumsum(history.sum(axis=1)), np.cumsum(history @ measure)
        total, mean = counts[-1], sums[-1] / counts[-1]
        variance = history.sum(axis=0) @ np.square(measure - mean) / total
        before, after = counts[:-1], total - counts[:-1]
        errors = np.abs(sums[:-1] - before * mean) / np.sqrt(variance * before * after / total + 1e-24)
        errors[np.minimum(before, after) < _MIN_RECORDS / 5] = 0
        if errors.max() < _BREAK_ERRORS:
            break
        history = history[errors.argmax() + 1 :]
    return history
